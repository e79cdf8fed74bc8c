"""Headers of earlier formats, brought up to the present one."""

from typing import Any


def migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Return a header as this release would have written it."""
    if header["version"] == 1:  # it did not record what the columns held, or which had the weights
        kinds = {"usual": "unknown", "others": []}
        basis = {**header["basis"], "kinds": kinds}
        moments = {**header["moments"], "weights_column": None}
        header = {**header, "version": 2, "basis": basis, "moments": moments}
    return header
