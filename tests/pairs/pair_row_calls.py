"""The calls that leave rows out, or estimate errors from their residuals."""

import numpy as np
from pair_calls import assert_top, call, new_weights, of_one_target, own_weights, stds
from pair_queries import COMPLETE, SINGLE, drawn_query
from pair_sources import has
from scipy import stats

import eqk

GROUPS = ["cluster", "g", "h"]


def drawn_groups(case):
    """Return a column in which every row that counts has a label."""
    whole = [name for name in GROUPS if not np.isnan(case.table[name][case.counts]).any()]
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
    (X, y, weights), oracle = case.training(), case.oracle
    out = case.new_folder() if case.draw("on disk", [False, False, True]) else None
    found = eqk.diagnose(case.post, X, y, weights=weights, out=out)
    loo, variance = oracle.left_out()
    h, counts = oracle.leverage, case.counts
    case.assert_close(found.leverage, np.where(case.is_dropped, np.nan, h))
    residual = np.asarray(found.residual)
    is_known = counts | case.is_dropped | oracle.determines(oracle.design)
    case.assert_close(residual[is_known], case.shaped(oracle.residual)[is_known], 1)
    std = np.sqrt((variance[counts] + 1 / oracle.weights[counts])[:, None] / case.betas)
    r, h, nu = loo[counts] / std, h[counts, None], case.effective_rows - oracle.n_flat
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
    query, (X, y, weights), oracle = drawn_query(case), case.training(), case.oracle
    found = eqk.explain(case.post, query.Xq, X, y, weights=weights, k=3, by=by)
    entries = oracle.smoother(query.features)
    if by == "contribution":
        entries *= np.nan_to_num(oracle.targets[:, 0])
    if by == "deletion":
        entries = moves(case, query.features, oracle.without_each_row)[..., 0].T
    assert_top(case, found, entries, 3)


@call
def leave_group_out(case):
    case = of_one_target(case)
    (X, y, weights), column, oracle = case.training(), drawn_groups(case), case.oracle
    found = eqk.leave_group_out(case.post, X, y, case.side(column), weights=weights)
    units, prediction = coefficients(case), np.full(case.n, np.nan)
    is_determined, labels = oracle.determines(units), found.labels.tolist()
    for rows in members(case, column):
        fit = oracle.without(rows)
        prediction[rows] = fit.mean(oracle.design[rows])[:, 0]
        place = labels.index(case.spelling.labels(column, case.table[column][rows])[0])
        case.assert_close(found.coef[place, is_determined], fit.mean(units[is_determined])[:, 0], 1)
    predicted = np.asarray(found.prediction)
    case.assert_close(predicted[case.counts], prediction[case.counts], 1)
    assert np.isnan(predicted[case.is_dropped]).all()


def assert_covariance(case, found, expected, must_be_nan, may_be_nan, scale):
    """Each is (estimates, estimates, targets). An estimate that is NaN is so in all its entries."""
    is_nan = np.isnan(np.diagonal(found)).any(axis=0)
    assert not (must_be_nan & ~is_nan).any(), "a number where the rows give none"
    assert not (is_nan & ~must_be_nan & ~may_be_nan).any(), "NaN where the rows give a number"
    case.assert_close(found[~is_nan][:, ~is_nan], expected[~is_nan][:, ~is_nan], scale)


def refusal_without_spare_rows(case, least=0.5):
    if case.effective_rows - case.oracle.dof < least:
        case.expect_refusal("degrees of freedom")


def squares(parts):
    return np.einsum("git,gjt->ijt", parts, parts)


def scores(case, features, groups, power=0):
    """Return Σ s·e/(1 − h)^power over each group: (groups, estimates, targets)."""
    oracle = case.oracle
    loo = np.nan_to_num(oracle.left_out()[0]) if power else 0
    residual = np.nan_to_num(oracle.residual)
    if power:  # a power of 1 − h, from the two residuals
        residual = np.sign(loo) * np.abs(loo) ** power * np.abs(residual) ** (1 - power)
    return np.einsum("gn,in,nt->git", 1.0 * np.array(groups), oracle.smoother(features), residual)


def rest_on_one(case, features, groups, share, shown):
    """Return which estimates have a group with over `share` of their variance, and of whose part
    the residuals show under `shown`."""
    oracle, found = case.oracle, np.zeros(len(features), dtype=bool)
    smoother, variance = oracle.smoother(features), oracle.variance(features)
    for rows in np.array(groups) & case.counts:
        part, sums = (
            smoother[:, rows] ** 2 @ (1 / oracle.weights[rows]),
            smoother[:, rows] @ oracle.design[rows],
        )
        hidden = oracle.kernel(sums, sums).diagonal()
        found |= (part > share * variance) & (hidden > (1 - shown) * part)
    return found


@call
def robust_covariance(case):
    case = of_one_target(case)
    (X, y, weights), oracle = case.training(), case.oracle
    kind, is_grouped = case.draw("kind", ["jackknife", "sandwich"]), case.draw("grouped", [0, 1])
    column = drawn_groups(case) if is_grouped else None
    given = column and case.side(column)
    if kind == "sandwich":
        refusal_without_spare_rows(case)
    found = eqk.robust_covariance(case.post, X, y, groups=given, weights=weights, kind=kind)
    groups = members(case, column) if column else np.eye(case.n, dtype=bool)[case.counts]
    kept = oracle.determines(coefficients(case))
    units, n = coefficients(case)[kept], case.effective_rows
    parts = moves(case, units, map(oracle.without, groups))
    must = may = np.isnan(parts).any(axis=(0, 2))
    expected = squares(parts)
    if kind == "sandwich":
        count = len(groups) if column else n
        factor = count / (count - 1) * (n - 1) / (n - oracle.dof)
        expected, must = factor * squares(scores(case, units, groups)), may & (column is None)
    scale = np.max(oracle.variance(units), initial=0) / case.betas[0] / 100
    assert_covariance(case, found[kept][:, kept, None], expected, must, may, scale)


def fixed_effects(case):
    """Yield the rows of each level, for each flat category or product of such."""
    for term in case.terms:
        if all(factor.kind == "Categorical" and factor.is_flat for factor in term):
            yield [rows & case.counts for rows in members(case, *(f.columns[0] for f in term))]


@call
def infer(case):
    errors = case.draw("errors", ["model", "HC1", "HC2", "HC3", "CR1", "two-way", "CR3"])
    query, oracle, n = drawn_query(case, COMPLETE), case.oracle, case.effective_rows
    features, (X, y, weights) = query.features, case.training()
    ways = [drawn_groups(case)] if errors in ("CR1", "CR3", "two-way") else []
    ways += ["arm"] * (errors == "two-way")
    given = [case.side(column) for column in ways]
    options = {"weights": weights, "groups": given if len(given) > 1 else next(iter(given), None)}
    if errors != "CR3" and (errors != "model" or case.settings["beta"] is None):
        refusal_without_spare_rows(case, 1e-6 if errors == "HC3" else 0.5)
    if errors == "model":
        found = eqk.infer(case.post, of=query.Xq)
    else:
        found = eqk.infer(
            case.post, X, y, of=query.Xq, errors=errors.replace("two-way", "CR1"), **options
        )

    model = oracle.kernel(features, features)[..., None] / case.betas
    clusterings = [members(case, column) for column in ways] or [np.eye(case.n, dtype=bool)]
    must = may = np.zeros(len(features), dtype=bool)
    is_lone = np.zeros(case.n, dtype=bool)
    for levels in fixed_effects(case):
        is_lone |= sum(rows for rows in levels if rows.sum() == 1) > 0
    df = n - oracle.dof
    if errors != "model":
        must = np.any(
            [rest_on_one(case, features, own, 0.051, 1e-9) for own in clusterings], axis=0
        )
        may = np.any(
            [rest_on_one(case, features, own, 0.049, 0.011) for own in clusterings], axis=0
        )
    if ways:
        count = min(
            sum((rows & case.counts & ~is_lone).any() for rows in own) for own in clusterings
        )
        df = count - 1
    if errors == "model":
        expected, df = model, df if case.settings["beta"] is None else np.inf
    elif not ways:
        power = {"HC1": 0, "HC2": 0.5, "HC3": 1}[errors]
        factor = 1 if power else (n - is_lone.sum()) / df
        expected = factor * squares(scores(case, features, clusterings[0], power))
    elif errors == "CR3":
        expected = squares(moves(case, features, map(oracle.without, clusterings[0])))
        must = may = np.isnan(expected[..., 0].diagonal())
    else:
        expected = sum(squares(scores(case, features, own)) for own in clusterings)
        if len(ways) == 2:
            expected = expected - squares(scores(case, features, members(case, *ways)))
            may = may | (np.diagonal(expected) < 0).any(axis=0)
        expected = expected * cluster_factor(case, clusterings, count, is_lone)
    case.assert_close(found.estimate, case.shaped(oracle.mean(features)), 1)
    case.assert_close(found.df, df)
    covariance = np.reshape(found.covariance, expected.shape)
    assert_covariance(case, covariance, expected, must, may, model.max() / 100)
    case.assert_close(found.p, 2 * stats.t.sf(np.abs(found.t), df), 1)


def cluster_factor(case, clusterings, count, is_lone):
    """Return G/(G − 1)·(N − 1)/(N − K′), where K′ lacks what nested effects add to the others."""
    every, crossing = [case.counts], [case.counts]
    for levels in fixed_effects(case):
        every += levels
        lie_within = ([any(g[level].all() for g in own) for level in levels] for own in clusterings)
        crossing += [] if any(map(all, lie_within)) else levels
    ranks = [np.linalg.matrix_rank(1.0 * (np.array(own) & ~is_lone)) for own in (every, crossing)]
    n, dof = case.effective_rows - is_lone.sum(), case.oracle.dof - is_lone.sum()
    return count / (count - 1) * (n - 1) / (n - dof + ranks[0] - ranks[1])


@call
def influential_set(case):
    case = of_one_target(case)
    query, (X, y, weights), oracle = drawn_query(case, SINGLE), case.training(), case.oracle
    start = oracle.mean(query.features)[0, 0]
    found = eqk.influential_set(
        case.post, query.Xq, X, y, weights=weights, crosses=start + 1e3, most=3
    )
    index = found.index.tolist()
    path = [oracle.without(index[: k + 1]).mean(query.features).item() for k in range(len(index))]
    case.assert_close(found.path, path, 1)
    helps = -moves(case, query.features, oracle.without_each_row)[:, 0, 0]
    case.assert_close([*found.path, start][0], start + np.nanmax(helps, initial=0), 1)


@call
def balance(case):
    if not has("pandas"):  # the result is a table
        return
    query, (X, _, weights), oracle = drawn_query(case, SINGLE), case.training(), case.oracle
    if np.isnan(case.table["y"][case.table["w"] > 0]).any() and not case.names_sides:
        case.expect_refusal("target")
    u = case.spelling.column("u")
    found = eqk.balance(case.post, query.Xq, X, by=case.side("arm"), columns=[u], weights=weights)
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
    query, (X, y, weights) = drawn_query(case), case.training()
    refusals_of_intervals(case, query)
    given, new = new_weights(case, query)
    low, high = eqk.calibrate(case.post, X, y, weights=weights).interval(
        query.Xq, 0.5, weights=given
    )
    _, loo, variance = left_out_rows(case)
    ordered, rank = (
        np.sort(loo * np.sqrt(case.betas / variance[:, None]), axis=0),
        (len(loo) + 1) // 4,
    )
    mean, std = case.oracle.mean(query.features), stds(case, query, new)[1]
    case.assert_close(low, case.shaped(mean + std * ordered[rank - 1]))
    case.assert_close(high, case.shaped(mean + std * ordered[-rank]))


@call
def jackknife_plus(case):
    query, (X, y, weights), oracle = drawn_query(case), case.training(), case.oracle
    refusals_of_intervals(case, query)
    low, high = eqk.jackknife_plus(case.post, query.Xq, X, y, level=0.75, weights=weights)
    rows, loo, _ = left_out_rows(case)
    means = np.array([fit.mean(query.features) for fit in oracle.without_each_row])[rows]
    scales = np.sqrt(oracle.weights[rows, None] / own_weights(case, query))
    reach, rank = np.abs(loo[:, None]) * scales[..., None], (len(loo) + 1) // 4
    case.assert_close(low, case.shaped(np.sort(means - reach, axis=0)[rank - 1]))
    case.assert_close(high, case.shaped(np.sort(means + reach, axis=0)[-rank]))
