"""Results as tables."""

import importlib.util
from typing import Any, Literal

from eqk._block import Array

_LIBRARIES: tuple[Literal["pandas", "polars", "pyarrow"], ...] = ("pandas", "polars", "pyarrow")


def make_frame(**columns: Array) -> Any:
    """Return a table of pandas or, failing that, of Polars or PyArrow."""
    import narwhals as nw

    for library in _LIBRARIES:
        if importlib.util.find_spec(library) is not None:
            return nw.from_dict(columns, backend=library).to_native()
    raise ImportError("to_frame() needs pandas, Polars or PyArrow: pip install pandas")
