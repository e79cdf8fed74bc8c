"""An uncompressed zip file of a JSON header and float64 .npy arrays."""

import contextlib
import json
import math
import os
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from eqk._block import Array

_HEADER = "header.json"
_DTYPE = np.dtype("<f8")


def write(path: Path, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write a draft beside `path`, which takes its place once it is whole and on the disk."""
    text = json.dumps(header, allow_nan=False)
    path = Path(os.path.realpath(path))  # so that a link stays one
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to save the model in.")
    draft = path.with_name(f".eqk-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr(zipfile.ZipInfo(_HEADER), text)
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        values = np.ascontiguousarray(array, dtype=_DTYPE)
                        np.lib.format.write_array(member, values, version=(1, 0))
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


class Reader:
    """Reads members, checking their checksums. It allocates no more than the file's own size."""

    def __init__(self, file: BinaryIO) -> None:
        self._archive = zipfile.ZipFile(file)
        members = self._archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it is compressed")
        claimed = sum(max(member.file_size, member.compress_size) for member in members)
        if claimed > os.fstat(file.fileno()).st_size:
            raise ValueError("it claims to hold more than its size")

    def header(self) -> Any:
        """Return the parsed header."""
        return json.loads(self._archive.read(_HEADER))

    def array(self, name: str, *shape: int) -> Array:
        """Return an array, which must be finite and have this shape."""
        info = self._archive.getinfo(f"{name}.npy")
        with self._archive.open(info) as member:
            np.lib.format.read_magic(member)
            found = np.lib.format.read_array_header_1_0(member)
            size = info.file_size - member.tell()
            if found != (shape, False, _DTYPE) or size != _DTYPE.itemsize * math.prod(shape):
                raise ValueError(f"{name} is not a float64 array of shape {shape}")
            array = np.frombuffer(member.read(), _DTYPE).reshape(shape).astype(np.float64)
        if not np.isfinite(array).all():
            raise ValueError(f"{name} is not finite")
        return array
