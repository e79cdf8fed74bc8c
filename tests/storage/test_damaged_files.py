"""A file that is damaged, or is no model, is refused."""

import io
import pickle
import struct
import zipfile

import numpy as np
import pytest
from saved_files import DAMAGED, assert_refused, edited, members_of, npy, zipped
from saved_rows import ripples

import eqk


@pytest.fixture(params=["format 1", "present format"])
def small(request, peer_data, path):
    old = peer_data / "model_v1_constant.eqk"
    if request.param == "format 1":
        return old.read_bytes()
    eqk.save(eqk.load(old), path)
    return path.read_bytes()


def test_a_truncated_file_is_refused(small, path):
    for length in [*range(0, len(small), 53), *range(len(small) - 24, len(small))]:
        assert_refused(small[:length], path)


def test_a_flipped_bit_is_refused_or_changes_nothing(small, path):
    """A zip file has bytes that nothing reads, such as its dates."""

    def state(data):
        path.write_bytes(data)
        return pickle.dumps(eqk.load(path))

    whole, places, refused = state(small), range(0, len(small), 7), 0
    for place in places:
        damaged = bytearray(small)
        damaged[place] ^= 1 << place % 8
        try:
            assert state(damaged) == whole, place
        except ValueError as error:
            assert DAMAGED in str(error)
            refused += 1
    assert refused > 0.75 * len(places)


OTHER_FILES = {
    "text": b"a,b\n1,2\n",
    "npy": npy(np.eye(3)),
    "pickle": pickle.dumps({"format": "eqk"}),
    "npz": zipped({"mean.npy": npy(np.ones(3))}),
    "other header": zipped({"header.json": '{"format": "other", "version": 9}'}),
    "list": zipped({"header.json": "[1]"}),
    "not json": zipped({"header.json": b"\xff\xfe{"}),
    "nested": zipped({"header.json": "[" * 20_000}),
    "header alone": zipped({"header.json": '{"format": "eqk", "version": 1}'}),
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_other_files_are_refused(kind, path):
    assert_refused(OTHER_FILES[kind], path)


def test_a_newer_version_says_so_whatever_else_it_holds(small, path):
    assert_refused(edited(small, "version", 4), path, "version 4, which is newer.*Upgrade eqk")
    future = io.BytesIO(zipped({"header.json": '{"format": "eqk", "version": 7}'}))
    with zipfile.ZipFile(future, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("novelty", bytes(100_000))
    assert_refused(future.getvalue(), path, "version 7, which is newer")


def test_a_file_that_was_zipped_again_loads_unless_compressed(small, path):
    path.write_bytes(zipped(members_of(small)))
    assert eqk.load(path).n_rows == 40
    assert_refused(zipped(members_of(small), zipfile.ZIP_DEFLATED), path, "is compressed")


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("version", 0),
        ("version", "1"),
        ("basis.columns", 10**30),
        ("basis.terms.0", []),
        ("basis.terms.0.kind", "Basis"),
        ("basis.terms.0.columns", ["a", "z"]),
        ("basis.terms.1.options.degree", 10**12),
        ("basis.terms.2.options.centers", [[0.0]] * 3),
        ("basis.terms.3.options.centers", 10**12),
        ("basis.terms.4.options.order", 10**12),
        ("basis.terms.5.options.size", 10**9),
        ("basis.terms.6.options", {"size": 7}),
        ("basis.terms.7.options.levels", ["east", "east", "west"]),
        ("basis.terms.9.options.levels.0", {"set": []}),
        ("basis.terms.10.options.size", 10**12),
        ("settings.alpha", [1.0]),
        ("settings.intercept", "no"),
        ("moments.count", -1),
        ("moments.log_weight", float("nan")),
        ("posterior.rank", 10**12),
        ("posterior.beta", -1.0),
        ("posterior.dof", float("inf")),
        ("posterior.dependent", [10**6]),
    ],
    ids=lambda value: str(value)[:32],
)
def test_an_absurd_header_of_format_1_is_refused(place, value, peer_data, path):
    data = edited((peer_data / "model_v1.eqk").read_bytes(), place, value)
    assert_refused(data, path, functions=[ripples])


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("basis.columns", 10**30),
        ("basis.terms.0", []),
        ("basis.terms.0.columns", ["a", "z"]),
        ("basis.terms.1.options.degree", 10**12),
        ("basis.terms.2.options.centers.shape", [2, 3]),
        ("basis.terms.3.options.centers.array", "dependent"),
        ("basis.terms.4.columns", []),
        ("basis.terms.5.options.size", 10**9),
        ("basis.terms.6.options", {"size": 7}),
        ("basis.terms.7.options.levels.listed", "no"),
        ("basis.terms.9.options.levels.values.0", {"float": "nan"}),
        ("basis.terms.10.options.function", -1),
        ("basis.terms.10.options.function", 1),
        ("settings.alpha", [1.0]),
        ("sums.count", -1),
        ("sums.effective", -1.0),
        ("sums.has_lo", "no"),
        ("sums.targets.count", 10**12),
        ("sums.targets.names", ["y", "z"]),
        ("sums.targets.by_name", True),
        ("posterior.nu", float("nan")),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_absurd_header_is_refused(place, value, peer_data, path):
    eqk.save(eqk.load(peer_data / "model_v1.eqk", functions=[ripples]), path)
    assert_refused(edited(path.read_bytes(), place, value), path, functions=[ripples])


def test_each_array_must_be_there_and_be_what_the_header_says(small, path):
    members, huge = members_of(small), io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(huge, claim)
    for name in members.keys() - {"header.json"}:
        others = {other: data for other, data in members.items() if other != name}
        assert_refused(zipped(others), path, f"it lacks '{name}'")
    mean = np.load(io.BytesIO(members["mean.npy"]))
    wrong = [mean[1:], mean.astype(np.int64), mean.astype(object), mean * np.nan]
    for data in [*map(npy, wrong), npy(mean)[:-8], huge.getvalue()]:
        assert_refused(zipped({**members, "mean.npy": data}), path, "mean is not")


def test_a_member_that_claims_gigabytes_is_refused(small, path):
    data = bytearray(zipped(members_of(small)))
    struct.pack_into("<II", data, data.rindex(b"PK\x01\x02") + 20, 4 * 10**9, 4 * 10**9)
    assert_refused(data, path, "claims to be larger than the file")
