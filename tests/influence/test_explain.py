"""Explanations of predictions and of contrasts, against the dense smoother and real refits."""

import numpy as np
import pytest
from dense_model import assert_close
from numpy.testing import assert_array_equal
from refits import (
    CASES,
    QUERIES,
    TARGET,
    WEIGHTS,
    N,
    X,
    fitted,
    least_squares,
    with_ones,
)

import eqk

pytestmark = pytest.mark.usefixtures("backend")
RANKINGS = ["weight", "contribution", "deletion"]


def scores(model, queries, by):
    """Return queries × training rows."""
    if by == "deletion":
        return queries @ np.transpose([model.coef - model.without(n).coef for n in range(N)])
    return queries @ model.gain * (model.y if by == "contribution" else 1)


def assert_top(top, dense, k):
    index = np.argsort(-np.abs(dense), axis=1, kind="stable")[:, :k]
    value = np.take_along_axis(dense, index, axis=1)
    assert_array_equal(top.index, index)
    assert_close(top.value, value)
    assert_close(top.share, (value**2).sum(axis=1) / (dense**2).sum(axis=1))


@pytest.mark.parametrize("by", RANKINGS)
@pytest.mark.parametrize("name", CASES)
def test_each_ranking(name, by, backend):
    case, post, model = fitted(name, backend)
    top = eqk.explain(post, QUERIES, X, TARGET, weights=case.weights, k=6, by=by)
    assert_top(top, scores(model, case.features(QUERIES), by), 6)


def test_the_default_is_ten_rows_by_weight_and_needs_no_target(backend):
    case, post, model = fitted("ridge", backend)
    assert_top(eqk.explain(post, QUERIES[0], X), case.features(QUERIES[:1]) @ model.gain, 10)


def test_all_contributions_sum_to_the_prediction(backend):
    _, post, _ = fitted("additive", backend)
    top = eqk.explain(post, QUERIES, X, TARGET, weights=WEIGHTS, k=N, by="contribution")
    assert_close(top.value.sum(axis=1), post.predict(QUERIES))
    assert_close(top.share, np.ones(len(QUERIES)))


@pytest.mark.parametrize("by", RANKINGS)
def test_many_blocks(by):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(70_001, 12)), rng.normal(size=70_001) + 2
    weights = rng.uniform(0.5, 2, size=70_001)
    model = least_squares(with_ones(rows), y, weights)
    leverage = np.einsum("nm,mn->n", model.design, model.gain)
    scale = {"weight": 1, "contribution": y, "deletion": model.residual / (1 - leverage)}[by]
    post = eqk.fit(rows, y, weights=weights, alpha=0)
    top = eqk.explain(post, rows[:3], rows, y, weights=weights, by=by)
    assert_top(top, model.design[:3] @ model.gain * scale, 10)


def test_deleting_a_row_of_leverage_one_is_warned_of():
    rows = np.column_stack([X, np.arange(N) == 7])
    post = eqk.fit(rows, TARGET, alpha=0)
    with pytest.warns(eqk.EqkWarning, match="leverage"):
        top = eqk.explain(post, rows[:3], rows, TARGET, k=5, by="deletion")
    rest = least_squares(with_ones(X), TARGET).without(7)
    assert_top(top, scores(rest, rest.design[:3], "deletion"), 5)


def test_the_result_prints_its_share_and_makes_a_frame(backend):
    pytest.importorskip("pandas")
    top = eqk.explain(fitted("ridge", backend)[1], QUERIES, X, k=3)
    assert "share" in str(top)
    frame = top.to_frame()
    assert_array_equal(frame["index"], top.index.ravel())
    assert_array_equal(frame["value"], top.value.ravel())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "abs"}, "by"),
        ({"by": "contribution"}, "y"),
        ({"by": "deletion"}, "y"),
        ({"k": N + 1}, "k"),
        ({"k": 0}, "k"),
    ],
)
def test_bad_options_are_named(options, message, backend):
    with pytest.raises((ValueError, TypeError), match=rf"\b{message}\b"):
        eqk.explain(fitted("ridge", backend)[1], QUERIES, X, **options)


def assert_query(query, features, case, post, model):
    """Check a query wherever one is accepted. `features` holds its rows of the dense design."""
    assert_close(post.predict(query), features @ model.coef)
    predictive = post.predictive(query)
    assert_close(predictive.mean, features @ model.coef)
    assert_close(predictive.latent_std**2, np.diag(features @ model.covariance @ features.T))
    assert_array_equal(predictive.std, predictive.latent_std)
    assert_close(post.covariance(query).to_numpy(), features @ model.covariance @ features.T)
    assert_close(post.smoother(query, X, weights=case.weights).to_numpy(), features @ model.gain)
    for by in RANKINGS:
        top = eqk.explain(post, query, X, TARGET, weights=case.weights, k=4, by=by)
        assert_top(top, scores(model, features, by), 4)


@pytest.mark.parametrize("name", CASES)
def test_a_contrast_of_two_sets_of_rows(name, backend):
    case, post, model = fitted(name, backend)
    difference = case.features(QUERIES[:2]).mean(axis=0) - case.features(QUERIES[2:]).mean(axis=0)
    assert_query(post.contrast(QUERIES[:2], QUERIES[2:]), difference[None], case, post, model)


@pytest.mark.parametrize("name", ["weighted ridge", "additive", "no intercept"])
def test_a_contrast_of_one_set_is_its_mean(name, backend):
    case, post, model = fitted(name, backend)
    mean = case.features(QUERIES).mean(axis=0, keepdims=True)
    assert_query(post.contrast(QUERIES), mean, case, post, model)


@pytest.mark.parametrize("by_name", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_contrast_of_one_coefficient(name, by_name, backend):
    case, post, model = fitted(name, backend)
    last = len(post.coef) - 1
    query = post.contrast(coef=post.feature_names[last] if by_name else last)
    assert_query(query, np.eye(len(model.coef))[-1:], case, post, model)


def test_the_implied_weights_of_a_treatment_effect_balance_the_covariates():
    treated = X[:, 2] >= 2
    rows = np.column_stack([treated, X[:, :2]])
    post = eqk.fit(rows, TARGET, alpha=0)
    everyone, no_one = (np.column_stack([np.full(N, dose), X[:, :2]]) for dose in (1.0, 0.0))
    implied = post.smoother(post.contrast(everyone, no_one), rows)
    assert_close(implied.sum_by(treated)[1], [[-1, 1]])
    assert np.abs(implied @ X[:, :2]).max() < 1e-12
    assert_close(implied @ TARGET, post.coef[:1])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({}, (ValueError, TypeError), "coef"),
        ({"Xa": QUERIES, "coef": 0}, (ValueError, TypeError), "coef"),
        ({"coef": "height"}, ValueError, "height"),
        ({"coef": 3}, (ValueError, IndexError), "coef"),
        ({"Xa": QUERIES[:0], "Xb": QUERIES}, ValueError, "Xa"),
        ({"Xa": QUERIES, "Xb": QUERIES[:, :2]}, ValueError, "Xb"),
    ],
)
def test_a_bad_contrast_is_named(arguments, error, message, backend):
    post = fitted("ridge", backend)[1]
    with pytest.raises(error, match=message):
        post.predict(post.contrast(**arguments))
