"""Rows in files: what every format shares, and .npy files."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from eqk._rows.convert import as_frame
from eqk._rows.frame import Column, Frame, Schema
from eqk._sources.order import refusal
from eqk._sources.source import Batch, Source, batch_rows
from eqk._support.cached import cached_property
from eqk._support.errors import OrderWarning, warn


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Name the file in any error of reading it."""
    try:
        yield
    except (OSError, ValueError, EOFError) as error:
        raise ValueError(f"Cannot read {path!r}; is it truncated or damaged? {error}") from error


def _numeric_key(path: str) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _out_of_step(paths: Sequence[str]) -> str | None:
    """Describe paths that are sorted as text, if their numbers run otherwise."""
    if list(paths) == sorted(paths):
        for path, meant in zip(paths, sorted(paths, key=_numeric_key), strict=True):
            if path != meant:
                return f"{path!r} comes before {meant!r}, which is not how their numbers run"
    return None


class FileSource(Source):
    """Files, read in the order of `paths`. `found` are the runs that nobody put in order."""

    def __init__(self, paths: Sequence[str], found: Sequence[Sequence[str]], name: str) -> None:
        super().__init__(name)
        self.paths, self._found, self._is_checked = paths, found, False

    def check_order(self) -> None:
        if self._is_checked:
            return
        if doubt := next(filter(None, map(_out_of_step, self._found)), None):
            cause = f"The files of {self.name} are sorted by name, so {doubt}"
            raise refusal(cause, "Pass a list of the files, in the order that you mean")
        self._is_checked = True
        if doubt := _out_of_step(self.paths):
            warn(
                f"The files of {self.name} are read as they were listed, so {doubt}. If that is "
                "not the order that you mean, sort the list by the numbers.",
                OrderWarning,
            )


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
