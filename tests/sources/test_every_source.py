"""Every call that takes rows gives the in-memory answer from every kind of source."""

from contextlib import nullcontext
from functools import cache, partial

import pytest
from source_calls import CALLS, TRAINING_CALLS
from source_kinds import IN_MEMORY, KINDS, TUPLES, assert_same, rows_of

# Every source ends in the blocks of one of these, so the NumPy back end takes no others.
BLOCK_FORMS = ("memmap", "csr", "npy in Fortran order", "polars", "triples", "dask array")


def cases():
    for kind in KINDS:
        # Tuple batches carry a target, so only calls that take training rows have a use for them.
        for call in TRAINING_CALLS if kind in TUPLES else CALLS:
            for backend in ("compiled", "numpy") if kind in BLOCK_FORMS else ("compiled",):
                yield kind, call, backend


@cache
def in_memory(call):
    return CALLS[call](IN_MEMORY, IN_MEMORY.fit())


@pytest.fixture(scope="module")
def fitted(request, tmp_path_factory):
    """Rows of one kind and their posterior. Dask's own threads would only add latency."""
    kind = request.param
    serial = "dask" in kind and pytest.importorskip("dask").config.set(scheduler="synchronous")
    with serial or nullcontext():
        rows = rows_of(kind, partial(tmp_path_factory.mktemp, "rows"))
        yield rows, rows.fit()


@pytest.mark.parametrize(
    ("fitted", "call", "backend"), list(cases()), indirect=["fitted", "backend"]
)
def test_the_in_memory_answer(fitted, call, backend):
    assert_same(CALLS[call](*fitted), in_memory(call))
