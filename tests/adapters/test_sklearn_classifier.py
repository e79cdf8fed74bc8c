"""BayesianClassifier against scikit-learn's own checks and estimators."""

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

pytest.importorskip("sklearn")

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import eqk
from eqk.basis import Categorical, Linear, RandomFourier
from eqk.sklearn import BayesianClassifier


@pytest.mark.filterwarnings("ignore:The features separate the targets")
@parametrize_with_checks([BayesianClassifier(), BayesianClassifier(alpha=1.0, fit_intercept=False)])
def test_estimator_checks(estimator, check):
    check(estimator)


def rows(n_classes, n=150):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    scores = X @ rng.normal(size=(3, n_classes)) + rng.gumbel(size=(n, n_classes))
    return X, scores.argmax(axis=1), rng.uniform(0.5, 2, n)


def logistic(**options):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)


def integrated(X, y, Xq, alpha):
    """The chance of y at Xq under Laplace's posterior, by quadrature."""
    mode = logistic(C=1 / alpha).fit(X, y)
    Z, Zq = (np.column_stack([np.ones(len(own)), own]) for own in (X, Xq))
    S = np.linalg.inv((Z.T * mode.predict_proba(X).prod(axis=1)) @ Z + np.diag([0, *[alpha] * 3]))
    std, (nodes, weights) = np.sqrt(np.einsum("ni,ij,nj->n", Zq, S, Zq)), hermegauss(120)
    return weights @ expit(mode.decision_function(Xq) + nodes[:, None] * std) / weights.sum()


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_given_alpha_is_logistic_regression(fit_intercept):
    X, y, weights = rows(2)
    ours = BayesianClassifier(alpha=4.0, fit_intercept=fit_intercept).fit(X, y, weights)
    theirs = logistic(C=0.25, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7, strict=True)
    assert_allclose(ours.posterior_.predict(X), theirs.predict_proba(X)[:, 1], atol=1e-7)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_probabilities_integrate_the_coefficients_out():
    X, y, _ = rows(2)
    model, expected = BayesianClassifier(alpha=2.0).fit(X, y), integrated(X, y, 3 * X, 2.0)
    assert_allclose(model.predict_proba(3 * X).T, [1 - expected, expected], rtol=1e-5)
    assert_allclose(model.decision_function(3 * X), logit(expected), atol=1e-5)


def test_either_class_keeps_the_digits_of_a_small_probability():
    X, y, _ = rows(2, n=5000)
    one, other = (BayesianClassifier(alpha=1).fit(X, t).predict_proba(30 * X) for t in (y, 1 - y))
    assert 0 < one.min(axis=0).max() < 1e-20
    assert_allclose(one, other[:, ::-1], rtol=1e-4)


def test_each_class_goes_against_the_rest():
    X, codes, _ = rows(3)
    y = np.array(["pear", "apple", "fig"])[codes]
    ours = BayesianClassifier(alpha=2.0).fit(X, y)
    theirs = OneVsRestClassifier(logistic(C=0.5)).fit(X, y).estimators_
    assert list(ours.classes_) == ["apple", "fig", "pear"]
    assert_allclose(ours.coef_, np.vstack([own.coef_ for own in theirs]), atol=1e-7)
    chances = np.column_stack([integrated(X, y == label, X, 2.0) for label in ours.classes_])
    assert_allclose(ours.predict_proba(X), chances / chances.sum(axis=1, keepdims=True), rtol=1e-6)
    assert_array_equal(ours.predict(X), ours.classes_[chances.argmax(axis=1)])
    assert eqk.diagnose(ours.posterior_[1], X, y == "fig").leverage.sum() < 4


@pytest.mark.parametrize("labels", [(False, True), (-1, 1), (2.0, 7.0), ("no", "yes")])
def test_any_two_labels(labels):
    X, codes, _ = rows(2)
    plain = BayesianClassifier().fit(X, codes)
    model = BayesianClassifier().fit(X, [labels[code] for code in codes])
    assert_array_equal(model.predict(X), np.array(labels)[plain.predict(X)], strict=True)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_table_keeps_its_names_and_text_columns(library):
    X, y, _ = rows(2)
    library, is_south = pytest.importorskip(library), X[:, 1] > 0
    table = library.DataFrame({"x": X[:, 0], "shop": np.where(is_south, "south", "north")})
    model = BayesianClassifier(basis=Linear("x") + Categorical("shop"), alpha=0)
    model.fit(table, library.Series(np.where(y, "yes", "no")))
    theirs = logistic(C=1e12).fit(np.column_stack([X[:, 0], is_south]), y)
    assert list(model.feature_names_in_) == ["x", "shop"]
    assert_allclose(model.coef_[:, [0, 2]], theirs.coef_, atol=1e-6)


def test_a_search_over_a_terms_option():
    X = np.random.default_rng(0).uniform(-3, 3, (200, 1))
    model = BayesianClassifier(basis=RandomFourier(size=16), alpha=0.1)
    search = GridSearchCV(model, {"basis__lengthscale": [30.0, 0.7]}, cv=2, scoring="neg_log_loss")
    assert search.fit(X, np.sin(2 * X[:, 0]) > 0).best_params_ == {"basis__lengthscale": 0.7}


def test_a_class_without_weight_is_refused():
    X, y, _ = rows(3)
    with pytest.raises(ValueError, match="zero for every row of the class 1"):
        BayesianClassifier().fit(X, y, sample_weight=y != 1)


def test_an_undetermined_row_gets_no_class():
    X, y, _ = rows(2)
    with pytest.warns(eqk.RankWarning):
        model = BayesianClassifier(alpha=0).fit(X[:, [0, 1, 1]], y)
    with pytest.warns(eqk.RankWarning), pytest.raises(ValueError, match="class of row 0 of X"):
        model.predict(X)
