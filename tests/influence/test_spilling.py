"""More groups than memory holds: the source is not read again for each batch of them."""

import errno
import io
import tempfile

import numpy as np
import pytest
from dense_model import assert_close

import eqk
from eqk._influence import census, pile
from eqk.basis import Categorical, Linear

pytestmark = pytest.mark.usefixtures("backend")

_rng = np.random.default_rng(0)
X = np.column_stack([_rng.normal(size=(900, 2)), _rng.integers(6, size=900)])
Y, GROUPS = _rng.normal(size=900), np.minimum(_rng.integers(200, size=900), 150)
X[::50, 0] = np.nan
WEIGHTS = _rng.uniform(0.5, 2, 900) * (GROUPS != 7)

CALLS = {
    "jackknife": lambda *data: eqk.robust_covariance(*data, groups=GROUPS, weights=WEIGHTS),
    "sandwich": lambda *data: eqk.robust_covariance(
        *data, groups=GROUPS, weights=WEIGHTS, kind="sandwich"
    ),
    "leave_group_out": lambda *data: eqk.leave_group_out(*data, GROUPS, weights=WEIGHTS).coef,
}


class Stream:
    def __init__(self, y=Y):
        self.passes, self.y = 0, y

    def __call__(self):
        for start in range(0, 900, 100):
            yield X[start : start + 100], self.y[start : start + 100]
        self.passes += 1


def fit(basis=None):
    return eqk.fit(X, Y, basis=basis, weights=WEIGHTS, alpha=1, beta=1, missing="drop")


def shrink_memory(monkeypatch):
    monkeypatch.setattr(census, "BATCH_BYTES", 1000)
    monkeypatch.setattr(pile, "BATCH_BYTES", 1000)
    monkeypatch.setattr(pile, "_SLACK_BYTES", 500)
    monkeypatch.setattr(pile, "_BUFFER_BYTES", 8000)


@pytest.mark.parametrize("basis", [None, Linear([0, 1]) + Categorical(2)], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", CALLS)
def test_batches_change_neither_the_answer_nor_the_passes(name, basis, monkeypatch):
    post, call, whole, stream = fit(basis), CALLS[name], Stream(), Stream()
    expected = call(post, whole, None)
    shrink_memory(monkeypatch)
    assert_close(call(post, X, Y), expected)
    assert_close(call(post, stream, None), expected)
    assert stream.passes == whole.passes


@pytest.mark.parametrize("name", CALLS)
def test_dask_is_not_read_for_each_batch(name, monkeypatch):
    da = pytest.importorskip("dask.array")
    post, reads = fit(), []
    expected = CALLS[name](post, X, Y)
    shrink_memory(monkeypatch)
    rows = da.from_array(X, chunks=(300, 3))
    rows = rows.map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    assert_close(CALLS[name](post, rows, Y), expected)
    assert len(reads) <= 3 * 4  # three partitions; the passes, and a look at the columns


class FullDisk(io.BytesIO):
    def write(self, data):
        if self.tell() > 3000:
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(data)


@pytest.mark.parametrize("name", CALLS)
def test_a_full_disk_is_named_and_the_file_goes(name, monkeypatch):
    post, file = fit(), FullDisk()
    shrink_memory(monkeypatch)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: file)
    with pytest.raises(OSError, match=r"No space left.*TMPDIR"):
        CALLS[name](post, Stream(), None)
    assert file.closed


def test_other_rows_are_refused_and_the_file_goes(monkeypatch):
    post, file = fit(), io.BytesIO()
    shrink_memory(monkeypatch)
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: file)
    with pytest.raises(ValueError, match="fit"):
        CALLS["jackknife"](post, Stream(Y + 1), None)
    assert file.closed
