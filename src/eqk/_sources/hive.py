"""The columns that folders named key=value stand for."""

import os
import re
from collections.abc import Sequence
from urllib.parse import unquote

import pyarrow as pa

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"-?[0-9]+")
_INT32 = range(-(2**31), 2**31)  # Arrow too reads larger keys as text


def keys_in(path: str) -> dict[str, str | None]:
    """Return the keys in the names of a file's folders."""
    folders = path.replace(os.sep, "/").split("/")[:-1]
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs if key}


def _are_integers(values: set[str]) -> bool:
    """Return whether keys can be read as integers without merging two, such as 007 and 07."""
    if not all(_INTEGER.fullmatch(value) and int(value) in _INT32 for value in values):
        return False
    return len(set(map(int, values))) == len(values)


def typed_keys(paths: Sequence[str]) -> list[dict[str, pa.Scalar]]:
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
