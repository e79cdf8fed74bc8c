"""The calls that leave rows out."""

import copy

import numpy as np
from pair_calls import assert_top, call, new_weights, of_one_target, own_weights, stds
from pair_queries import SINGLE, drawn_query
from pair_sources import has

import eqk

GROUPS = ["cluster", "g", "h"]


def drawn_groups(case):
    """Return a column in which only rows that were dropped lack a label."""
    whole = [name for name in GROUPS if not np.isnan(case.table[name][~case.is_dropped]).any()]
    return case.draw("groups", whole)


def members(case, *columns):
    """Return a mask of the rows of each group that has one that counts."""
    keys = np.column_stack([case.table[column] for column in columns])
    return [(keys == key).all(axis=1) for key in np.unique(keys[case.counts], axis=0)]


def moves(case, features, fits):
    """Return what each fit takes from the estimates: (fits, estimates, targets)."""
    return case.oracle.mean(features) - np.array([fit.mean(features) for fit in fits])


def coefficients(case):
    seen = case.is_seen(case.oracle)
    return np.eye(len(seen))[seen][1:]


@call
def diagnose(case):
    (X, y, sides), oracle = case.training(), case.oracle
    out = case.new_folder() if case.draw("on disk", [False, False, True]) else None
    found = eqk.diagnose(case.post, X, y, **sides, out=out)
    loo, variance = oracle.left_out()
    h, counts = oracle.leverage, case.counts
    case.assert_close(found.leverage, np.where(case.is_dropped, np.nan, h))
    residual = np.asarray(found.residual)
    is_known = counts | case.is_dropped | oracle.determines(oracle.design)
    case.assert_close(residual[is_known], case.shaped(oracle.residual)[is_known], 1)
    std = np.sqrt((variance[counts] + 1 / oracle.weights[counts])[:, None] / case.betas)
    r, h, nu = loo[counts] / std, h[counts, None], case.nu
    expected = {"loo_residual": loo[counts], "loo_std": std, "standardized": r}
    expected["cooks_distance"] = (
        r**2 * h * (1 + (variance * oracle.weights)[counts, None]) / oracle.dof
    )
    rest = np.array([fit.misfit for fit in oracle.without_each_row])[counts] * case.betas
    expected["studentized"] = r * np.sqrt((nu - 1) / rest)
    case.assert_close(found.press, case.shaped(oracle.weights[counts] @ loo[counts] ** 2))
    for name, values in expected.items():
        case.assert_close(np.asarray(getattr(found, name))[counts], case.shaped(values))


@call
def explain(case):
    by = case.draw("by", ["weight", "contribution", "deletion"])
    case = case if by == "weight" else of_one_target(case)
    query, (X, y, sides), oracle = drawn_query(case), case.training(), case.oracle
    found = eqk.explain(case.post, query.Xq, X, y, **sides, k=3, by=by)
    entries = oracle.smoother(query.features)
    if by == "contribution":
        entries *= np.nan_to_num(oracle.targets[:, 0])
    if by == "deletion":
        entries = moves(case, query.features, oracle.without_each_row)[..., 0].T
    assert_top(case, found, entries, 3)


@call
def leave_group_out(case):
    case = of_one_target(case)
    (X, y, sides), column, oracle = case.training(), drawn_groups(case), case.oracle
    found = eqk.leave_group_out(case.post, X, y, case.side(column), **sides)
    units, prediction = coefficients(case), np.full(case.n, np.nan)
    is_determined, labels = oracle.determines(units), found.labels.tolist()
    for rows in members(case, column):
        fit = oracle.without(rows)
        prediction[rows] = fit.mean(oracle.design[rows])[:, 0] + case.table["o"][rows]
        place = labels.index(case.spelling.labels(column, case.table[column][rows])[0])
        case.assert_close(found.coef[place, is_determined], fit.mean(units[is_determined])[:, 0], 1)
    predicted = np.asarray(found.prediction)
    case.assert_close(predicted[case.counts], case.mean_at(prediction[case.counts]), 1)
    assert np.isnan(predicted[case.is_dropped]).all()


def refusal_of_offset(case, query):
    """Beside the training rows, a query's own must be in a column or in a contrast."""
    if query.given is not None:
        case.expect_refusal("offset")


@call
def influential_set(case):
    case = of_one_target(case)
    query, (X, y, sides), oracle = drawn_query(case, SINGLE), case.training(), case.oracle
    refusal_of_offset(case, query)
    start = query.mean(oracle)[0, 0]
    found = eqk.influential_set(case.post, query.Xq, X, y, **sides, crosses=start + 1e3, most=3)
    index = found.index.tolist()
    path = [query.mean(oracle.without(index[: k + 1])).item() for k in range(len(index))]
    case.assert_close(found.path, path, 1)
    helps = -moves(case, query.features, oracle.without_each_row)[:, 0, 0]
    case.assert_close([*found.path, start][0], start + np.nanmax(helps, initial=0), 1)


@call
def influential_groups(case):
    case = of_one_target(case)
    query, (X, y, sides), oracle = drawn_query(case, SINGLE), case.training(), case.oracle
    refusal_of_offset(case, query)
    start, column = query.mean(oracle)[0, 0], drawn_groups(case)
    found = eqk.influential_set(
        case.post, query.Xq, X, y, groups=case.side(column), **sides, crosses=start + 1e3, most=1
    )
    if len(found.path):
        assert len(set(case.table[column][found.index])) == 1
        case.assert_close(found.path, query.mean(oracle.without(found.index.tolist()))[0], 1)


def refitted(case, without=()):
    X, y, sides = case.training(np.setdiff1d(np.arange(case.n), without), is_later=False)
    return eqk.fit(X, y, **sides, basis=case.post.basis, missing="drop", **case.settings)


@call
def influential_end(case):
    if not isinstance(case.y, str):  # one of several may be refused, by how they share α/β
        return
    query, (X, y, sides) = drawn_query(case, SINGLE), case.training()
    refusal_of_offset(case, query)
    if case.forgets:
        case.expect_refusal("discounted|offset")
    elif np.isnan(eqk.infer(case.post, of=query.Xq).low).any():
        case.expect_refusal("undetermined")
    elif case.steps and abs(refitted(case).log_evidence - case.post.log_evidence) > 0.01:
        return  # an update stayed at another maximum, which is refused if the interval differs
    found = eqk.influential_set(
        case.post, query.Xq, X, y, **sides, aim="low", errors="model", crosses=1e9, most=1
    )
    expected = eqk.infer(refitted(case, without=found.index), of=query.Xq)
    case.assert_close(found.estimates.low, expected.low, 1 + expected.std[0])


@call
def balance(case):
    if not has("pandas"):  # the result is a table
        return
    query, (X, _, sides), oracle = drawn_query(case, SINGLE), case.training(), case.oracle
    if np.isnan(case.table["y"][case.table["w"] > 0]).any() and not case.names_sides:
        case.expect_refusal("target")
    u = case.spelling.column("u")
    found = eqk.balance(case.post, query.Xq, X, by=case.side("arm"), columns=[u], **sides)
    s, arms = oracle.smoother(query.features)[0], 1.0 * np.array(members(case, "arm"))
    case.assert_close(found["rows"], arms @ case.counts)
    case.assert_close(found["weight_sum"], arms @ s, 1 + np.abs(s).sum())
    before, after = (np.asarray(found[name]) for name in list(found)[-2:])
    case.assert_close(before, arms @ (oracle.weights * case.table["u"]) / (arms @ oracle.weights))
    if np.abs(arms @ s).min() > 1e-3:
        case.assert_close(after * (arms @ s), arms @ (s * case.table["u"]), 1 + np.abs(s).sum())


def refusals_of_intervals(case, query):
    if case.forgets:
        case.expect_refusal("forg[eo]t|discount")
    if not query.is_noisy:
        case.expect_refusal("noise")


def left_out_rows(case):
    """Return which rows can be left out, with their residuals and β times their variances."""
    loo, variance = case.oracle.left_out()
    rows = case.counts & ~np.isnan(variance)
    return rows, loo[rows], variance[rows] + 1 / case.oracle.weights[rows]


@call
def calibrate(case):
    query, (X, y, sides) = drawn_query(case), case.training()
    refusals_of_intervals(case, query)
    given, new = new_weights(case, query)
    low, high = eqk.calibrate(case.post, X, y, **sides).interval(
        query.Xq, 0.5, weights=given, offset=query.given
    )
    _, loo, variance = left_out_rows(case)
    ordered, rank = (
        np.sort(loo * np.sqrt(case.betas / variance[:, None]), axis=0),
        (len(loo) + 1) // 4,
    )
    mean, std = query.mean(case.oracle), stds(case, query, new)[1]
    case.assert_close(low, case.shaped(mean + std * ordered[rank - 1]))
    case.assert_close(high, case.shaped(mean + std * ordered[-rank]))


@call
def calibrate_held_out(case):
    """The training rows stand for new ones, once their targets are others."""
    query, oracle = drawn_query(case), case.oracle
    if case.counts.sum() - oracle.dof < 0.5:  # near its rows, an interpolant gives no std
        return
    refusals_of_intervals(case, query)
    moved = copy.copy(case)
    moved.table = case.table | {name: case.table[name] + 50 for name in ("y", "y2")}
    X, y, sides = moved.training()
    calibration = eqk.calibrate(case.post, X, y, **sides, held_out=True)
    low, _ = calibration.interval(query.Xq, 0.5, offset=query.given)
    X, _, sides = case.training(np.flatnonzero(case.counts))
    own = np.asarray(case.post.predictive(X, **sides).std).reshape(case.counts.sum(), -1)
    scores = np.sort((oracle.residual[case.counts] + 50) / own, axis=0)
    std, end = stds(case, query, own_weights(case, query))[1], scores[(len(scores) + 1) // 4 - 1]
    case.assert_close(low, case.shaped(query.mean(oracle) + std * end))


@call
def calibrate_by(case):
    """One bin gives what no bins do."""
    query, (X, y, sides) = drawn_query(case), case.training()
    refusals_of_intervals(case, query)
    found, expected = (
        eqk.calibrate(case.post, X, y, **sides, **own).interval(query.Xq, 0.5, offset=query.given)
        for own in ({"by": case.spelling.column("u"), "bins": 1}, {})
    )
    case.assert_close(np.asarray(found[0]), np.asarray(expected[0]))


@call
def jackknife_plus(case):
    query, (X, y, sides), oracle = drawn_query(case), case.training(), case.oracle
    refusals_of_intervals(case, query)
    low, high = eqk.jackknife_plus(
        case.post, query.Xq, X, y, level=0.75, query_offset=query.given, **sides
    )
    rows, loo, _ = left_out_rows(case)
    means = np.array([query.mean(fit) for fit in oracle.without_each_row])[rows]
    scales = np.sqrt(oracle.weights[rows, None] / own_weights(case, query))
    reach, rank = np.abs(loo[:, None]) * scales[..., None], (len(loo) + 1) // 4
    case.assert_close(low, case.shaped(np.sort(means - reach, axis=0)[rank - 1]))
    case.assert_close(high, case.shaped(np.sort(means + reach, axis=0)[-rank]))
