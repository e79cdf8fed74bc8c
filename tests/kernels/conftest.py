"""Every way in which the kernels can run on this processor."""

import pytest

import eqk
from eqk import _core
from eqk._numerics import twins


@pytest.fixture(params=["numpy", *_core.instruction_sets()])
def kernels(request):
    """A module of kernels, which is also the one in force."""
    if request.param == "numpy":
        with eqk.config(backend="numpy"):
            yield twins
        return
    before = _core.instruction_set()
    _core.use_instruction_set(request.param)
    try:
        with eqk.config(backend="compiled"):
            yield _core
    finally:
        _core.use_instruction_set(before)
