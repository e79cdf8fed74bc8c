"""One small data set in every form that the library reads, and every call that takes rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import eqk
from eqk.basis import Linear, Spline

N = 300
CUTS = [0, 1, 8, 130, 130]  # batches of 0, 1, 7, 122, 0 and 170 rows
FILE_CUTS = [1, 130]

_rng = np.random.default_rng(0)
X = _rng.normal(size=(N, 3)) + np.array([0.0, 4.0, -1.0])
X[::7, 2] = 0
TARGET = np.sin(2 * X[:, 0]) + X @ [0.5, -1.0, 2.0] + _rng.normal(scale=0.3, size=N)
WEIGHTS = _rng.uniform(0.5, 2, size=N)
GROUPS = _rng.choice(["north", "east", "south", "west"], size=N)
FEATURES = dict(zip("abc", X.T, strict=True))
LABELLED = {"g": GROUPS, **FEATURES, "w": WEIGHTS, "y": TARGET}

need = pytest.importorskip


def assert_same(found, expected):
    """Compare two tuples of arrays, which may be lazy."""
    for ours, theirs in zip(found, expected, strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert ours.shape == theirs.shape
        assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


def summarized(post):
    names = ("coef", "coef_covariance", "intercept", "alpha", "beta", "log_evidence", "n_rows")
    return tuple(getattr(post, name) for name in names)


def split(columns, cuts):
    parts = zip(*(np.split(values, cuts) for values in columns.values()), strict=True)
    return [dict(zip(columns, part, strict=True)) for part in parts]


def write_npy(rows, folder, cuts=()):
    """Write the last file first, so that the order of creation is not the sorted one."""
    paths = [folder / f"part-{number}.npy" for number in range(len(cuts) + 1)]
    for path, part in reversed(list(zip(paths, np.split(rows, list(cuts)), strict=True))):
        np.save(path, part)
    return paths


def write_parquet(columns, folder, cuts=()):
    paths = [folder / f"part-{number}.parquet" for number in range(len(cuts) + 1)]
    for path, part in reversed(list(zip(paths, split(columns, list(cuts)), strict=True))):
        need("pyarrow.parquet").write_table(need("pyarrow").table(part), path, row_group_size=100)
    return paths


def glob_of(paths):
    return str(paths[0].with_stem("part-*"))


def refilled(*arrays, size=32):
    """Yield batches that all live in one set of buffers, as a reader of a socket might."""
    buffers = [np.empty((size, *values.shape[1:])) for values in arrays]
    for start in range(0, len(arrays[0]), size):
        count = min(size, len(arrays[0]) - start)
        for buffer, values in zip(buffers, arrays, strict=True):
            buffer.fill(np.nan)
            buffer[:count] = values[start : start + count]
        batch = tuple(buffer[:count] for buffer in buffers)
        yield batch if len(batch) > 1 else batch[0]


def tuples(*arrays):
    return zip(*(np.split(values, CUTS) for values in arrays), strict=True)


def unknown_chunks(values, chunks):
    array = need("dask.array")
    keep = array.ones(len(values), dtype=bool, chunks=chunks)
    return array.from_array(values, chunks=(chunks, *values.shape[1:]))[keep]


def dask_frame(columns, folder):
    return need("dask.dataframe").from_pandas(need("pandas").DataFrame(columns), npartitions=3)


class ArrowStream:
    """An object of a library that eqk does not know."""

    def __init__(self, rows):
        self._rows = rows

    def __arrow_c_stream__(self, requested_schema=None):
        return self._rows.__arrow_c_stream__(requested_schema)


# Each takes an array and an empty folder.
ARRAYS = {
    "memmap": lambda rows, folder: np.load(write_npy(rows, folder)[0], mmap_mode="r"),
    "csr": lambda rows, folder: sparse.csr_array(rows),
    "coo": lambda rows, folder: sparse.coo_matrix(rows),
    "npy path": lambda rows, folder: write_npy(rows, folder)[0],
    "npy in Fortran order": lambda rows, folder: str(write_npy(np.asfortranarray(rows), folder)[0]),
    "npy glob": lambda rows, folder: glob_of(write_npy(rows, folder, CUTS)),
    "npy list": lambda rows, folder: write_npy(rows, folder, FILE_CUTS),
    "array batches": lambda rows, folder: lambda: iter(np.split(rows, CUTS)),
    "one buffer": lambda rows, folder: partial(refilled, rows),
    "dask array": lambda rows, folder: need("dask.array").from_array(rows, chunks=(130, 2)),
    "dask unknown chunks": lambda rows, folder: unknown_chunks(rows, 170),
}

# Each takes a dict of columns and an empty folder.
TABLES = {
    "pandas": lambda columns, folder: need("pandas").DataFrame(columns, index=np.arange(N)[::-1]),
    "polars": lambda columns, folder: need("polars").DataFrame(columns),
    "arrow": lambda columns, folder: need("pyarrow").table(columns),
    "parquet path": lambda columns, folder: str(write_parquet(columns, folder)[0]),
    "parquet glob": lambda columns, folder: glob_of(write_parquet(columns, folder, CUTS)),
    "parquet list": lambda columns, folder: write_parquet(columns, folder, FILE_CUTS),
    "arrow dataset": lambda columns, folder: need("pyarrow.dataset").dataset(
        write_parquet(columns, folder, FILE_CUTS)
    ),
    "arrow scanner": lambda columns, folder: TABLES["arrow dataset"](columns, folder).scanner(),
    "arrow stream": lambda columns, folder: ArrowStream(need("pyarrow").table(columns)),
    "duckdb": lambda columns, folder: need("duckdb").from_arrow(need("pyarrow").table(columns)),
    "lazy frame": lambda columns, folder: need("polars").LazyFrame(columns),
    "pandas batches": lambda columns, folder: partial(
        map, need("pandas").DataFrame, split(columns, CUTS)
    ),
    "arrow batches": lambda columns, folder: partial(
        map, need("pyarrow").record_batch, split(columns, CUTS)
    ),
    "dask frame": dask_frame,
}


@dataclass(frozen=True)
class Rows:
    """The data set as one kind of source: `X` has the features alone, and `train` may add more."""

    X: object
    train: object
    y: object
    weights: object
    groups: object
    columns: tuple = (0, 1, 2)

    @property
    def basis(self):
        """The spline has no knots yet, so that a fit takes a pass to settle them."""
        return Spline(self.columns[0], size=6) + Linear(list(self.columns[1:]))

    def fit(self):
        return eqk.fit(self.train, self.y, weights=self.weights, basis=self.basis, alpha=0.5)

    def again(self, call, *first, **options):
        return call(*first, self.train, self.y, weights=self.weights, **options)


IN_MEMORY = Rows(X, X, TARGET, WEIGHTS, GROUPS)
TUPLES = {
    "pairs": Rows(X, partial(tuples, X, TARGET), None, WEIGHTS, GROUPS),
    "triples": Rows(X, partial(tuples, X, TARGET, WEIGHTS), None, None, GROUPS),
    "triples in one buffer": Rows(X, partial(refilled, X, TARGET, WEIGHTS), None, None, GROUPS),
}
KINDS = [*ARRAYS, *TABLES, *TUPLES]


def rows_of(kind, new_folder):
    if kind in TUPLES:
        return TUPLES[kind]
    if kind in ARRAYS:
        source = ARRAYS[kind](X, new_folder())
        return Rows(source, source, TARGET, WEIGHTS, GROUPS)
    features, labelled = (TABLES[kind](columns, new_folder()) for columns in (FEATURES, LABELLED))
    return Rows(features, labelled, "y", "w", "g", tuple(FEATURES))
