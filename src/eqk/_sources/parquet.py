"""Rows in Parquet files, however they were named. Imported only when they arrive."""

import copy
import operator
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from eqk._rows.convert import as_frame
from eqk._rows.frame import Schema
from eqk._rows.from_pandas import stored_index
from eqk._rows.kinds import Holds, Kinds
from eqk._rows.table import measured_schema
from eqk._sources.files import FileSource, reading
from eqk._sources.paths import File
from eqk._sources.source import Batch, batch_rows
from eqk._sources.widening import CommonColumns
from eqk._support.cached import cached_property

_BUFFER_BYTES = 1 << 15  # for each column; without a buffer, a row group is read whole
_PROBED_ROWS = 64  # at a time, for the length of a column's lists
_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"-?[0-9]+")
_INT32 = range(-(2**31), 2**31)  # Arrow too reads larger keys as text


def keys_in(path: str) -> dict[str, str | None]:
    """Return the columns that a file's folders, named key=value, stand for."""
    folders = path.replace(os.sep, "/").split("/")[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs if key}


def _are_integers(values: set[str]) -> bool:
    """Return whether keys can be read as integers without merging two, such as 007 and 07."""
    if not all(_INTEGER.fullmatch(value) and int(value) in _INT32 for value in values):
        return False
    return len(set(map(int, values))) == len(values)


def _typed_keys(paths: Sequence[str]) -> list[dict[str, pa.Scalar]]:
    """Return each file's keys, as integers where all the files allow it and else as text."""
    found = [keys_in(path) for path in paths]
    kinds = {}
    for column in set().union(*found):
        values = {value for keys in found if (value := keys.get(column)) is not None}
        kinds[column] = pa.int32() if _are_integers(values) else pa.string()
    return [
        {key: pa.scalar(value, pa.string()).cast(kinds[key]) for key, value in keys.items()}
        for keys in found
    ]


class KeyedFile(NamedTuple):
    """A file, with the columns that its place in a partitioned dataset adds."""

    fragment: ds.ParquetFileFragment
    keys: dict[str, pa.Scalar]
    row_groups: Sequence[int] | None = None  # None for all


class _Footer(NamedTuple):
    part: KeyedFile
    n_rows: int
    types: Mapping[str, pa.DataType]  # of the stored columns
    stored_index: frozenset[str]
    metadata: Mapping[bytes, bytes] | None  # where pandas notes its own types


def _decoder(file: pa.NativeFile) -> pq.ParquetFile:
    # A fragment's own scanner decodes ahead of a slower consumer, up to the whole file.
    return pq.ParquetFile(
        file, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def _footer(part: KeyedFile) -> _Footer:
    path = part.fragment.path
    with reading(path), part.fragment.open() as file:
        decoder = _decoder(file)
        schema, metadata = decoder.schema_arrow, decoder.metadata
    types = dict(zip(schema.names, schema.types, strict=True))
    if len(types) < len(schema):
        repeated = next(name for name in types if schema.names.count(name) > 1)
        raise ValueError(f"{path!r} has more than one column named {repeated!r}.")
    n_rows = metadata.num_rows
    if part.row_groups is not None:
        n_rows = sum(metadata.row_group(group).num_rows for group in part.row_groups)
    return _Footer(part, n_rows, types, stored_index(schema), schema.metadata)


def _with_text_keys(footer: _Footer, kinds: Kinds) -> _Footer:
    """Return a footer in which no key is an integer if `kinds` has it as labels."""
    part = footer.part
    texts = {
        key: pa.scalar(text, pa.string())
        for key, text in keys_in(part.fragment.path).items()
        if key in part.keys and key not in footer.types
        if kinds[key] is Holds.LABELS and part.keys[key].type == pa.int32()
    }
    return footer._replace(part=part._replace(keys=part.keys | texts)) if texts else footer


class ParquetSource(FileSource):
    """Parquet files, of which only the needed columns are decoded."""

    def __init__(
        self,
        parts: Sequence[KeyedFile],
        found: Sequence[Sequence[str]],
        name: str,
        optional_keys: frozenset[str] = frozenset(),
        faults: Mapping[str, str] = {},  # as in `CommonColumns`
    ) -> None:
        super().__init__([part.fragment.path for part in parts], found, name)
        self._parts, self._optional_keys, self._faults = parts, optional_keys, faults

    @cached_property
    def footers(self) -> list[_Footer]:
        """Those of the files that have rows: an empty file may not know its types."""
        footers = [_footer(part) for part in self._parts]
        return [footer for footer in footers if footer.n_rows] or footers[:1]

    @cached_property
    def common(self) -> CommonColumns:
        """The stored columns, and then the keys that no stored column hides."""
        files = []
        for part, _, types, *_ in self.footers:
            keys = {key: value.type for key, value in part.keys.items() if key not in types}
            files.append((part.fragment.path, {**types, **keys}))
        return CommonColumns(files, self._faults)

    @cached_property
    def schema(self) -> Schema:
        self.n_rows = sum(footer.n_rows for footer in self.footers)
        keys = self._optional_keys.difference(*(footer.types for footer in self.footers))
        self.only_by_name = keys.union(*(footer.stored_index for footer in self.footers))
        schema = pa.schema(self.common.types, self.footers[0].metadata)
        return measured_schema(schema.empty_table(), self.name, self._first_rows)

    def _first_rows(self, column: str) -> pa.RecordBatch | None:
        batches = (b for f in self.footers for b in _decoded(f, [column], _PROBED_ROWS))
        return next((b for b in batches if b.num_columns and b[0].null_count < len(b)), None)

    def expecting(self, kinds: Kinds) -> Self:
        """Read keys as text where the model did: `site=12` alone would pass for a number."""
        footers = [_with_text_keys(footer, kinds) for footer in self.footers]
        if all(map(operator.is_, footers, self.footers)):
            return self
        source = copy.copy(self)
        vars(source).pop("common", None)
        vars(source).pop("schema", None)
        source.footers = footers
        return source

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        names = list(map(str, columns or self.schema.stored(self.schema.columns)))
        self.common.check(names)
        step = batch_rows(len(self.schema.expanded(names)))
        for footer in self.footers:
            path, keys = footer.part.fragment.path, footer.part.keys
            for batch in _decoded(footer, names, step):
                arrays = []
                for name in names:
                    is_stored = name in footer.types
                    values = batch[name] if is_stored else pa.repeat(keys[name], len(batch))
                    arrays.append(self.common.widened(values, name, path))
                table = pa.table(arrays, names, metadata=self.footers[0].metadata)
                yield Batch(as_frame(table, self.name), origin=repr(path))


def _decoded(footer: _Footer, names: Sequence[str], step: int) -> Iterator[pa.RecordBatch]:
    part, stored = footer.part, [name for name in names if name in footer.types]
    with reading(part.fragment.path), part.fragment.open() as file:
        yield from _decoder(file).iter_batches(step, part.row_groups, stored)


def open_parquet(files: Sequence[File], found: Sequence[Sequence[str]], name: str) -> ParquetSource:
    """Open files. Only the keys below a folder that was given are features by default."""
    parquet, local = ds.ParquetFileFormat(), LocalFileSystem()
    keys = _typed_keys([file.path for file in files])
    parts = [
        KeyedFile(parquet.make_fragment(file.path, file.filesystem or local), own)
        for file, own in zip(files, keys, strict=True)
    ]
    optional = frozenset().union(*keys).difference(*(keys_in(file.below) for file in files))
    return ParquetSource(parts, found, name, optional)
