"""From paths, globs, folders and URIs to the files that they mean."""

import contextlib
import fnmatch
import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias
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

Store: TypeAlias = "FileSystem | None"  # None is this machine, as .npy files need no PyArrow
Found = dict[str, bool]  # paths, and whether each is a folder


class File(NamedTuple):
    """A file that was found."""

    path: str
    filesystem: Store = None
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


def _locate(pattern: str) -> tuple[Store, str]:
    """Return where a pattern's files are, and the pattern as it is written there."""
    if not _URI.match(pattern):
        return None, os.path.expanduser(pattern)
    fs = require("pyarrow.fs", extra="parquet")
    uri = re.sub(r"\?(?!\w+=)", "%3F", pattern)  # a wildcard, unless it begins the options
    store, path = fs.FileSystem.from_uri(quote(uri, safe="%/:?&=@+*"))
    return None if isinstance(store, fs.LocalFileSystem) else store, path


def _found_at(store: Store, path: str) -> Found:
    """Return what has this very path, if anything does."""
    if store is None:
        return {path: os.path.isdir(path)} if os.path.exists(path) else {}
    info = store.get_file_info(path)
    return {path: not info.is_file} if info.type.name in ("File", "Directory") else {}


def _names(path: str) -> list[str]:
    return [name for name in path.replace(os.sep, "/").split("/") if name]


def _fits(names: Sequence[str], parts: Sequence[str]) -> bool:
    """Return whether the parts of a glob mean a path. Wildcards pass over hidden names."""
    if not (names and parts):
        return not names and set(parts) <= {"**"}
    name, part = names[0], parts[0]
    if part == "**":
        return _fits(names, parts[1:]) or (not name.startswith(_HIDDEN) and _fits(names[1:], parts))
    hidden = "." if part.lower().endswith(_DATA_SUFFIXES) else _HIDDEN  # "*.npy" means "_a.npy" too
    is_seen = part.startswith(_HIDDEN) or not name.startswith(hidden)
    return is_seen and fnmatch.fnmatch(name, part) and _fits(names[1:], parts[1:])


def _on_disk(folder: str, parts: Sequence[str]) -> Found:
    paths = glob.glob(os.path.join(glob.escape(folder), *parts), recursive=True)
    return {p: os.path.isdir(p) for p in paths if _fits(_names(p[len(folder) :]), parts)}


def _require_open(folder: str, parts: Sequence[str]) -> None:
    """Raise for a folder that a wildcard cannot list: `glob` would silently leave out its rows."""
    wild = [(depth, part) for depth, part in enumerate(parts) if _WILDCARD.search(part)]
    for depth in {depth + 1 if part == "**" else depth for depth, part in wild}:
        for path, is_folder in _on_disk(folder, parts[:depth]).items():
            if is_folder:
                os.scandir(path).close()


def _in_store(store: "FileSystem", folder: str, parts: Sequence[str]) -> Found:
    from pyarrow.fs import FileSelector

    is_deep = len(parts) > 1 or "**" in parts
    listed = store.get_file_info(FileSelector(folder, allow_not_found=True, recursive=is_deep))
    found = {folder: True} | {info.path: not info.is_file for info in listed}
    return {p: kind for p, kind in found.items() if _fits(_names(p[len(folder) :]), parts)}


def _glob(store: Store, pattern: str, within: str = "") -> Found:
    """Return what a glob matches. It may lie `within` a folder, whose name has no wildcards."""
    if within:
        within = os.path.join(within, "") if store is None else within.rstrip("/") + "/"
    if not (wildcard := _WILDCARD.search(pattern)):
        return _found_at(store, within + pattern)
    start = pattern.replace(os.sep, "/").rfind("/", 0, wildcard.start()) + 1
    folder, parts = within + pattern[:start], _names(pattern[start:])
    wants_folders = pattern.endswith(("/", os.sep))
    if wants_files := parts[-1] == "**" and not wants_folders:
        parts.append("*")
    if store is None:
        _require_open(folder, parts)
    found = _on_disk(folder, parts) if store is None else _in_store(store, folder, parts)
    if wants_files or wants_folders:
        return {path: is_folder for path, is_folder in found.items() if is_folder == wants_folders}
    return found


def _files(store: Store, found: Found) -> Iterator[File]:
    """Yield each file; and of each folder its own .npy files, or else all the files below it."""
    for path, is_folder in found.items():
        if is_folder:
            inside = _glob(store, "*.npy", path) or _glob(store, "**", path)
            yield from (File(inner, store, inner[len(path) :]) for inner in inside)
        else:
            yield File(path, store)


def _refuse_logged(files: Sequence[File], name: str, seen: set[str]) -> None:
    """Refuse files that lie anywhere in a table with a log, since it keeps those it has deleted."""
    for path, store, _ in files:
        folder = path if store else os.path.abspath(path)
        while (folder := os.path.dirname(folder)) not in seen:
            seen.add(folder)
            for log, reader in _LOGS.items():
                with contextlib.suppress(OSError):  # a folder further up may be closed to us
                    if _glob(store, log, folder):
                        raise ValueError(
                            f"{name} has files of the table {folder!r}, where only {log} tells "
                            f"which hold its rows: the others were deleted. Pass {reader}."
                        )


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
        store, path = _locate(pattern)
        found = _found_at(store, path) or _glob(store, path)
        files = sorted(_files(store, found), key=lambda file: file.path)
        if not (found == {path: False} and (is_listed or len(patterns) == 1)):
            _refuse_logged(files, name, folders)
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
