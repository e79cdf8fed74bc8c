"""Arrow's streams of batches."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from eqk._sources.streams import StreamSource
from eqk._support.errors import require

if TYPE_CHECKING:
    import pyarrow as pa


class _Passes:
    """Opens a reader for each pass. Only trying shows whether an object gives more than one."""

    def __init__(self, open_reader: Callable[[], "pa.RecordBatchReader"], name: str) -> None:
        self._open_reader, self._name = open_reader, name
        self._gave_rows = False

    def __call__(self) -> Iterator["pa.RecordBatch | pa.Table"]:
        is_replay, count = self._gave_rows, 0
        try:
            reader = self._open_reader()
            for batch in reader:
                count += len(batch)
                self._gave_rows |= count > 0
                yield batch
        except Exception as error:  # each library has its own for a spent stream
            if is_replay and not count:
                raise self._spent() from error
            raise
        if is_replay and not count:
            raise self._spent()
        if not count:
            yield reader.schema.empty_table()

    def _spent(self) -> ValueError:
        return ValueError(
            f"{self._name} gave its Arrow stream only once, and this call needs another pass. "
            "Pass a function that returns a fresh pyarrow.RecordBatchReader, or read the rows "
            "into a table."
        )


def open_scanner(scanner: Any, name: str) -> StreamSource:
    """Open a PyArrow scanner."""
    return StreamSource(_Passes(scanner.to_reader, name), name)


def open_stream(exporter: Any, name: str) -> StreamSource:
    """Open anything that has `__arrow_c_stream__`."""
    reader = require("pyarrow", extra="parquet").RecordBatchReader
    if isinstance(exporter, Iterator) or hasattr(exporter, "read_next_batch"):
        return StreamSource(iter(reader.from_stream(exporter)), name)
    return StreamSource(_Passes(lambda: reader.from_stream(exporter), name), name)
