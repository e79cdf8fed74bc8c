"""From whatever is given as rows to its `Source`."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eqk._data.convert import as_frame, library_of
from eqk._data.files import DatasetSource, open_files
from eqk._data.frame import ArrayFrame, SparseFrame
from eqk._data.partitioned import DaskSource, is_dask
from eqk._data.plans import LazyFrameSource
from eqk._data.sources import MemorySource, Source, StreamSource


def open_source(X: Any, name: str) -> Source:
    """Return the source of some rows, without reading them."""
    if type(X) is not np.ndarray:
        if isinstance(X, str | os.PathLike):
            return open_files([X], name)
        if isinstance(X, list | tuple) and X and _are_paths(X):
            return open_files(X, name)
        if is_dask(X):
            return DaskSource(X, name)
        if library_of(X) == "polars" and hasattr(X, "collect"):
            return LazyFrameSource(X, name)
        if library_of(X) == "pyarrow" and hasattr(X, "scanner"):
            return DatasetSource(X, name)
        if isinstance(X, Iterator) or callable(X):
            return StreamSource(X, name)
        if library_of(X) == "pyarrow" and hasattr(X, "read_next_batch"):
            return StreamSource(iter(X), name)
    frame = as_frame(X, name)
    is_array = isinstance(frame, ArrayFrame | SparseFrame)
    ndim = np.ndim(X) if is_array else 1 + hasattr(X, "columns")
    return MemorySource(frame, name, is_vector=ndim < 2 and len(frame.schema.columns) == 1)


def _are_paths(items: Sequence[Any]) -> bool:
    """Tell a list of files from a column of labels."""
    return all(
        isinstance(item, os.PathLike)
        or (
            isinstance(item, str)
            and (item.lower().endswith((".npy", ".parquet", ".pq", ".csv")) or os.path.isfile(item))
        )
        for item in items
    )
