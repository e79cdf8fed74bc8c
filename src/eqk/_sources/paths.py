"""From paths, globs, folders and URIs to the files that they mean."""

import contextlib
import fnmatch
import glob
import os
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from eqk._support.errors import require

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

_DATA_SUFFIXES = (".npy", ".parquet", ".pq")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_HIDDEN = ("_", ".")  # as Spark, Hive and Arrow mark what is no data
_URI = re.compile(r"(file|s3|gs|gcs|hdfs|viewfs|abfss?)://")
# What marks the folder of a table whose log says which of its files count, and how to read that.
_LOGS = {
    "_delta_log": "deltalake.DeltaTable(path).to_pyarrow_dataset()",
    ".hoodie": "the batches that a Hudi reader gives",
    "metadata/*.metadata.json": "polars.scan_iceberg(table)",
}
_WILDCARD = re.compile(r"[*?[]")


class File(NamedTuple):
    """A file that was found."""

    path: str
    filesystem: "FileSystem | None" = None  # None for this machine's
    below: str = ""  # the part of the path below the folder that it was found in, if any

    @property
    def identity(self) -> str:
        """What is the same under every name of the file."""
        return self.path if self.filesystem else os.path.realpath(self.path)


def are_paths(items: Collection[object]) -> bool:
    """Tell a list of files from a column of labels, which may happen to be folders' names."""
    if not (items and all(map(_is_path, items))):
        return False
    words = [item for item in items if isinstance(item, str) and not os.path.dirname(item)]
    return len(set(words)) == len(words) or not all(map(os.path.isdir, set(words)))


def _is_path(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike)
    if item.lower().endswith((*_DATA_SUFFIXES, ".csv")) or _URI.match(item):
        return True
    path = os.path.expanduser(item)
    return os.path.exists(path) or ("/" in path.replace(os.sep, "/") and any(glob.iglob(path)))


def is_npy(path: str) -> bool:
    """Return whether a file is named as NumPy's are."""
    return path.lower().endswith(".npy")


class _Disk:
    """This machine's files. They are found without PyArrow, which .npy files do not need."""

    filesystem: "FileSystem | None" = None

    def is_file(self, path: str) -> bool:
        return os.path.exists(path) and not os.path.isdir(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def names(self, folder: str) -> list[str]:
        return os.listdir(folder or os.curdir)

    def join(self, folder: str, name: str) -> str:
        return os.path.join(folder, name)


class _Store(_Disk):
    """The files behind a URI."""

    def __init__(self, filesystem: "FileSystem") -> None:
        self._fs = require("pyarrow.fs", extra="parquet")
        self._store = filesystem
        self._types: dict[str, object] = {}  # from listings, to save a request for each file
        self._listed: set[str] = set()
        if not isinstance(filesystem, self._fs.LocalFileSystem):
            self.filesystem = filesystem

    def _type(self, path: str) -> object:
        if path.rpartition("/")[0] in self._listed:
            return self._types.get(path)
        return self._types.get(path) or self._store.get_file_info(path).type

    def is_file(self, path: str) -> bool:
        return bool(self._type(path) == self._fs.FileType.File)

    def is_folder(self, path: str) -> bool:
        return bool(self._type(path) == self._fs.FileType.Directory)

    def names(self, folder: str) -> list[str]:
        entries = self._store.get_file_info(self._fs.FileSelector(folder))
        self._types.update({entry.path: entry.type for entry in entries})
        self._listed.add(folder.rstrip("/"))
        return [entry.base_name for entry in entries]

    def join(self, folder: str, name: str) -> str:
        return f"{folder.rstrip('/')}/{name}"


def _locate(pattern: str) -> tuple[_Disk, str]:
    """Return where a pattern's files are, and the pattern as it is written there."""
    if not _URI.match(pattern):
        return _Disk(), os.path.expanduser(pattern)
    fs = require("pyarrow.fs", extra="parquet")
    uri = re.sub(r"\?(?!\w+=)", "%3F", pattern)  # a wildcard, unless it begins the options
    filesystem, path = fs.FileSystem.from_uri(quote(uri, safe="%/:?&=@+*"))
    return _Store(filesystem), path


def _visible(place: _Disk, folder: str) -> list[str]:
    return [name for name in place.names(folder) if not name.startswith(_HIDDEN)]


def _walk(place: _Disk, folder: str) -> list[str]:
    """Return the files in a folder and in those below it."""
    paths = []
    for name in _visible(place, folder):
        path = place.join(folder, name)
        paths += _walk(place, path) if place.is_folder(path) else [path]
    return paths


def _match(place: _Disk, folder: str, parts: Sequence[str]) -> list[str]:
    """Return what the parts of a glob match in a folder. Wildcards pass over hidden names."""
    if not parts:
        return [folder]
    if folder and not place.is_folder(folder):
        return []
    part, *rest = parts
    if part == "**":
        if not rest:
            return _walk(place, folder)
        paths = _match(place, folder, rest)
        for name in _visible(place, folder):
            paths += _match(place, place.join(folder, name), parts)
        return paths
    if not _WILDCARD.search(part):
        path = place.join(folder, part)
        return _match(place, path, rest) if place.is_file(path) or place.is_folder(path) else []
    names = fnmatch.filter(place.names(folder), part)
    if not part.startswith(_HIDDEN):
        asks_for_data = part.lower().endswith(_DATA_SUFFIXES)  # so "_a.npy" is meant too
        names = [name for name in names if not name.startswith("." if asks_for_data else _HIDDEN)]
    return [path for name in names for path in _match(place, place.join(folder, name), rest)]


def _files_at(place: _Disk, path: str) -> list[File]:
    """Return a file, or a folder's own .npy files, or else all the files below it."""
    if not place.is_folder(path):
        return [File(path, place.filesystem)]
    paths = _match(place, path, ["*.npy"]) or _walk(place, path)
    return [File(found, place.filesystem, found[len(path) :]) for found in paths]


def _refuse_logged(place: _Disk, files: Sequence[File], name: str, seen: set[str]) -> None:
    """Refuse files that lie anywhere in a table with a log, since it keeps those it has deleted."""
    for file in files:
        folder = file.path if file.filesystem else os.path.abspath(file.path)
        while (folder := os.path.dirname(folder)) not in seen:
            seen.add(folder)
            for log, reader in _LOGS.items():
                with contextlib.suppress(OSError):  # a folder further up may be closed to us
                    if _match(place, folder, log.split("/")):
                        raise ValueError(
                            f"{name} has files of the table {folder!r}, where only {log} tells "
                            f"which hold its rows: the others were deleted. Pass {reader}."
                        )


def _expand(place: _Disk, pattern: str) -> list[File]:
    if place.is_file(pattern) or place.is_folder(pattern):
        return _files_at(place, pattern)
    if not (wildcard := _WILDCARD.search(pattern)):
        return []
    slashed = pattern.replace(os.sep, "/")
    start = slashed.rfind("/", 0, wildcard.start()) + 1
    matches = _match(place, pattern[:start], slashed[start:].split("/"))
    return [file for path in dict.fromkeys(matches) for file in _files_at(place, path)]


def _is_marker(path: str) -> bool:
    """Return whether a listed file is the like of _SUCCESS, or of the ._ files of macOS."""
    name = os.path.basename(path)
    is_data = name.lower().endswith(_DATA_SUFFIXES) and not name.startswith("._")
    return name.startswith(_HIDDEN) and not is_data and os.path.isfile(path)


def find_files(patterns: Sequence[str], name: str, *, is_listed: bool) -> list[list[File]]:
    """Return runs of sorted files: one for each pattern of a list, or else one in all.

    A file is taken once, where it first comes.
    """
    if len(patterns) > 1:
        patterns = [pattern for pattern in patterns if not _is_marker(pattern)] or patterns
    runs, seen, folders = [], set(), {""}
    for pattern in patterns if is_listed else sorted(patterns):
        place, path = _locate(pattern)
        files = sorted(_expand(place, path), key=lambda file: file.path)
        if not (place.is_file(path) and (is_listed or len(patterns) == 1)):
            _refuse_logged(place, files, name, folders)
        paths = [file.path for file in files] or [pattern]
        if all(path.lower().removesuffix(".gz").endswith(_TEXT_SUFFIXES) for path in paths):
            raise ValueError(
                f"{name} is {pattern!r}, but eqk does not parse text. Pass "
                f"pandas.read_csv({pattern!r}), or polars.scan_csv({pattern!r}) to stream it."
            )
        if not files:
            raise ValueError(f"{name} is {pattern!r}, which matches no file.{_hint(pattern, name)}")
        run = []
        for file in files:
            if (identity := file.identity) not in seen:
                seen.add(identity)
                run.append(file)
        runs.append(run)
    if is_listed:
        return runs
    return [sorted((file for run in runs for file in run), key=lambda file: file.path)]


def _hint(text: str, name: str) -> str:
    """Return what text that is no path may have been meant as."""
    if "~" in text[1:] and name == "X":
        return " A formula goes after the table: fit(table, formula)."
    if name == "Xq" and text.isidentifier():
        return f" For a coefficient, pass post.contrast(coef={text!r})."
    return ""
