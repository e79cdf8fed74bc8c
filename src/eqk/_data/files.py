"""Rows in files: what every format shares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from eqk._data.order import doubt_of_files
from eqk._data.sources import Source


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Name the file in any error of reading it."""
    try:
        yield
    except (OSError, ValueError, EOFError) as error:
        raise ValueError(f"Cannot read {path!r}; is it truncated or damaged? {error}") from error


class FileSource(Source):
    """Files, read in the order of `paths`. `given` is the order of the user's list, if any."""

    def __init__(self, paths: Sequence[str], given: Sequence[str] | None, name: str) -> None:
        super().__init__(name)
        self.paths, self.given = paths, given

    def order_doubt(self) -> str | None:
        if list(self.paths) != sorted(self.paths):
            return None  # only a dataset is read out of sorted order, and then on the user's word
        return doubt_of_files(self.name, self.paths, self.given)
