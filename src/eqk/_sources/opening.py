"""From whatever is given as rows to its `Source`."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, MappingView, Set
from typing import Any

import numpy as np

from eqk._rows.libraries import library_of
from eqk._sources.files import NpySource
from eqk._sources.partitioned import DaskSource, is_dask
from eqk._sources.paths import are_paths, find_files, is_npy
from eqk._sources.plans import LazyFrameSource
from eqk._sources.source import MemorySource, QuerySource, Source
from eqk._sources.streams import ArrowPasses, StreamSource
from eqk._support.errors import require


def open_source(X: Any, name: str) -> Source:
    """Return the source of some rows, reading no more than it takes to tell what they are."""
    if type(X) is np.ndarray:
        return MemorySource(X, name)
    if isinstance(X, str | os.PathLike):
        return _open_files([X], name, is_listed=False)
    if isinstance(X, list | tuple | Set) and are_paths(X):
        return _open_files(X, name, is_listed=not isinstance(X, Set))
    if (query := open_query(X, name)) is not None:
        return query
    library = library_of(X)
    if library == "pyarrow":
        return _open_arrow(X, name)
    # The tables of the known libraries export a stream too, and so does any library's series.
    if not library and hasattr(type(X), "__arrow_c_stream__") and getattr(X, "ndim", 2) != 1:
        reader = require("pyarrow", extra="parquet").RecordBatchReader
        if isinstance(X, Iterator) or hasattr(X, "read_next_batch"):
            return StreamSource(iter(reader.from_stream(X)), name)
        return StreamSource(ArrowPasses(lambda: reader.from_stream(X), name), name)
    if isinstance(X, Iterator):
        return _open_iterator(X, name)
    if callable(X):
        return StreamSource(X, name)
    if not library and _holds_batches(X):
        return StreamSource(lambda: iter(X), name)
    return MemorySource(X, name)


def open_query(X: Any, name: str) -> QuerySource | None:
    """Return the source of rows that Dask, Polars or DuckDB is yet to compute, if these are."""
    if is_dask(X):
        return DaskSource(X, name)
    if library_of(X) == "polars" and hasattr(X, "collect"):
        return LazyFrameSource(X, name)
    if type(X).__name__ != "DuckDBPyRelation":
        return None
    require("pyarrow", extra="parquet")
    from eqk._sources.relations import RelationSource

    return RelationSource(X, name)


def _open_arrow(X: Any, name: str) -> Source:
    if hasattr(X, "scanner"):
        from eqk._sources.datasets import open_dataset

        return open_dataset(X, name)
    if hasattr(X, "scan_batches"):
        return StreamSource(ArrowPasses(X.to_reader, name), name)
    if isinstance(X, Iterator) or hasattr(X, "read_next_batch"):
        return StreamSource(iter(X), name)
    return MemorySource(X, name)


def _open_iterator(items: Iterator[Any], name: str) -> Source:
    """Only its first item tells paths, as from `Path.glob`, from batches."""
    head = list(itertools.islice(items, 1))
    items = itertools.chain(head, items)
    if not (head and isinstance(head[0], str | os.PathLike)):
        return StreamSource(items, name)
    # A walk yields a folder beside what is in it.
    paths = [os.fspath(item) for item in items]
    parents = set(map(os.path.dirname, paths))
    return _open_files([path for path in paths if path not in parents], name, is_listed=False)


def _holds_batches(X: Any) -> bool:
    """Tell the like of a PyTorch DataLoader from a sequence of rows."""
    if not isinstance(X, Iterable) or isinstance(X, Mapping | Set | MappingView):
        return False
    if hasattr(X, "__array__") or hasattr(X, "shape"):
        return False
    if not (hasattr(X, "__getitem__") and hasattr(X, "__len__")):
        return True
    first = next(iter(X), None)
    if hasattr(first, "columns"):
        return True
    if not (isinstance(first, list | tuple) and first):
        return False
    return hasattr(first[0], "__array__") and np.ndim(first[0]) > 0


def _open_files(patterns: Iterable[Any], name: str, *, is_listed: bool) -> Source:
    """Open paths, globs, folders and URIs."""
    runs = find_files([os.fspath(pattern) for pattern in patterns], name, is_listed=is_listed)
    files, found = [file for run in runs for file in run], [[f.path for f in run] for run in runs]
    if not any(is_npy(file.path) for file in files):
        require("pyarrow.dataset", extra="parquet")
        from eqk._sources.parquet import open_parquet

        return open_parquet(files, found, name)
    for file in files:
        if not is_npy(file.path):
            raise ValueError(f"{name} mixes .npy files with {file.path!r}.")
        if file.filesystem is not None:
            raise ValueError(f"{file.path!r} must be on a local disk, as .npy files are mapped.")
    return NpySource([file.path for file in files], found, name)
