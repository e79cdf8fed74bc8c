"""Files that get their name only once they are whole and on the disk."""

import contextlib
import functools
import os
import shutil
import uuid
from pathlib import Path


def require_replaceable(path: Path) -> None:
    """Raise now if a draft could not take this name later."""
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} cannot be written, since it is a folder.")
    try:
        os.rename(path, path)  # changes nothing, but Windows refuses it for a file in use
    except (FileNotFoundError, NotADirectoryError):
        return
    except PermissionError as error:
        raise PermissionError(
            f"{str(path)!r} cannot be replaced. Windows keeps a file while it is open, as it is "
            "while an earlier result maps it. Delete that result, or write somewhere else."
        ) from error


class Draft:
    """A hidden file beside `path`. Write to `file`, then `publish`; on any failure, `discard`."""

    def __init__(self, path: Path, *, is_private: bool = False) -> None:
        """A private one can be read by its owner alone, from the moment that it exists."""
        self._path = path
        self._hidden = path.with_name(f".eqk-{uuid.uuid4().hex}")
        opener = functools.partial(os.open, mode=0o600 if is_private else 0o666)
        self.file = open(self._hidden, "xb", opener=opener)  # noqa: SIM115

    def finish(self) -> None:
        """Put all that was written on the disk, which is when a full one may first say so."""
        if not self.file.closed:
            self.file.flush()
            os.fsync(self.file.fileno())
            self.file.close()

    def publish(self) -> None:
        """Take the place, and the permissions, of any file at `path`."""
        self.finish()
        with contextlib.suppress(OSError):  # there is none, or the file system has no permissions
            shutil.copymode(self._path, self._hidden)
        os.replace(self._hidden, self._path)

    def discard(self) -> None:
        """Remove the draft, unless it was published."""
        with contextlib.suppress(OSError):  # closing flushes, which fails again on a full disk
            self.file.close()
        self._hidden.unlink(missing_ok=True)
