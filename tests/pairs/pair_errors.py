"""The calls that give errors and tests."""

import itertools
from typing import NamedTuple

import numpy as np
from pair_calls import call, checked_df, has_learnt_effects, of_one_target
from pair_oracle import features_of
from pair_queries import COMPLETE, Query, drawn_query, listed
from pair_row_calls import coefficients, drawn_groups, members, moves, refusal_of_offset
from pair_uncertainty import axes_by_term, model_kernel, walks
from scipy import linalg, stats

import eqk

POWERS = {"HC1": 0, "HC2": 0.5, "HC3": 1}  # of 1 − h
SCALED = ("HC1", "HAC")  # by N/(N − K)
LAGS = 2


class Errors(NamedTuple):
    covariance: np.ndarray  # (estimates, estimates, targets)
    df: float
    must_be_nan: np.ndarray
    may_be_nan: np.ndarray
    is_own: np.ndarray  # whether each is about one cluster's own random effect
    holds_model_part: bool


def squares(parts):
    return np.einsum("git,gjt->ijt", parts, parts)


def scores(case, features, groups, power=0, nested=()):
    """Return Σ s·e/(1 − h)^power over each group: (groups, estimates, targets)."""
    oracle = case.oracle
    residual = np.nan_to_num(oracle.residual)
    if power:  # a power of 1 − h, from the two residuals
        loo = np.nan_to_num(oracle.left_out()[0])
        residual = np.sign(loo) * np.abs(loo) ** power * np.abs(residual) ** (1 - power)
    for span in (oracle.spans[j] for j in nested):
        residual = residual + np.nan_to_num(oracle.design[:, span]) @ oracle.m[span]
    return np.einsum("gn,in,nt->git", 1.0 * np.array(groups), oracle.smoother(features), residual)


def cells_of(case, term):
    """Return the rows of each level of a term's category, or of each pair of levels."""
    columns = [factor.columns[0] for factor in term if factor.is_category]
    return [rows & case.counts for rows in members(case, *columns)]


def lie_within(cells, clusters):
    return all(any(rows[cell].all() for rows in clusters) for cell in cells)


def singletons(case, fixed):
    """Return which rows are alone in a level, or come to be as such rows go."""
    is_lone, cells = np.zeros(case.n, dtype=bool), [cell for own in fixed for cell in own]
    while alone := [cell for cell in cells if (cell & ~is_lone).sum() == 1]:
        is_lone |= np.any(alone, axis=0)
    return is_lone


def cluster_factor(case, clusterings, fixed, nested, count):
    """Return G/(G − 1)·(N − 1)/(N − K′), where K′ lacks what nested effects add to larger ones."""
    oracle, is_lone = case.oracle, singletons(case, fixed)
    so_far = itertools.accumulate(fixed, initial=[case.counts])
    ranks = [np.linalg.matrix_rank(1.0 * (np.array(own) & ~is_lone)) for own in so_far]
    are_nested = [any(lie_within(cells, own) for own in clusterings) for cells in fixed]
    dof = np.diff(ranks) @ are_nested + oracle.penalised_dofs @ np.isin(oracle.owner, nested)
    faded = case.spare - (case.effective_rows - oracle.dof)
    n, spare = case.effective_rows - is_lone.sum(), case.spare + max(0, dof - faded)
    return count / (count - 1) * max(n - 1, spare - 1) / spare


def rest_on_one(case, query, groups, nested):
    """Return which estimates must be NaN, and which may be: those of whose variance a group has
    over 5%, which its residuals do not show. Nested effects count as its noise."""
    oracle, features = case.oracle, query.features
    smoother, variance = oracle.smoother(features), model_kernel(oracle, query, query).diagonal()
    priors = [oracle.prior_part(features, j).diagonal() for j in range(len(case.terms))]
    noise = np.maximum(variance - sum(priors), 1e-12 * variance) + 1e-300
    whole = variance * noise / (noise + sum(priors[j] for j in nested))
    (must, may), leverage = np.zeros((2, len(features)), dtype=bool), oracle.leverage
    for rows in np.array(groups) & case.counts:
        part = smoother[:, rows] ** 2 @ (1 / oracle.weights[rows])
        sums = smoother[:, rows] @ oracle.design[rows]
        spread = part + sum(oracle.prior_variance(sums, j) for j in nested)
        for j in nested:
            sums[:, oracle.spans[j]] = 0
        hidden = oracle.variance(sums)
        must |= (part > 0.051 * whole) & (hidden > (1 - 1e-9) * spread)
        may |= (part > 0.049 * whole) & (hidden > 0.989 * spread)
        if rows.sum() == 1 and leverage[rows] > 1 - 1e-9:  # then any share may do
            may |= part > 1e-12 * whole
    return must, may


def about_one_cluster(case, query, j, clusters):
    """Return which estimates are mostly about one cluster's part of a nested random effect."""
    oracle, term = case.oracle, case.terms[j]
    ones = [f._replace(features=lambda x, f=f: np.ones_like(f.features(x))) for f in term]
    marks = [f if f.is_category else one for f, one in zip(term, ones, strict=True)]
    levels = np.nan_to_num(features_of(marks, case.table))
    holds = (np.array(clusters) & case.counts) @ levels > 0  # (clusters, features)
    loads = np.square(query.features[:, oracle.spans[j]])
    most = np.hstack([loads @ holds.T, loads * ~holds.any(axis=0)]).max(axis=1)
    variance = model_kernel(oracle, query, query).diagonal()
    matters = oracle.prior_variance(query.features, j) > 0.01 * variance
    return matters & (most > 0.4 * loads.sum(axis=1))


def with_own_effects(covariance, kernel, betas, is_own, is_known):
    """Regress those estimates on the known ones under the model, which gives what is left."""
    stds = np.sqrt(kernel.diagonal())
    is_known = is_known & (stds > 0)
    correlations = kernel[is_known][:, is_known] / np.outer(stds, stds)[is_known][:, is_known]
    slopes = np.diag(1.0 * ~is_own)
    scaled = kernel[is_own][:, is_known] / stds[is_known]
    inverse = np.linalg.pinv(correlations, 1e-10, hermitian=True)
    slopes[np.ix_(is_own, is_known)] = scaled @ inverse / stds[is_known]
    rest = np.eye(len(kernel)) - slopes
    explained = np.einsum("ia,abt,jb->ijt", slopes, covariance, slopes, optimize=True)
    return explained + (rest @ kernel @ rest.T)[..., None] / betas


def adjusted_scores(case, features, groups):
    """Return Bell and McCaffrey's scores, and each estimate's degrees of freedom."""
    oracle, counts = case.oracle, case.counts
    weights, kernel = oracle.weights[counts], oracle.kernel(*[oracle.design[counts]] * 2)
    precisions = weights if hasattr(case, "law") else np.full(len(weights), case.typical_weight)
    rest, roots = np.eye(len(weights)) - kernel * weights, np.sqrt(precisions)
    spread = roots[:, None] * (rest / precisions @ rest.T + rest @ kernel) * roots
    smoother = oracle.smoother(features)[:, counts] / roots
    pulls = np.zeros((len(groups), *smoother.shape))
    for own, rows in zip(pulls, np.array(groups)[:, counts], strict=True):
        values, vectors = np.linalg.eigh(spread[np.ix_(rows, rows)])
        vectors, values = vectors[:, values > 1e-11], values[values > 1e-11]
        own[:, rows] = smoother[:, rows] @ vectors / np.sqrt(values) @ vectors.T
    among = np.einsum("gin,hin->igh", pulls @ spread, pulls)
    df = np.einsum("igg->i", among) ** 2 / (np.square(among).sum(axis=(1, 2)) + 1e-300)
    return pulls @ (roots[:, None] * oracle.residual[counts]), df


def windowed_scores(case, features, column, nested):
    """Return the sum over all pairs of periods, under Bartlett's window."""
    times = np.unique(case.table[column][case.counts])
    window = np.maximum(0, 1 - np.abs(times[:, None] - times) / (LAGS + 1))
    parts = scores(case, features, members(case, column), 0, nested)
    return np.einsum("git,gh,hjt->ijt", parts, window, parts, optimize=True)


def nested_effects(case, column):
    clusters, terms = members(case, column), case.oracle.random_terms
    return [j for j in terms if lie_within(cells_of(case, case.terms[j]), clusters)]


def robust_errors(case, query, kind, ways, fixed, is_nan):
    """`fixed` holds the cells of the fixed effects. `is_nan` settles the cases that are close."""
    oracle, features, is_lone = case.oracle, query.features, singletons(case, fixed)
    clusterings = [members(case, column) for column in ways]
    nested, is_own = [], np.zeros(len(features), dtype=bool)
    for j in oracle.random_terms:
        within = [own for own in clusterings if lie_within(cells_of(case, case.terms[j]), own)]
        nested += [j] * bool(within)
        for clusters in within:
            is_own |= about_one_cluster(case, query, j, clusters)
    units = clusterings or [np.eye(case.n, dtype=bool)[case.counts]]
    count = min(sum((rows & case.counts & ~is_lone).any() for rows in own) for own in units)
    by_way = list(zip(units, [nested_effects(case, way) for way in ways] or [[]], strict=True))
    must, may = np.any([rest_on_one(case, query, *way) for way in by_way], axis=0)
    df = count - 1 if ways else case.spare
    scale = max(1, (case.effective_rows - is_lone.sum()) / case.spare) if kind in SCALED else 1
    if kind in ("CR2", "CR3"):
        parts = moves(case, features, map(oracle.without, units[0]))
        must = may = np.isnan(parts).any(axis=(0, 2))
        if kind == "CR2":
            parts, df = adjusted_scores(case, features, units[0])
        covariance = squares(np.nan_to_num(parts))
    elif kind == "HAC":
        covariance, df = scale * windowed_scores(case, features, *ways, nested), min(df, case.spare)
    elif kind == "CR1":
        covariance = sum(squares(scores(case, features, own, 0, added)) for own, added in by_way)
        if len(ways) == 2:
            both = [j for j in by_way[0][1] if j in by_way[1][1]]
            covariance -= squares(scores(case, features, members(case, *ways), 0, both))
        covariance *= cluster_factor(case, clusterings, fixed, nested, count)
    else:
        covariance = scale * squares(scores(case, features, units[0], POWERS[kind]))
    others = [j for j in oracle.random_terms if j not in nested]
    unshown = walks(oracle, query, query) + sum(oracle.prior_part(features, j) for j in others)
    covariance += unshown[..., None] / case.betas
    kernel = model_kernel(oracle, query, query)
    if is_own.any():
        is_known = ~is_own & ~(may & is_nan)
        covariance = with_own_effects(covariance, kernel, case.betas, is_own, is_known)
    # Two ways may give a negative variance, and what only the prior determines has none.
    is_void = np.diagonal(covariance) * case.betas[:, None] < 1e-20 * kernel.diagonal()
    may = (may & ~is_own) | is_void.any(axis=0)
    return Errors(covariance, df, must & ~is_own, may, is_own, bool(others) or is_own.any())


def nan_in(covariance):
    return np.isnan(np.diagonal(covariance)).any(axis=0)


def assert_covariance(case, query, found, expected, compared=True):
    """An estimate that is NaN is so in all its entries."""
    is_nan, must = nan_in(found), expected.must_be_nan
    assert not (must & ~is_nan).any(), "a number where the rows give none"
    assert not (is_nan & ~must & ~expected.may_be_nan).any(), "NaN where the rows give a number"
    scale = case.oracle.variance(query.features).max(initial=0) / case.betas.min() / 100
    own = np.ix_(*[~is_nan & compared] * 2)
    case.assert_close(found[own], expected.covariance[own], scale)


def refusal_without_spare_rows(case, kind):
    if kind not in ("model", "CR3") and case.spare < (1e-6 if kind == "HC3" else 0.5):
        case.expect_refusal("degrees of freedom")


@call
def robust_covariance(case):
    case = of_one_target(case)
    (X, y, sides), name = case.training(), case.draw("kind", ["jackknife", "sandwich"])
    ways = [drawn_groups(case)] if case.draw("grouped", [0, 1]) else []
    kind = ("CR" if ways else "HC") + ("3" if name == "jackknife" else "1")
    refusal_without_spare_rows(case, kind)
    given = case.side(ways[0]) if ways else None
    found = eqk.robust_covariance(case.post, X, y, groups=given, **sides, kind=name)
    kept = case.oracle.determines(coefficients(case))
    assert np.isnan(found[~kept]).all()
    query, found = Query(None, coefficients(case)[kept]), found[kept][:, kept, None]
    expected = robust_errors(case, query, kind, ways, [], nan_in(found))
    # An own effect is regressed on undetermined coefficients too, as eqk happens to pin them.
    assert_covariance(case, query, found, expected, kept.all() | ~expected.is_own)


def model_errors(case, query):
    covariance = model_kernel(case.oracle, query, query)[..., None] / case.betas
    is_nan = np.full(len(covariance), case.residual_df < 0.5)
    return Errors(covariance, case.residual_df, is_nan, is_nan, np.zeros_like(is_nan), True)


@call
def infer(case):
    kinds = ["model", "model", *POWERS, "CR1", "CR1", "two-way", "CR2", "CR2", "CR3", "HAC"]
    errors = case.draw("errors", kinds)
    query, kind = drawn_query(case, COMPLETE | {"list": listed}), errors.replace("two-way", "CR1")
    ways = [drawn_groups(case)] if kind.startswith("CR") else []
    ways += ["arm"] * (errors == "two-way") + ["cluster"] * (kind == "HAC")
    if kind == "CR2" and nested_effects(case, *ways):
        case.expect_refusal("random effect whose levels each lie in one cluster")
    refusal_without_spare_rows(case, kind)
    refusal_of_offset(case, query)
    if kind == "model":
        found = eqk.infer(case.post, of=query.Xq)
    else:
        if case.draw.made[case.draw.stage]["Xq"] == "list" and "g" in case.read:
            case.expect_refusal("unseen levels")
        (X, y, sides), given = case.training(), [case.side(column) for column in ways]
        groups = given if len(given) > 1 else next(iter(given), None)
        sides |= {"time": groups, "lags": LAGS} if kind == "HAC" else {"groups": groups}
        found = eqk.infer(case.post, X, y, of=query.Xq, errors=kind, **sides)

    covariance = np.reshape(found.covariance, (len(query.features), len(query.features), -1))
    if kind == "model":
        expected = model_errors(case, query)
    else:
        flat = [t for t in case.terms if all(f.is_category and f.is_flat for f in t)]
        flat.sort(key=lambda term: (len(term), -len(cells_of(case, term))))
        fixed = [cells_of(case, term) for term in flat]
        expected = robust_errors(case, query, kind, ways, fixed, nan_in(covariance))
    case.assert_close(found.estimate, case.shaped(query.mean(case.oracle)), 1)
    assert_covariance(case, query, covariance, expected)
    if kind == "CR2":  # whose df mean nothing where there is no error
        has_error = ~(nan_in(covariance) | expected.may_be_nan) & (expected.df > 0)
        df, most = np.broadcast_to(found.df, has_error.shape)[has_error], expected.df[has_error]
        is_lowered = expected.holds_model_part and has_learnt_effects(case)
        case.assert_close(df, np.minimum(df, most) if is_lowered else most)
    elif expected.holds_model_part and has_learnt_effects(case):
        checked_df(case, query, found.df, np.inf if kind == "model" else expected.df)
    else:
        case.assert_close(found.df, np.inf if case.has_z_tests else expected.df)
    case.assert_close(found.p, 2 * stats.t.sf(np.abs(found.t).T, found.df).T, 1)


def p_of_the_first_smooth(summary):
    lines = summary.splitlines()
    header = next(i for i, line in enumerate(lines) if line.split()[:2] == ["smooth", "dof"])
    return float(lines[header + 1].split()[-1].removeprefix("<"))


@call
def wald(case):
    """Of a term's first coefficients; and of the curve, if it is a smooth one that has a name."""
    oracle, seen = case.oracle, case.is_seen(case.oracle)
    smooths = [f for f, *_ in case.terms if f.kind in ("Spline", "Fourier", "Gaussian")]
    if case.spelling.is_table and smooths and smooths[0].columns == ("t",):
        post = case.post if isinstance(case.y, str) else case.post.target(0)
        p = np.maximum(eqk.infer(post, of="t").wald().p, 1e-16)
        np.testing.assert_allclose(p_of_the_first_smooth(post.summary()), p, rtol=0.005)
    j = case.draw("term", range(len(case.terms)))
    has_lost_an_axis = (oracle.ratios[list(axes_by_term(oracle).get(j, ()))] > 1e6).any()
    if has_lost_an_axis or any(factor.kind == "Spline" for factor in case.terms[j]):
        return  # as α grows, the rank of its coefficients is a matter of rounding
    chosen = np.flatnonzero(coefficients(case)[:, oracle.spans[j]].any(axis=1))[:12]
    found = eqk.infer(case.post, of=[case.post.contrast(coef=i) for i in chosen.tolist()]).wald()
    units = np.eye(len(seen))[seen][1:][chosen]
    units = units[(units @ oracle.axes).any(axis=1)]  # less those that are pinned
    combinations = oracle.determined_combinations(units)
    rank, means = len(combinations), oracle.mean(combinations)
    assert found.df1 == rank
    if not rank or case.residual_df < 0.5:
        assert np.isnan(found.statistic).all()
        return
    whitened = np.linalg.solve(linalg.cholesky(oracle.kernel(combinations, combinations)).T, means)
    statistic = case.shaped(case.betas * np.square(whitened).mean(axis=0))
    case.assert_close(found.statistic, statistic, 1)
    if has_learnt_effects(case):
        assert found.df2 >= 1
    else:
        case.assert_close(found.df2, case.residual_df)
    law = stats.f(rank, found.df2) if found.df2 < np.inf else stats.chi2(rank, scale=1 / rank)
    case.assert_close(found.p, law.sf(statistic), 1)
