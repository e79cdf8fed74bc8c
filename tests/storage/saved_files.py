"""Taking a saved model apart, and putting it together with a fault."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest

import eqk

DAMAGED = "is damaged, or is not a saved eqk model"


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def header_of(data):
    return json.loads(members_of(data)["header.json"])


def edited(data, place, value):
    """Return a file with sound checksums, and another value at a dotted place in its header."""
    members = members_of(data)
    entry = header = json.loads(members["header.json"])
    *keys, last = (int(key) if key.isdecimal() else key for key in place.split("."))
    for key in keys:
        entry = entry[key]
    entry[last] = value
    return zipped({**members, "header.json": json.dumps(header)})


def assert_refused(data, path, message=DAMAGED, functions=()):
    """Check the error, and that nothing large was allocated on the way to it."""
    path.write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message) as caught:
            eqk.load(path, functions=functions)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert path.name in str(caught.value)
