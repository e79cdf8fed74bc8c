"""An uncompressed zip file of a JSON header and .npy arrays, and the errors of reading one."""

import contextlib
import io
import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eqk._numerics.block import Array
from eqk._support.drafts import Draft, require_replaceable
from eqk._support.machine import require_memory

_HEADER = "header.json"
_DTYPES: dict[str, np.dtype[Any]] = {
    "f": np.dtype("<f8"),
    "i": np.dtype("<i8"),
    "u": np.dtype("u1"),
}


def _stored(name: str, array: Array) -> Array:
    """Return an array as the file holds it, and refuse one that could not be read again."""
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"The model cannot be saved, because its {name} is not finite.")
    return array.astype(_DTYPES[array.dtype.kind], order="C", casting="safe", copy=False)


def write(
    path: Path, header: Mapping[str, Any], arrays: Mapping[str, Array], *, is_private: bool
) -> None:
    """Write a draft beside `path`, which takes its place once it is whole and on the disk."""
    text = json.dumps(header, allow_nan=False)
    stored = {name: _stored(name, array) for name, array in arrays.items()}
    path = Path(os.path.realpath(path))  # so that a link stays one
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to save the model in.")
    if path.exists() and not path.is_file():
        raise ValueError(f"path must name a file, but {str(path)!r} is a folder or a device.")
    require_replaceable(path)
    draft = Draft(path, is_private=is_private)
    try:
        with zipfile.ZipFile(draft.file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_HEADER), text)
            for name, array in stored.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, version=(1, 0))
        draft.publish()
    finally:
        draft.discard()


class Reader:
    """Reads members, none larger than the file, and parses each only after its checksum."""

    def __init__(self, file: BinaryIO) -> None:
        self._archive = zipfile.ZipFile(file)
        self._size = os.fstat(file.fileno()).st_size
        self.header = json.loads(self._read(_HEADER))

    def array(self, name: str) -> Array:
        """Return an array of one of the types that `write` gives."""
        data = self._read(f"{name}.npy")
        member = io.BytesIO(data)
        np.lib.format.read_magic(member)
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(member)
        if is_fortran or dtype not in _DTYPES.values():
            raise ValueError(f"{name} is not an array of float64, int64 or bytes, in C order")
        if len(data) - member.tell() != dtype.itemsize * math.prod(shape):
            raise ValueError(f"{name} is not as long as its shape says")
        values = np.frombuffer(data, dtype, offset=member.tell())
        return values.reshape(shape).astype(dtype.newbyteorder("="))

    def _read(self, name: str) -> bytes:
        if name not in self._archive.namelist():
            raise KeyError(name)
        member = self._archive.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed")
        if max(member.file_size, member.compress_size) > self._size:
            raise ValueError(f"{name} claims to be larger than the file")
        advice = "Load it where there is more memory, or export it there for predictions alone."
        require_memory(2 * member.file_size, f"Reading the model's {name}", advice)  # and its copy
        return self._archive.read(member)


class UnknownError(Exception):
    """A sound file holds something that a later release added. Its text names that."""


@contextlib.contextmanager
def faults_of(name: str) -> Iterator[None]:
    """Damage shows as almost any error in zipfile, json, NumPy or a term's own checks."""
    try:
        yield
    except MemoryError:
        raise
    except UnknownError as error:
        raise ValueError(
            f"{name!r} holds {error}, which this release does not know. Upgrade eqk."
        ) from None
    except Exception as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{name!r} is damaged, or is not a saved eqk model: {reason}.") from error
