"""leave_group_out and robust_covariance against real refits and statsmodels."""

import datetime
import tracemalloc

import numpy as np
import pytest
from dense_model import assert_close
from numpy.testing import assert_allclose, assert_array_equal
from refits import (
    CASES,
    GROUPS,
    TARGET,
    WEIGHTS,
    N,
    X,
    fitted,
    least_squares,
    with_ones,
)

import eqk
from eqk.basis import Categorical, Linear

pytestmark = pytest.mark.usefixtures("backend")


def refit_groups(model, groups):
    """Return each group's coefficients and each row's prediction, both without the group."""
    labels, codes = np.unique(groups, return_inverse=True)
    coef = np.array([model.without(codes == code).coef for code in range(len(labels))])
    return coef, (model.design * coef[codes]).sum(axis=1)


def spread(coef, centre):
    return (coef - centre).T @ (coef - centre)


def batches(rows, y):
    return lambda: zip(np.array_split(rows, 9), np.array_split(y, 9), strict=True)


def of_random_effects(case, model):
    """Return S·A·S over the levels, which come last and are not nested in any groups here."""
    own = slice(-4, None) if "categorical" in case.terms else slice(0)
    gains = model.covariance[case.coefs, own]
    return gains @ model.prior[own, own] @ gains.T


@pytest.mark.parametrize("groups", [GROUPS, None], ids=["groups", "rows"])
@pytest.mark.parametrize("name", CASES)
def test_against_refits(name, groups, backend):
    case, post, model = fitted(name, backend)
    labels = np.arange(N) if groups is None else groups
    coef, prediction = refit_groups(model, labels)
    found = eqk.leave_group_out(post, X, TARGET, labels, weights=case.weights)
    assert_array_equal(found.labels, np.unique(labels))
    assert_close(found.coef, coef[:, case.coefs])
    assert_close(found.prediction, prediction)
    jackknife = eqk.robust_covariance(post, X, TARGET, groups=groups, weights=case.weights)
    expected = spread(coef, model.coef)[case.coefs, case.coefs]
    assert_close(jackknife, expected + of_random_effects(case, model))


LABELS = {
    "negative": lambda: -GROUPS,
    "past 2**53": lambda: 2**60 + GROUPS,
    "unsigned": lambda: GROUPS.astype(np.uint64) + np.uint64(2**63),
    "float": lambda: np.sin(GROUPS),
    "bool": lambda: GROUPS > 4,
    "text": lambda: np.array(["é", "b", "0", "Zoo", "ab", "a", "10"])[GROUPS],
    "bytes": lambda: GROUPS.astype("S1"),
    "objects": lambda: GROUPS.astype(str).astype(object),
    "list": lambda: [f"site {7 - group}" for group in GROUPS],
    "datetime64": lambda: np.datetime64("2020-01-31") - GROUPS,
    "dates": lambda: [datetime.date(2020, 9 - group, 1) for group in GROUPS],
    "pandas": lambda: pytest.importorskip("pandas").Series(GROUPS.astype(str), dtype="category"),
    "polars": lambda: pytest.importorskip("polars").Series(GROUPS.astype(str)),
    "arrow": lambda: pytest.importorskip("pyarrow").array(GROUPS.astype(str)),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type(kind, backend):
    _, post, model = fitted("ridge", backend)
    groups = LABELS[kind]()
    coef, prediction = refit_groups(model, np.asarray(groups))
    found = eqk.leave_group_out(post, X, TARGET, groups)
    assert list(found.labels) == list(np.unique(np.asarray(groups)))
    assert_close(found.coef, coef[:, 1:])
    assert_close(found.prediction, prediction)
    jackknife = eqk.robust_covariance(post, X, TARGET, groups=groups)
    assert_close(jackknife, spread(coef, model.coef)[1:, 1:])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("n_groups", [3, 100_000])
def test_three_huge_groups_or_very_many_small_ones(n_groups, streamed):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(200_000, 2)), rng.normal(size=200_000)
    groups = rng.permutation(200_000) % n_groups
    design = with_ones(rows)
    members = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[members], np.arange(n_groups))
    grams = np.add.reduceat((design[:, :, None] * design[:, None, :])[members], starts)
    crosses = np.add.reduceat((design * y[:, None])[members], starts)
    coef = np.linalg.solve(design.T @ design - grams, (design.T @ y - crosses)[..., None])[..., 0]

    post = eqk.fit(rows, y, alpha=0)
    source = (batches(rows, y), None) if streamed else (rows, y)
    found = eqk.leave_group_out(post, *source, groups)
    assert_allclose(found.coef, coef[:, 1:], atol=1e-13)
    assert_allclose(found.prediction, (design * coef[groups]).sum(axis=1), atol=1e-12)
    jackknife = eqk.robust_covariance(post, *source, groups=groups)
    assert_allclose(jackknife, spread(coef[:, 1:], post.coef), rtol=1e-6)


@pytest.mark.slow
def test_a_stream_of_many_groups_stays_within_256_megabytes():
    """One matrix of moments for each group would take 1.4 GB."""
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(1_000_000, 40)), rng.normal(size=1_000_000)
    groups = rng.permutation(1_000_000) % 100_000
    post = eqk.fit(rows, y, alpha=0)
    tracemalloc.start()
    try:
        found = eqk.leave_group_out(post, batches(rows, y), None, groups)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak - kept < 256 * 2**20
    model = least_squares(with_ones(rows), y)
    for group in (0, 54_321, 99_999):
        assert_allclose(found.coef[group], model.without(groups == group).coef[1:], atol=1e-13)


@pytest.mark.parametrize("name", ["least squares", "weighted least squares"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"kind": "jackknife"}, {"cov_type": "HC3"}),
        ({"kind": "sandwich"}, {"cov_type": "HC1"}),
        (
            {"kind": "sandwich", "groups": GROUPS},
            {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}},
        ),
    ],
    ids=["HC3", "HC1", "CR1"],
)
def test_against_statsmodels(name, ours, theirs, backend):
    sm = pytest.importorskip("statsmodels.api")
    case, post, model = fitted(name, backend)
    peer = sm.WLS(TARGET, model.design, weights=model.weights).fit(**theirs)
    covariance = eqk.robust_covariance(post, X, TARGET, weights=case.weights, **ours)
    assert_close(covariance, peer.cov_params()[1:, 1:])


@pytest.mark.parametrize("name", CASES)
def test_the_sandwich_of_any_model_is_the_spread_of_its_scores(name, backend):
    case, post, model = fitted(name, backend)
    scores = (model.gain * model.residual)[case.coefs] @ np.eye(7)[GROUPS]
    factor = 7 / 6 * (N - 1) / (N - np.trace(model.gain @ model.design))
    options = {"groups": GROUPS, "weights": case.weights, "kind": "sandwich"}
    expected = factor * scores @ scores.T + of_random_effects(case, model)
    assert_close(eqk.robust_covariance(post, X, TARGET, **options), expected)


@pytest.mark.parametrize("kind", ["jackknife", "sandwich"])
@pytest.mark.parametrize("clustered", [False, True])
def test_rows_and_groups_of_weight_zero_do_not_count(kind, clustered):
    kept = (GROUPS != 3) & (np.arange(N) != 5)

    def covariance(rows, weights):
        post = eqk.fit(X[rows], TARGET[rows], weights=weights, alpha=0)
        groups = GROUPS[rows] if clustered else None
        options = {"groups": groups, "weights": weights, "kind": kind}
        return eqk.robust_covariance(post, X[rows], TARGET[rows], **options)

    assert_close(covariance(slice(None), WEIGHTS * kept), covariance(kept, WEIGHTS[kept]))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_state_effects_with_errors_clustered_by_state(weights):
    """Without a state its own effect is undetermined; without the first, all of them are."""
    states, effects = X[:, 2], np.eye(4)[X[:, 2].astype(int)]
    post = eqk.fit(X, TARGET, basis=Linear([0, 1]) + Categorical(2), weights=weights, alpha=0)
    refits = []
    for state in range(4):
        design = np.column_stack([X[:, :2], np.delete(effects, state, axis=1)])
        refits.append(least_squares(design, TARGET, weights).without(states == state).coef)
    refits = np.array(refits)

    with pytest.warns(eqk.EqkWarning, match="undetermined"):
        found = eqk.leave_group_out(post, X, TARGET, states, weights=weights)
    assert_close(found.coef[:, :2], refits[:, :2])
    assert np.isnan(found.coef[0, 3:]).all()
    for state in (1, 2, 3):
        expected = np.insert(refits[state, 2:] - refits[state, 2], state, np.nan)
        assert_close(found.coef[state, 2:], expected)
    assert np.isnan(found.prediction).all()

    with pytest.warns(eqk.EqkWarning, match="undetermined"):
        covariance = eqk.robust_covariance(post, X, TARGET, groups=states, weights=weights)
    assert_close(covariance[:2, :2], spread(refits[:, :2], post.coef[:2]))
    assert np.isnan(covariance.diagonal()[3:]).all()


def test_only_the_rows_that_need_an_undetermined_coefficient_lose_their_prediction():
    rare = np.isin(np.arange(N), np.flatnonzero(GROUPS == 4)[:2])
    rows = np.column_stack([X, rare])
    with pytest.warns(eqk.EqkWarning, match="undetermined"):
        found = eqk.leave_group_out(eqk.fit(rows, TARGET, alpha=0), rows, TARGET, GROUPS)
    assert_array_equal(np.isnan(found.prediction), rare)
    assert_array_equal(np.argwhere(np.isnan(found.coef)), [[4, 3]])
    assert_close(
        found.coef[4, :3], least_squares(with_ones(X), TARGET).without(GROUPS == 4).coef[1:]
    )


def test_a_row_of_leverage_one_spoils_only_its_own_coefficient():
    rows = np.column_stack([X, np.arange(N) == 7])
    post = eqk.fit(rows, TARGET, alpha=0)
    with pytest.warns(eqk.EqkWarning, match="undetermined"):
        covariance = eqk.robust_covariance(post, rows, TARGET)
    rest = least_squares(with_ones(X), TARGET).without(7)
    assert_close(covariance[:3, :3], spread(refit_groups(rest, np.arange(N))[0], rest.coef)[1:, 1:])
    assert np.isnan(covariance[3, 3])


def test_the_summary_shows_robust_errors(backend):
    post = fitted("least squares", backend)[1]
    covariance = eqk.robust_covariance(post, X, TARGET, groups=GROUPS)
    line = next(
        text for text in post.summary(covariance=covariance).splitlines() if text.startswith("x0")
    )
    coef, error = map(float, line.split()[1:3])
    assert (coef, error) == pytest.approx((post.coef[0], np.sqrt(covariance[0, 0])), rel=1e-2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "HC0"}, "kind"),
        ({"groups": GROUPS[1:]}, "groups"),
        ({"groups": np.where(np.arange(N) == 9, np.nan, GROUPS)}, "groups.*row 9"),
        ({"groups": np.zeros(N), "kind": "sandwich"}, "group"),
        ({"y": None}, r"\by\b"),
    ],
)
def test_bad_options_are_named(options, message, backend):
    with pytest.raises((ValueError, TypeError), match=message):
        eqk.robust_covariance(fitted("ridge", backend)[1], X, **({"y": TARGET} | options))
