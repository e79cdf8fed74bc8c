"""The files of the forms that keep a sparse block."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from saved_files import assert_refused, members_of, npy, zipped
from scipy import sparse

import eqk
from eqk.basis import Categorical, Linear

RNG = np.random.default_rng(0)
ROWS, Y = RNG.integers(8, size=(60, 3)), RNG.normal(size=60)
CROSSED = {"_forms.choose.LEAST_CROSSED": 1}
FORMS = {
    "direct": CROSSED,
    "iterated": CROSSED | {"_numerics.elimination.matrices.LARGEST_QUICK_CORE": 0},
    "sparse rows": {"_forms.choose.LEAST_ITERATED": 1, "_forms.choose.MATRICES_HELD": 999},
}


@pytest.fixture(params=FORMS)
def fitted(request, monkeypatch):
    for name, value in (FORMS[request.param] | {"_forms.crossed.problem.LEAST_APART": 1}).items():
        monkeypatch.setattr(f"eqk.{name}", value)
    X = sparse.csr_array(ROWS) if request.param == "sparse rows" else ROWS
    return eqk.fit(
        X, Y, basis=Categorical(0, alpha=0) + Categorical(1) + Linear(2), alpha=1, beta=1
    )


def test_a_model_comes_back_with_its_solver_under_any_limits(fitted, monkeypatch, path):
    eqk.save(fitted, path)
    expected = fitted.predictive(ROWS[:3]).std, fitted.summary()
    monkeypatch.undo()
    loaded = eqk.load(path)
    assert_array_equal(loaded.predictive(ROWS[:3]).std, expected[0])
    assert loaded.summary() == expected[1]


def test_damaged_arrays_are_refused(fitted, path):
    eqk.save(fitted, path)
    members = members_of(path.read_bytes())
    names = [name for name in members if name.startswith(("covariance_", "sums_"))]
    assert len(names) > 10
    for name in names:
        array = np.load(io.BytesIO(members[name]))
        wrong = [array[None], array[1:], array.astype(np.float32)]
        if array.dtype == float:
            wrong += [array * np.nan]
        elif name.endswith(("starts.npy", "columns.npy")):
            wrong += [array + 99, -1 - array]
        for bad in wrong:
            assert_refused(zipped({**members, name: npy(bad)}), path)
