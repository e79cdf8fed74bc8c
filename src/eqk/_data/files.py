"""Rows on disk: .npy and Parquet files, and PyArrow datasets."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from eqk._cached import cached_property
from eqk._data.convert import as_frame
from eqk._data.frame import Schema
from eqk._data.sources import Batch, Source, batch_rows
from eqk._errors import listing, require


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError) as error:
        raise ValueError(f"Cannot read {path!r}; is it truncated or damaged? {error}") from error


def _arrow_schema(schema: Any, name: str) -> Schema:
    return as_frame(schema.empty_table(), name).schema


class _FileSource(Source):
    def __init__(self, paths: list[str], name: str) -> None:
        super().__init__(name)
        self.paths = paths

    def header(self, path: str) -> tuple[Schema, int]:
        """Return a file's columns and its number of rows."""
        raise NotImplementedError

    @cached_property
    def schema(self) -> Schema:
        headers = [self.header(path) for path in self.paths]
        first = next((schema for schema, n in headers if n), headers[0][0])
        for path, (schema, n) in zip(self.paths, headers, strict=True):
            differing = set(schema.columns) ^ set(first.columns)
            differing = differing or set(schema.text ^ first.text)
            if differing and n:
                raise ValueError(
                    f"The schema of {path!r} differs from that of the files before it, in column "
                    f"{listing(sorted(differing))}."
                )
        self.n_rows = sum(n for _, n in headers)
        return first


class NpySource(_FileSource):
    """.npy files, mapped a batch at a time so that the pages read are given back."""

    def _map(self, path: str) -> Any:
        with _reading(path):
            array = np.lib.format.open_memmap(path, mode="r")
        return as_frame(array, repr(path))

    def header(self, path: str) -> tuple[Schema, int]:
        frame = self._map(path)
        return frame.schema, frame.n

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        step = batch_rows(len(self.schema.columns))
        for path in self.paths:
            for start in range(0, self._map(path).n, step):
                yield Batch(self._map(path)[start : start + step], origin=repr(path))


class ParquetSource(_FileSource):
    """Parquet files, of which only the needed columns are decoded."""

    def _open(self, path: str) -> Any:
        parquet = require("pyarrow.parquet", extra="parquet")
        return parquet.ParquetFile(path, buffer_size=1 << 15, pre_buffer=False)

    def header(self, path: str) -> tuple[Schema, int]:
        with _reading(path), self._open(path) as file:
            return _arrow_schema(file.schema_arrow, self.name), file.metadata.num_rows

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        columns = list(columns or self.schema.columns)
        for path in self.paths:
            with _reading(path), self._open(path) as file:
                for batch in file.iter_batches(batch_rows(len(columns)), columns=columns):
                    yield Batch(as_frame(batch, self.name), origin=repr(path))


class DatasetSource(Source):
    """A PyArrow dataset."""

    def __init__(self, dataset: Any, name: str) -> None:
        super().__init__(name)
        self.dataset = dataset

    @cached_property
    def schema(self) -> Schema:
        return _arrow_schema(self.dataset.schema, self.name)

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        columns = list(columns or self.schema.columns)
        scanner = self.dataset.scanner(
            columns=columns,
            batch_size=batch_rows(len(columns)),
            batch_readahead=2,
            fragment_readahead=1,
        )
        with _reading(self.name):
            for batch, fragment in scanner.scan_batches():
                origin = repr(fragment.path) if hasattr(fragment, "path") else ""
                yield Batch(as_frame(batch, self.name), origin=origin)


def open_files(patterns: Sequence[Any], name: str) -> Source:
    """Open paths, globs or a folder. The files are taken in sorted order."""
    paths: list[str] = []
    for pattern in map(os.path.expanduser, map(os.fspath, patterns)):
        if pattern.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt")):
            raise ValueError(
                f"{name} is {pattern!r}, but eqk does not parse text. Pass "
                f"pandas.read_csv({pattern!r}), or polars.scan_csv({pattern!r}) to stream it."
            )
        if os.path.isdir(pattern) and len(patterns) == 1:
            if not (found := glob.glob(os.path.join(glob.escape(pattern), "*.npy"))):
                dataset = require("pyarrow.dataset", extra="parquet")
                with _reading(pattern):
                    return DatasetSource(dataset.dataset(pattern, partitioning="hive"), name)
        else:
            found = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        if not found:
            raise ValueError(f"{name} is {pattern!r}, which matches no file.")
        paths += found
    paths.sort()
    arrays = [path.lower().endswith(".npy") for path in paths]
    if any(arrays) and not all(arrays):
        raise ValueError(f"{name} mixes .npy files with {paths[arrays.index(False)]!r}.")
    return NpySource(paths, name) if arrays[0] else ParquetSource(paths, name)
