"""Results as tables."""

import importlib.util
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from eqk._block import Array

_LIBRARIES: tuple[Literal["pandas", "polars", "pyarrow"], ...] = ("pandas", "polars", "pyarrow")


def make_frame(**columns: Array) -> Any:
    """Return a table of pandas or, failing that, of Polars or PyArrow."""
    import narwhals as nw

    for library in _LIBRARIES:
        if importlib.util.find_spec(library) is not None:
            return nw.from_dict(columns, backend=library).to_native()
    raise ImportError("to_frame() needs pandas, Polars or PyArrow: pip install pandas")


def frame_by_target(results: dict[str, Any], targets: Sequence[str]) -> Any:
    """Return results by row as a table in memory. One with a second axis gets a column a target."""
    if any(hasattr(values, "dask") for values in results.values()):
        import dask.base

        (results,) = dask.base.compute(results)  # together, so that the rows are read once
    columns = {}
    for name, result in results.items():
        values = np.array(result)
        if values.ndim == 1:
            columns[name] = values
        else:
            columns.update(zip((f"{name}[{target}]" for target in targets), values.T, strict=True))
    return make_frame(**columns)
