"""A user's own PyArrow dataset. Imported only when one arrives."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from eqk._rows.convert import as_frame
from eqk._rows.frame import Schema
from eqk._rows.from_pandas import stored_index
from eqk._rows.table import measured_schema
from eqk._sources.files import FileSource, reading
from eqk._sources.parquet import KeyedFile, ParquetSource, keys_in
from eqk._sources.paths import File
from eqk._sources.source import Batch, Source, batch_rows
from eqk._sources.widening import CommonColumns
from eqk._support.cached import cached_property

_DECRYPTION = ("decryption_properties", "parquet_decryption_config")
_IN_MEMORY = "<Buffer>"  # the path of a fragment that has none


class ScannedSource(FileSource):
    """A dataset that only Arrow's scanner can read: it has a filter, say, or is not Parquet."""

    def __init__(self, dataset: ds.Dataset, name: str) -> None:
        paths = getattr(dataset, "files", [])
        super().__init__(paths, [paths], name)
        self._dataset, self._fields = dataset, dataset.schema
        self.only_by_name = stored_index(dataset)

    @cached_property
    def schema(self) -> Schema:
        return measured_schema(self._fields.empty_table(), self.name, self._first_rows)

    def _first_rows(self, column: str) -> pa.Table:
        with reading(self.name):
            return self._dataset.head(1, columns=[column], filter=ds.field(column).is_valid())

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        names = list(columns or self._dataset.schema.names)
        verifying = ds.ParquetFragmentScanOptions(page_checksum_verification=True)
        scanner = self._dataset.scanner(
            columns=names,
            batch_size=batch_rows(len(self.schema.expanded(names))),
            batch_readahead=2,
            fragment_readahead=1,
            fragment_scan_options=verifying if _is_plain_parquet(self._dataset) else None,
        )
        with reading(self.name):
            for batch, fragment in scanner.scan_batches():
                origin = repr(fragment.path) if hasattr(fragment, "path") else ""
                yield Batch(as_frame(batch, self.name), origin=origin)


class _FilteredSource(ScannedSource):
    """Filtered Parquet. Arrow casts it to the first file's types, and lets none be widened."""

    def __init__(self, dataset: ds.Dataset, common: CommonColumns, name: str) -> None:
        super().__init__(dataset, name)
        self._common = common
        self._types = dict(zip(dataset.schema.names, dataset.schema.types, strict=True))
        self._fields = pa.schema(common.types | self._types, dataset.schema.metadata)

    def read(self, columns: Sequence[Any] | None) -> Iterator[Batch]:
        names = list(columns or self._fields.names)
        self._common.check(names)
        for column in names:
            kind = self._types.get(column, pa.null())
            widest = self._common.types.get(column, kind)
            if kind != widest and (pa.types.is_null(kind) or pa.types.is_floating(widest)):
                raise ValueError(
                    f"{self.name} reads column {column!r} as {kind}, after {self.paths[0]!r}, but "
                    f"other files need {widest}. Make the dataset with a schema that says so."
                )
        return super().read(names)


def _is_plain_parquet(dataset: ds.Dataset) -> bool:
    """Return whether a dataset is Parquet files that need no options or keys to read."""
    if not isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat):
        return False
    options = dataset.format.default_fragment_scan_options
    if any(getattr(options, name, None) for name in _DECRYPTION):
        return False
    return bool(dataset.files) and dataset.format.read_options == ds.ParquetReadOptions()


def _has_own_schema(dataset: ds.Dataset, first: ds.ParquetFileFragment) -> bool:
    """Return whether the schema is the user's, and not the first file's with the keys added."""
    with reading(first.path):
        stored = list(first.physical_schema)
    fields = list(dataset.schema)
    keys = dataset.partitioning.schema.names if dataset.partitioning else []
    keys += ds.get_partition_keys(first.partition_expression)
    return fields[: len(stored)] != stored or any(f.name not in keys for f in fields[len(stored) :])


def _part(fragment: ds.ParquetFileFragment, schema: pa.Schema) -> KeyedFile:
    with reading(fragment.path):
        groups = [group.id for group in fragment.row_groups]
        keyed = [field for field in schema if field.name not in fragment.physical_schema.names]
    values = ds.get_partition_keys(fragment.partition_expression)
    keys = {}
    for field in keyed:
        if field.name in values:
            kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
            keys[field.name] = pa.scalar(values[field.name], kind)
    return KeyedFile(fragment, keys, groups)


def _merged_keys(dataset: ds.Dataset, name: str) -> dict[str, str]:
    """Return the fault of each key whose type makes two folders one, as with 007 and 07."""
    if not isinstance(dataset.partitioning, ds.HivePartitioning):
        return {}
    faults = {}
    spellings: dict[tuple[str, object], str | None] = {}
    for path in dataset.files:
        texts = keys_in(path)
        for key, value in ds.get_partition_keys(dataset.partitioning.parse(path)).items():
            if (first := spellings.setdefault((key, value), texts[key])) != texts[key]:
                faults[key] = (
                    f"{name} reads the keys {first!r} and {texts[key]!r} of {key!r} as one. Pass "
                    "the folder's path, or a partitioning in which they are strings"
                )
    return faults


def _refuse_repeats(dataset: ds.Dataset, name: str) -> None:
    store = None if isinstance(dataset.filesystem, LocalFileSystem) else dataset.filesystem
    counts = Counter(File(path, store).identity for path in dataset.files if path != _IN_MEMORY)
    if repeated := [path for path, count in counts.items() if count > 1]:
        raise ValueError(
            f"{name} has the file {repeated[0]!r} more than once, so its rows would count more "
            "than once. Make the dataset from a list that has each file once."
        )


def open_dataset(dataset: ds.Dataset, name: str) -> Source:
    """Open a dataset, whose files are read in its own order."""
    if not _is_plain_parquet(dataset):
        if hasattr(dataset, "files"):
            _refuse_repeats(dataset, name)
        return ScannedSource(dataset, name)
    paths, filesystem = dataset.files, dataset.filesystem
    try:
        fragments, is_filtered = list(dataset.get_fragments()), False
    except ValueError:  # Arrow's only sign of a filter
        fragments = [dataset.format.make_fragment(path, filesystem) for path in paths]
        is_filtered = True
    parts = [_part(fragment, dataset.schema) for fragment in fragments]
    if all(len(part.row_groups or ()) == part.fragment.metadata.num_row_groups for part in parts):
        _refuse_repeats(dataset, name)
    if _has_own_schema(dataset, fragments[0]):
        return ScannedSource(dataset, name)
    files = ParquetSource(parts, [paths], name, faults=_merged_keys(dataset, name))
    return _FilteredSource(dataset, files.common, name) if is_filtered else files
