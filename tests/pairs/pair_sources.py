"""The sources that are drawn. Those whose package is absent give way to one that is there."""

from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from pair_models import LEVELS
from scipy import sparse


def cuts(n):
    """Return the rows of some batches, of which one is empty and one has a single row."""
    return [slice(0, n // 3), slice(0, 0), slice(n // 3, n // 3 + 1), slice(n // 3 + 1, n)]


def as_npy(X, folder):
    for number, rows in enumerate(cuts(len(X))):
        np.save(folder / f"{number}.npy", X[rows])
    return folder / "*.npy"


def as_pandas(columns, folder=None):
    pd = import_module("pandas")
    return pd.DataFrame(
        {name: pd.array(c, "string") if c.dtype == object else c for name, c in columns.items()}
    )


def as_polars(columns, folder=None):
    pl = import_module("polars")
    return pl.DataFrame(
        pl.Series(name, c.tolist(), pl.String) if c.dtype == object else pl.Series(name, c)
        for name, c in columns.items()
    )


def as_arrow(columns, folder=None):
    pa = import_module("pyarrow")
    types = {name: pa.string() for name, c in columns.items() if c.dtype == object}
    return pa.table(
        {name: pa.array(c, types.get(name), from_pandas=True) for name, c in columns.items()}
    )


def as_parquet(columns, folder):
    table = as_arrow(columns)
    for number, rows in enumerate(cuts(len(table))):
        import_module("pyarrow.parquet").write_table(table[rows], folder / f"{number}.parquet")
    return folder


def in_batches(table):
    return lambda: (table[rows] for rows in cuts(table.shape[0]))


def as_duckdb(columns, folder):
    return import_module("duckdb").connect(config={"threads": 1}).from_arrow(as_arrow(columns))


def as_dask_array(X, folder):
    return import_module("dask.array").from_array(X, chunks=(23, -1))


def as_dask_frame(columns, folder):
    return import_module("dask.dataframe").from_pandas(as_pandas(columns), npartitions=2)


# Each is the packages that it needs, and a function of the rows and an empty folder.
ARRAYS = {
    "array": ("", lambda X, folder: X),
    "Fortran array": ("", lambda X, folder: np.asfortranarray(X)),
    "array batches": ("", lambda X, folder: in_batches(X)),
    "npy files": ("", as_npy),
    "Dask array": ("dask", as_dask_array),
}
SPARSE = {
    "CSR": ("", lambda X, folder: sparse.csr_array(X)),
    "CSC": ("", lambda X, folder: sparse.csc_matrix(X)),
    "CSR batches": ("", lambda X, folder: in_batches(sparse.csr_array(X))),
}
TABLES = {
    "pandas": ("pandas", as_pandas),
    "pandas batches": ("pandas", lambda columns, folder: in_batches(as_pandas(columns))),
    "Polars": ("polars", as_polars),
    "Polars query": ("polars", lambda columns, folder: as_polars(columns).lazy()),
    "Arrow": ("pyarrow", as_arrow),
    "Parquet": ("pyarrow", as_parquet),
    "DuckDB": ("duckdb pyarrow", as_duckdb),
    "Dask frame": ("dask pandas pyarrow", as_dask_frame),
}


def has(packages):
    return all(map(find_spec, packages.split()))


class Spelling(NamedTuple):
    """How a case names its columns and its levels to eqk."""

    columns: tuple  # those that the rows hold, but for targets and weights
    is_table: bool
    has_text: bool

    def column(self, name):
        return name if self.is_table else self.columns.index(name)

    def labels(self, name, codes):
        """Return a column as the rows hold it. Levels sort as their numbers do."""
        if name not in LEVELS:
            return codes
        if self.has_text:
            return np.array([None if np.isnan(c) else f"{name}{c:.0f}" for c in codes], object)
        return codes if np.isnan(codes).any() else codes.astype(int)

    def options(self, factor):
        options = dict(factor.options)
        if "reference" in options:
            options["reference"] = self.labels("g", np.array([options["reference"]])).item()
        return options

    def rows(self, table, source, folder, sides):
        """Return a table as a source. `sides` are further columns, which only a table holds."""
        packages, make = source
        if not self.is_table:
            X = np.column_stack([table[name] for name in self.columns])
            return make(X, folder) if has(packages) else X
        columns = {name: self.labels(name, table[name]) for name in self.columns}
        return (make if has(packages) else as_pandas)(columns | sides, folder)
