"""A folder given as out= holds whole results, or stays as it was."""

import errno
import os
import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import eqk

x = np.linspace(0, 1, 100)


@pytest.fixture
def post():
    return eqk.fit(x, np.sin(40 * x))


@pytest.fixture
def folder(post, tmp_path):
    """A folder with earlier results, which the test must leave alone."""
    post.predictive(x[:3], out=tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    yield tmp_path
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("rows", [100, 100_000], ids=["at the last flush", "during the pass"])
def test_a_write_that_fails_leaves_no_draft(post, folder, rows):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, before[1]))
        try:
            post.predictive(np.zeros(rows), out=folder)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_no_file_is_named_until_all_are_on_the_disk(post, folder, monkeypatch):
    sizes = []

    def sync(descriptor):
        sizes.append(os.fstat(descriptor).st_size)
        if len(sizes) == 3:
            raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space left"):
        post.predictive(x, out=folder)
    assert sizes == [128 + x.nbytes] * 3


def test_results_larger_than_the_disk_are_refused(post, folder, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**9, free=2000))
    with pytest.raises(OSError, match=r"2\.4 kB, but .* 2 kB free"):
        post.predictive(x, out=folder)


def test_a_file_that_windows_holds_is_refused_before_the_pass(post, folder, monkeypatch):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "The file is being used by another process")

    def batches():
        yield x[:, None]
        raise AssertionError("The rows were read.")

    monkeypatch.setattr(os, "rename", refuse)
    with pytest.raises(PermissionError, match="Delete that result"):
        post.predictive(batches, out=folder)


def test_reusing_a_folder_leaves_an_earlier_result_its_values(post, tmp_path):
    first = post.predictive(x, out=tmp_path)
    if sys.platform == "win32":
        with pytest.raises(PermissionError, match="Delete that result"):
            post.predictive(2 * x, out=tmp_path)
    else:
        np.testing.assert_allclose(post.predictive(2 * x, out=tmp_path).mean, post.predict(2 * x))
    np.testing.assert_allclose(first.mean, post.predict(x))
