"""The two back ends offer the same kernels."""

import inspect

import pytest

from eqk import _core
from eqk._numerics import twins

SWITCHES = {"instruction_set", "instruction_sets", "use_instruction_set"}


def test_every_compiled_kernel_has_a_twin():
    functions = {name for name, _ in inspect.getmembers(_core, inspect.isroutine)}
    assert {name for name in functions if name[0] != "_"} - SWITCHES == set(twins.__all__)


@pytest.mark.parametrize("name", twins.__all__)
def test_twins_have_one_signature(name):
    compiled, twin = (
        [(p.name, p.kind, p.default) for p in inspect.signature(kernel).parameters.values()]
        for kernel in (getattr(_core, name), getattr(twins, name))
    )
    assert compiled == twin


def test_the_fixture_switches_the_instruction_set(kernels, request):
    in_use = _core.instruction_set() if kernels is _core else "numpy"
    assert in_use == request.node.callspec.params["kernels"]
    assert _core.instruction_sets()[-1] == "portable"
