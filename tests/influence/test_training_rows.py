"""Calls that take the training rows again check them, and honour the rows that were dropped."""

import numpy as np
import pytest
from dense_model import assert_close
from numpy.testing import assert_array_equal
from refits import GROUPS, QUERIES, TARGET, WEIGHTS, N, X, fitted

import eqk

pytestmark = pytest.mark.usefixtures("backend")


def by_training_row(top):
    dense = np.zeros((len(QUERIES), N))
    np.put_along_axis(dense, top.index, top.value, axis=1)
    return dense.T


def explained(by):
    return lambda post, X, y, weights, groups: by_training_row(
        eqk.explain(post, QUERIES, X, y, weights=weights, by=by)
    )


def smoothed(use):
    return lambda post, X, y, weights, groups: use(post.smoother(QUERIES, X, y, weights=weights))


PER_ROW = {
    "diagnose": lambda post, X, y, weights, groups: (
        eqk.diagnose(post, X, y, weights=weights).studentized
    ),
    "leave_group_out": lambda post, X, y, weights, groups: (
        eqk.leave_group_out(post, X, y, groups, weights=weights).prediction
    ),
    "entries": smoothed(lambda K: K.T.to_numpy()),
    "rows": smoothed(lambda K: np.vstack([block for _, block in K.rows()]).T),
    "left product": smoothed(lambda K: np.ones(len(QUERIES)) @ K),
    "top_k": smoothed(lambda K: by_training_row(K.top_k(5))),
    **{f"explain by {by}": explained(by) for by in ("weight", "contribution", "deletion")},
}
TOTALS = {
    "row_sums": smoothed(lambda K: K.row_sums()),
    "jackknife": lambda post, X, y, weights, groups: eqk.robust_covariance(
        post, X, y, weights=weights
    ),
    "sandwich": lambda post, X, y, weights, groups: eqk.robust_covariance(
        post, X, y, weights=weights, groups=groups, kind="sandwich"
    ),
}
CALLS = PER_ROW | TOTALS
TRAINING = {"X": X, "y": TARGET, "weights": WEIGHTS, "groups": GROUPS}


def taken(rows):
    return {name: values[rows] for name, values in TRAINING.items()}


def changed(values, where, value):
    values = values.copy()
    values[where] = value
    return values


OTHER_ROWS = {
    "one row fewer": taken(slice(1, None)),
    "one row more": taken(np.arange(N + 1) % N),
    "one value changed": {"X": changed(X, (9, 0), X[9, 0] + 0.01)},
    "one level changed": {"X": changed(X, (9, 2), 3)},
    "columns swapped": {"X": X[:, [1, 0, 2]]},
    "no weights": {"weights": None},
    "weights doubled": {"weights": 2 * WEIGHTS},
    "weights shuffled": {"weights": WEIGHTS[::-1]},
    "targets shuffled": {"y": TARGET[::-1]},
    "targets shifted": {"y": TARGET + 0.01},
}


@pytest.mark.parametrize("model", ["weighted ridge", "additive"])
@pytest.mark.parametrize("change", OTHER_ROWS)
@pytest.mark.parametrize("call", CALLS)
def test_other_rows_are_refused(call, change, model, backend):
    with pytest.raises(ValueError, match="fit"):
        CALLS[call](fitted(model, backend)[1], **(TRAINING | OTHER_ROWS[change]))


def test_one_changed_row_is_noticed_among_many_with_a_large_offset():
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(200_000, 2)) + 1.7e9, rng.normal(size=200_000)
    post = eqk.fit(rows, y, alpha=0)
    assert_close(eqk.diagnose(post, rows[::-1], y[::-1]).leverage.sum(), 3)
    with pytest.raises(ValueError, match="fit"):
        eqk.diagnose(post, changed(rows, 7, rows[8]), y)


@pytest.mark.parametrize("model", ["weighted ridge", "additive"])
@pytest.mark.parametrize("call", CALLS)
def test_another_order_of_the_same_rows_is_fine(call, model, backend):
    post, order = fitted(model, backend)[1], np.random.default_rng(0).permutation(N)
    expected = CALLS[call](post, **TRAINING)
    assert_close(
        CALLS[call](post, **taken(order)), expected[order] if call in PER_ROW else expected
    )


DROPPED = [0, 20, 21, N - 1]
KEPT = np.delete(np.arange(N), DROPPED)
HOLES = {
    "target": {"y": changed(TARGET, DROPPED, np.nan)},
    "feature": {"X": changed(X, (DROPPED, 1), np.nan)},
    "weight": {"weights": changed(WEIGHTS, DROPPED, np.nan)},
}


def fit_dropping(rows):
    return eqk.fit(rows["X"], rows["y"], weights=rows["weights"], alpha=0.5, missing="drop")


@pytest.mark.parametrize("hole", HOLES)
@pytest.mark.parametrize("call", CALLS)
def test_a_dropped_row_keeps_its_number_and_counts_for_nothing(call, hole):
    rows = TRAINING | HOLES[hole]
    found = CALLS[call](fit_dropping(rows), **rows)
    if call in PER_ROW:
        assert_array_equal(found[DROPPED], np.nan if call in ("diagnose", "leave_group_out") else 0)
        found = found[KEPT]
    expected = CALLS[call](fit_dropping(taken(KEPT)), **taken(KEPT))
    assert_close(found, expected[: len(found)])


@pytest.mark.parametrize("hole", HOLES)
def test_the_smoother_still_sums_to_one_and_reproduces_the_predictions(hole):
    rows = TRAINING | HOLES[hole]
    post = fit_dropping(rows)
    K = post.smoother(QUERIES, rows["X"], rows["y"], weights=rows["weights"])
    y = changed(TARGET, DROPPED, np.nan)
    assert_close(K.row_sums(), np.ones(len(QUERIES)))
    assert_close(K @ y, post.predict(QUERIES))
    assert_close(K.sum_by(GROUPS, values=y)[1].sum(axis=1), post.predict(QUERIES))


@pytest.mark.parametrize("by", ["abs", "max", "min"])
@pytest.mark.parametrize("hole", HOLES)
def test_a_dropped_row_is_never_ranked(hole, by):
    rows = TRAINING | HOLES[hole]
    K = fit_dropping(rows).smoother(QUERIES, rows["X"], rows["y"], weights=rows["weights"])
    assert_array_equal(np.sort(K.top_k(len(KEPT), by=by).index), np.tile(KEPT, (len(QUERIES), 1)))
    with pytest.raises(ValueError, match=r"\bk\b"):
        K.top_k(len(KEPT) + 1, by=by)


@pytest.mark.parametrize("call", ["row_sums", "explain by weight"])
def test_y_is_required_when_rows_were_dropped_for_it(call):
    post = fit_dropping(TRAINING | HOLES["target"])
    with pytest.raises(ValueError, match=r"\by\b"):
        CALLS[call](post, **(TRAINING | {"y": None}))
