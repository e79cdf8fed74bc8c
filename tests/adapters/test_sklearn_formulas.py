"""The estimators with a formula's right side, and with missing values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

pytest.importorskip("sklearn")

from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import eqk
from eqk.basis import Linear
from eqk.sklearn import BayesianClassifier, BayesianRegressor

RNG, N = np.random.default_rng(0), 200
TABLE = {"age": RNG.uniform(0, 6, N), "g": RNG.choice(list("abcd"), N), "y": RNG.normal(size=N)}
TARGET = np.sin(TABLE["age"]) + (TABLE["g"] == "b") + TABLE["y"] / 2 + RNG.normal(size=N) / 3
TERMS = "s(age) + re(g) + y"  # a column has the name that the target would get


@pytest.mark.filterwarnings("ignore::eqk.EqkWarning")
@parametrize_with_checks(
    [
        BayesianRegressor(formula=".", beta=2.0, missing="drop"),
        BayesianClassifier(alpha=1.0, missing="drop"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(params=["pandas", "polars", "pyarrow", "array"])
def as_rows(request):
    """Return a function from columns to rows, and the terms for those."""
    if request.param == "array":
        return lambda t: np.array(list(t.values()), dtype=object).T, "s(x0) + re(x1) + x2"
    library = pytest.importorskip(request.param)
    return getattr(library, "DataFrame", None) or library.table, TERMS


def test_a_formula_gives_the_fit_of_eqk(as_rows):
    make, terms = as_rows
    table = TABLE | {"age": np.where(np.arange(N) % 9, TABLE["age"], np.nan)}
    rows, is_whole = make(table), ~np.isnan(table["age"])
    model = BayesianRegressor(formula=terms, missing="drop").fit(rows, TARGET)
    post = eqk.fit(table | {"t": TARGET}, f"t ~ {TERMS}", missing="drop")
    assert_allclose(model.predict(rows), post.predict(table))
    assert_allclose(model.score(rows, TARGET), post.r2)

    labels = np.where(TARGET > 0, "up", "down")
    model = BayesianClassifier(formula=terms, missing="drop").fit(rows, labels)
    post = eqk.fit(table | {"t": TARGET > 0}, f"t ~ {TERMS}", family="binomial", missing="drop")
    assert_allclose(model.predict_proba(rows)[:, 1], post.predictive(table).mean)
    classes = model.predict(rows)
    assert np.isnan(classes[~is_whole].astype(float)).all()
    assert model.score(rows, labels) == np.mean((classes == labels)[is_whole])
    with pytest.raises(ValueError, match="NaN"):
        BayesianRegressor(formula=terms).fit(rows, TARGET)


def test_a_grid_search_over_formulas():
    frame = pytest.importorskip("pandas").DataFrame(TABLE)
    frame.loc[::9, "age"] = np.nan
    search = GridSearchCV(BayesianRegressor(missing="drop"), {"formula": [".", TERMS]}, cv=3)
    assert search.fit(frame, TARGET).best_params_ == {"formula": TERMS}


def test_batches_of_several_targets_keep_the_formula():
    X, Y = np.column_stack([TABLE["age"], TABLE["y"]]), np.column_stack([TARGET, TARGET**2])
    model = BayesianRegressor(formula="x0 + offset(x1) - 1")
    model.partial_fit(X[:50], Y[:50]).partial_fit(X[50:], Y[50:])
    assert_allclose(model.coef_.T, np.linalg.lstsq(X[:, :1], Y - X[:, 1:], rcond=None)[0])
    with pytest.raises(ValueError, match="formula has changed"):
        model.set_params(formula="x0").partial_fit(X, Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "t ~ x0"}, "only the right side"),
        ({"formula": "x0", "basis": Linear()}, "not both"),
        ({"formula": "x0 + y"}, "'y'"),
        ({"missing": "skip"}, "missing"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        BayesianRegressor(**options).fit(TABLE["age"][:, None], TARGET)
