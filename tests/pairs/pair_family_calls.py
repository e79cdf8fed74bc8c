"""The calls that are drawn under a family: those that serve as they are, and its own."""

import numpy as np
import pair_errors  # noqa: F401  (adds its calls, and those of pair_row_calls)
import pair_queries as queries
from pair_calls import CALLS, assert_draws, new_weights, stds
from pair_queries import ROWS, SINGLE, drawn_query, of_table, plain_rows
from pair_row_calls import moves, refusal_of_offset
from scipy import stats

import eqk

SHARED = [
    *("predict", "keep", "export", "kernel", "covariance", "smoother", "smoother_transposed"),
    *("explain", "leave_group_out", "balance", "infer", "wald", "robust_covariance"),
]
FAMILY_CALLS = {name: CALLS[name] for name in SHARED}
FAMILY_CALLS["infer again"] = CALLS["infer"]  # since it has so many kinds

SCORES = np.linspace(-9, 9, 1441)  # of η, for its integrals
MASSES = stats.norm.pdf(SCORES) / stats.norm.pdf(SCORES).sum()


def call(function):
    FAMILY_CALLS[function.__name__] = function
    return function


def like_separated_rows(case, name):
    """New rows in the cells of those that are separated, if there are any."""
    table, rows = queries.new_table(case, name), np.flatnonzero(case.mode.is_separated)[:3]
    for column in ("g", "h", "ever"):
        table[column][: len(rows)] = np.nan_to_num(case.table[column][rows])
    return of_table(case, name, table)


NEW_ROWS = ROWS | {"like separated rows": like_separated_rows}


@call
def predict_on_both_scales(case):
    query = drawn_query(case, NEW_ROWS | queries.COMPLETE)
    found = case.post.predict(query.Xq, offset=query.given, scale="link")
    case.assert_close(found, case.link(query), 1)
    found = case.post.predict(query.Xq, offset=query.given)
    case.assert_close(found, case.prediction(query)[:, 0], 1)


@call
def predict_the_training_rows(case):
    """Those that are separated get their limits, also from an exported model."""
    X, _, sides = case.training(case.is_given)
    expected = np.where(case.mode.is_separated, case.table["y"], case.mean_at(case.mode.eta))
    eqk.export(case.post, path := case.new_folder() / "model.eqk")
    for model in (case.post, eqk.load(path, functions=case.functions)):
        found = np.asarray(model.predict(X, offset=sides["offset"]))
        case.assert_close(found, expected[case.is_given], 1)
        assert (found == expected[case.is_given])[case.mode.is_separated[case.is_given]].all()


@call
def predictive_without_noise(case):
    kinds = {name: kind for name, kind in SINGLE.items() if name != "one row"}
    CALLS["predictive"](case, kinds)


def assert_new_target(case, found, i, weight):
    """Assert a row's moments and the ends of its interval, by a sum over η."""
    link, std = (np.asarray(own)[i] for own in (found.link, found.latent_std))
    law, arguments, divisor = case.mode.law.target(link + std * SCORES, weight, case.betas[0])
    means, variances = law.stats(*arguments)
    mean = MASSES @ means
    case.assert_close(np.asarray(found.mean)[i], mean / divisor)
    spread = np.sqrt(MASSES @ (variances + (means - mean) ** 2))
    case.assert_close(np.asarray(found.std)[i], spread / divisor)
    for p, ends in zip((0.1, 0.9), found.interval(0.8), strict=True):
        end = ends[i] * divisor
        below, at = (end, end) if case.law.name == "gamma" else (round(end) - 1, round(end))
        assert MASSES @ law.cdf(below, *arguments) - 1e-6 < p
        assert MASSES @ law.cdf(at, *arguments) + 1e-6 > p


@call
def predictive(case):
    query = drawn_query(case, NEW_ROWS)
    given, weights = new_weights(case, query)
    if case.outcomes:  # whole trials
        given = weights = np.arange(len(weights)) % 3 + 1.0
        if query.weights is None and case.draw("one trial", [False, True]):
            given, weights = None, np.ones(len(weights))
    out = case.new_folder() if case.draw("on disk", [False, False, True]) else None
    found = case.post.predictive(query.Xq, offset=query.given, weights=given, out=out)
    link, std = case.link(query), stds(case, query, weights)[0][:, 0]
    case.assert_close(found.link, link, 1)
    case.assert_close(found.latent_std, std)
    reach = stats.t.ppf(0.9, max(case.residual_df, case.nu - case.spare)) * np.nan_to_num(std)
    for end, side in zip(found.interval(0.8, latent=True), (-1, 1), strict=True):
        with np.errstate(over="ignore"):
            expected = case.mean_at(link + side * reach)
        case.assert_close(end[~(std > 3)], expected[~(std > 3)])
    is_limit = ~np.isfinite(link)
    for values in (found.mean, *found.interval()):
        case.assert_close(np.asarray(values)[is_limit], case.mean_at(link[is_limit]))
    for i in np.flatnonzero(std < 1.5)[:2]:  # which the sum can follow
        assert_new_target(case, found, i, weights[i])


@call
def sample(case):
    query = drawn_query(case, NEW_ROWS | queries.COMPLETE)
    draws, means = (
        np.asarray(case.post.sample(query.Xq, 2000, seed=0, offset=query.given, scale=scale))
        for scale in ("link", "target")
    )
    link = case.link(query)
    assert (draws == link)[:, np.isinf(link)].all()
    if not np.isnan(query.mean(case.oracle)).all():
        assert_draws(case, query, np.where(np.isinf(link), np.nan, draws))
    with np.errstate(over="ignore"):
        expected = case.mean_at(draws) if query.is_noisy else draws
    np.testing.assert_allclose(means, expected, 1e-12, 1e-300)


@call
def diagnose(case):
    (X, y, sides), oracle, counts = case.training(), case.oracle, case.counts
    out = case.new_folder() if case.draw("on disk", [False, False, True]) else None
    found = eqk.diagnose(case.post, X, y, **sides, out=out)
    case.assert_close(found.leverage, np.where(case.is_dropped, np.nan, oracle.leverage))
    case.assert_close(found.working_weight, np.where(case.is_dropped, np.nan, oracle.weights))
    loo, variance = (own[counts].ravel() for own in oracle.left_out())
    h, residual, beta = oracle.leverage[counts], oracle.residual[counts, 0], case.betas[0]
    std = np.sqrt((variance + 1 / oracle.weights[counts]) / beta)
    r, deviances = loo / std, np.maximum(case.mode.deviances, 0)
    expected = {"residual": residual, "loo_residual": loo, "loo_std": std, "standardized": r}
    expected["working_target"] = oracle.targets[counts, 0]
    expected["deviance_residual"] = np.sign(residual) * np.sqrt(deviances)
    expected["studentized"] = np.sign(r) * np.sqrt(beta * deviances + h * r**2)
    expected["cooks_distance"] = r**2 * h * (1 + variance * oracle.weights[counts]) / oracle.dof
    for name, values in expected.items():
        assert np.isnan(np.asarray(getattr(found, name))[case.is_dropped]).all(), name
        case.assert_close(np.asarray(getattr(found, name))[counts], values)
    assert np.isnan(np.asarray(found.residual)[case.mode.is_separated]).all()
    case.assert_close(found.press, oracle.weights[counts] @ loo**2)
    assert "Diagnostics" in repr(found)


@call
def smoother_of_the_working_target(case):
    query, (X, y, sides) = plain_rows(case, "Xq"), case.training()
    targets = np.asarray(eqk.diagnose(case.post, X, y, **sides).working_target)
    if not np.isnan(case.table["y"]).any() and case.draw("without y", [False, True]):
        y = None
    found = case.post.smoother(query.Xq, X, y, **sides) @ targets
    case.assert_close(found, query.features @ case.mode.m, 1)


@call
def influential_set(case):
    """Each value is a Newton step's, but for the last."""
    query, (X, y, sides), oracle = drawn_query(case, SINGLE), case.training(), case.oracle
    refusal_of_offset(case, query)
    start = query.mean(oracle)[0, 0]
    found = eqk.influential_set(case.post, query.Xq, X, y, **sides, crosses=start + 1e9, most=3)
    index = found.index.tolist()
    helps = -moves(case, query.features, oracle.without_each_row)[:, 0, 0]
    case.assert_close([*helps[index], 0][0], np.nanmax(helps, initial=0), 1)
    path = [query.mean(oracle.without(index[: k + 1])).item() for k in range(len(index))]
    if index:
        refit = case.mode.without(index)

        def eta(rows):
            return refit.link(rows.features, rows.offsets)

        with np.errstate(invalid="ignore"):
            path[-1] = query.exactly(eta) if query.exactly else eta(query).item()
        if refit.is_separated.sum() > case.mode.is_separated.sum() and np.isnan(found.path[-1]):
            return  # the estimate may now rest on separated rows
    case.assert_close(found.path, path, 1)


@call
def refused(case):
    query, (X, y, sides), post = plain_rows(case, "Xq"), case.training(), case.post
    calls = {
        "update": lambda: eqk.update(post, X, y, **sides),
        "moments": lambda: post.moments,
        "accumulate": lambda: eqk.accumulate(X, y, **sides, family=case.family),
        "calibrate": lambda: eqk.calibrate(post, X, y, **sides),
        "jackknife_plus": lambda: eqk.jackknife_plus(post, query.Xq, X, y, **sides),
    }
    name = case.draw("call", list(calls))
    case.expect_refusal(f"{name} cannot .* {case.law.name}")
    calls[name]()
