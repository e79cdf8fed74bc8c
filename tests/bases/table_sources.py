"""One pandas table, in each kind of source."""

import pytest

pd = pytest.importorskip("pandas")

SOURCES = ["pandas", "polars", "lazy", "arrow", "parquet", "dataset", "duckdb", "dask", "stream"]


def source_of(kind, table, folder):
    """Return rows that can be read more than once. Lazy ones come in three parts."""
    parts = [table.iloc[len(table) * j // 3 : len(table) * (j + 1) // 3] for j in range(3)]
    if kind == "pandas":
        return table
    if kind == "stream":
        return lambda: iter(parts)
    pa = pytest.importorskip("pyarrow")
    if kind == "dask":
        with pytest.importorskip("dask").config.set({"dataframe.convert-string": False}):
            return pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=3)
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    if kind == "arrow":
        return arrow
    if kind in ("polars", "lazy"):
        eager = pytest.importorskip("polars").from_arrow(arrow)
        return eager if kind == "polars" else eager.lazy()
    if kind == "duckdb":
        return pytest.importorskip("duckdb").connect().from_arrow(arrow)
    folder = folder / f"table{len(list(folder.iterdir()))}"
    folder.mkdir()
    for j, part in enumerate(parts):
        part.to_parquet(folder / f"part{j}.parquet", index=False)
    if kind == "parquet":
        return folder
    ds = pytest.importorskip("pyarrow.dataset")
    return ds.dataset(folder).filter(ds.scalar(True))
