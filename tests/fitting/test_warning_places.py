"""Every doubt is told, at the user's line."""

import inspect
import threading
import warnings

import numpy as np
import pytest

import eqk
from eqk._numerics.threads import run_all
from eqk._support.errors import warn
from eqk.basis import Custom, Polynomial

x = np.linspace(0, 1, 50)


def places(call):
    """Return the file and line of each of eqk's warnings that Python's default filter shows."""
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        call()
    return [(w.filename, w.lineno) for w in shown if issubclass(w.category, eqk.EqkWarning)]


def here():
    return __file__, inspect.currentframe().f_back.f_lineno


def test_a_second_doubtful_fit_on_the_same_line_warns_too(backend):
    assert places(lambda: [eqk.fit(x, slope * x) for slope in (2, 3)]) == [here()] * 2


def test_a_sound_fit_is_quiet():
    assert places(lambda: eqk.fit(x, np.sin(40 * x))) == []


def test_filters_by_module_and_once_still_work():
    with warnings.catch_warnings(record=True) as shown:
        warnings.filterwarnings("ignore", module=__name__)
        eqk.fit(x, 2 * x)
        assert not shown
        warnings.simplefilter("once")
        eqk.fit(x, 2 * x)
        eqk.fit(x, 3 * x)
        assert len(shown) == 1


def test_a_noiseless_fit_does_not_hide_lost_digits():
    t = np.linspace(1, 2, 200)
    with pytest.warns(eqk.EqkWarning) as shown:
        eqk.fit(t, 2 * t, basis=Custom(lambda X: np.c_[X, X + 1e-12 * X**2], 2), alpha=0)
    assert {w.category for w in shown} == {eqk.EvidenceWarning, eqk.AccuracyWarning}


def test_a_wide_fit_that_is_solved_aside():
    X = np.random.default_rng(0).normal(size=(500, 410)) * np.r_[1e4, np.ones(409)]
    assert places(lambda: eqk.fit(X, X[:, 1])) == [here()]


def test_a_fit_inside_scikit_learn():
    search = pytest.importorskip("sklearn.model_selection")
    from sklearn.pipeline import make_pipeline

    from eqk.sklearn import BayesianRegressor

    model, X = make_pipeline(BayesianRegressor(basis=Polynomial(degree=1))), x[:, None]
    assert places(lambda: search.cross_val_score(model, X, 2 * x, cv=2)) == [here()] * 2


def test_a_fit_on_the_users_own_thread():
    thread, line = threading.Thread(target=lambda: eqk.fit(x, 2 * x)), here()
    assert places(lambda: (thread.start(), thread.join())) == [line]


@pytest.fixture
def doubting_task():
    """A task that warns, with no frame of the user's, as one of eqk's own does."""
    scope = {"__name__": "eqk.task", "warn": warn, "category": eqk.DataWarning}
    return eval("lambda *_: warn('A doubt.', category) or 1", scope)


def test_a_task_on_the_pool(doubting_task):
    assert places(lambda: run_all([doubting_task] * 2)) == [here()] * 2


def test_a_task_on_dasks_threads(doubting_task):
    da = pytest.importorskip("dask.array")
    from eqk._engine import Work, fold
    from eqk._sources import open_rows

    rows = open_rows(da.ones((4, 1), chunks=2))
    assert places(lambda: fold(rows, doubting_task, max, Work(1))) == [here()] * 2
