"""Rows in .npy files."""

from collections.abc import Iterator, Sequence

import numpy as np

from eqk._rows.convert import as_frame
from eqk._rows.frame import Column, Frame, Schema
from eqk._sources.files import FileSource, reading
from eqk._sources.source import Batch, batch_rows
from eqk._support.cached import cached_property


def _mapped(path: str) -> Frame:
    with reading(path):
        array = np.lib.format.open_memmap(path, mode="r")
    return as_frame(array, repr(path))


class NpySource(FileSource):
    """.npy files, mapped a batch at a time so that the pages read are given back."""

    @cached_property
    def schema(self) -> Schema:
        headers = [(frame.schema, frame.n) for frame in map(_mapped, self.paths)]
        first = next((schema for schema, n in headers if n), headers[0][0])
        for path, (schema, n) in zip(self.paths, headers, strict=True):
            if n and schema.columns != first.columns:
                raise ValueError(
                    f"{path!r} has {len(schema.columns):,} columns, but the files before it have "
                    f"{len(first.columns):,}."
                )
        self.n_rows = sum(n for _, n in headers)
        return first

    def read(self, columns: Sequence[Column] | None) -> Iterator[Batch]:
        step = batch_rows(len(self.schema.columns))
        for path in self.paths:
            for start in range(0, _mapped(path).n, step):
                yield Batch(_mapped(path)[start : start + step], origin=repr(path))
