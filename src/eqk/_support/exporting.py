"""Results as tables."""

import importlib.util
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

_LIBRARIES: tuple[Literal["pandas", "polars", "pyarrow"], ...] = ("pandas", "polars", "pyarrow")


def _is_installed(library: str) -> bool:
    return importlib.util.find_spec(library) is not None


def make_frame(**columns: np.ndarray) -> Any:
    """Return a table of pandas or, failing that, of Polars or PyArrow."""
    import narwhals as nw

    for library in filter(_is_installed, _LIBRARIES):
        return nw.from_dict(columns, backend=library).to_native()
    raise ImportError("to_frame() needs pandas, Polars or PyArrow: pip install pandas")


def stacked(tables: Sequence[Any], names: Sequence[Any]) -> Any:
    """Return narwhals frames, or dicts, of these columns end to end; in pandas if possible."""
    import narwhals as nw

    if not tables:
        return make_frame(**{name: np.empty(0) for name in names})
    tables = [nw.from_native(make_frame(**t)) if isinstance(t, dict) else t for t in tables]
    if tables[0].implementation.is_pandas():
        import pandas as pd

        return pd.concat([table.to_native() for table in tables], ignore_index=True)
    if not (_is_installed("pandas") and _is_installed("pyarrow")):
        return nw.concat(tables).to_native()
    import pyarrow as pa

    whole = pa.concat_tables([table.to_arrow() for table in tables], promote_options="permissive")
    return whole.to_pandas(integer_object_nulls=True, ignore_metadata=True)  # or ids would round


class RowLabels(NamedTuple):
    """What tells the rows of a result apart."""

    pandas_index: Any = None
    kept: Any = None  # a table of the columns that `keep` named

    def beside(self, columns: dict[str, np.ndarray]) -> Any:
        """Return a table of the kept columns and then these, under the index."""
        import narwhals as nw

        if self.kept is None:
            table = make_frame(**columns)
        else:
            kept = nw.from_native(self.kept)
            results = nw.from_dict(columns, backend=kept.implementation)
            table = nw.concat([kept, results], how="horizontal").to_native()
        if self.pandas_index is not None:
            table.index = self.pandas_index
        return table


def frame_by_target(results: dict[str, Any], targets: Sequence[str], labels: RowLabels) -> Any:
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
    return labels.beside(columns)
