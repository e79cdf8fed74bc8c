"""The calls that are drawn. A new one is a function of the case, marked `@call`."""

import numpy as np
from pair_queries import COMPLETE, EVERY, ROWS, drawn_query, plain_rows
from pair_uncertainty import learnt_terms, model_kernel, satterthwaite
from scipy import stats

import eqk

CALLS = {}


def call(function):
    CALLS[function.__name__] = function
    return function


def of_one_target(case):
    """Return the case for a call that refuses several targets: one of them, or at times all."""
    if isinstance(case.y, str):
        return case
    if (j := case.draw("target", [0, 1, 0, 1, "all"])) == "all":
        case.expect_refusal(r"post\.target")
        return case
    return case.of_target(j)


def own_weights(case, query):
    if query.weights is not None:
        return query.weights
    return np.full(len(query.features), case.typical_weight)


def new_weights(case, query):
    """Return the argument `weights` for a query's rows, and what it stands for."""
    if query.is_noisy and case.draw("new weights", [False, True]):
        weights = np.linspace(0.5, 2, len(query.features))
        return weights, weights
    return None, own_weights(case, query)


def stds(case, query, weights):
    """Return those of the function and of a new target."""
    variance = model_kernel(case.oracle, query, query).diagonal().copy()
    spare = case.counts.sum() - case.oracle.dof
    if case.settings["beta"] is None and spare < 0.5:  # near its rows, an interpolant gives none
        variance[variance < 0.1 * case.counts.sum() / spare / case.typical_weight] = np.nan
    noisy = variance + query.is_noisy / weights
    return np.sqrt(variance[:, None] / case.betas), np.sqrt(noisy[:, None] / case.betas)


def has_learnt_effects(case):
    """Return whether model errors take Satterthwaite's degrees of freedom."""
    return case.learns_alpha and bool(learnt_terms(case.oracle))


def least_df(case, query):
    """Return one less than the features of the smallest random effect that each estimate holds."""
    oracle, seen, sizes = case.oracle, case.is_seen(case.oracle), []
    for j in learnt_terms(oracle):
        span = oracle.spans[j]
        holds = np.abs((query.features * seen)[:, span] @ oracle.axes[span]).max(axis=1) > 1e-9
        per_level = 2 if oracle.terms[j][0].kind == "Slopes" else 1
        sizes.append(np.where(holds, seen[span].sum() // per_level, np.inf))
    return np.maximum(np.nan_to_num(np.min(sizes, axis=0), posinf=0) - 1, 1)


def checked_df(case, query, found, most):
    """Assert that some degrees of freedom are Satterthwaite's, and return them."""
    if case.forgets:  # which leaves no covariance of the targets to compare with
        assert np.all((found >= min(1, most)) & (found <= most + 1e-6))
        return found
    df = satterthwaite(case.oracle, query, case.betas[0], case.settings["beta"] is None)
    df = np.minimum(np.maximum(df, least_df(case, query)), most)
    case.assert_close(1 / found, 1 / (df.min() if np.allclose(df, df[0], 1e-6, 0) else df))
    return found


@call
def predict(case):
    query = drawn_query(case)
    case.assert_close(
        case.post.predict(query.Xq, offset=query.given), case.shaped(case.prediction(query)), 1
    )


@call
def predictive(case, kinds=EVERY):
    query = drawn_query(case, kinds)
    given, weights = new_weights(case, query)
    out = case.new_folder() if case.draw("on disk", [False, False, True]) else None
    found = case.post.predictive(query.Xq, offset=query.given, weights=given, out=out)
    latent, noisy = stds(case, query, weights)
    case.assert_close(found.mean, case.shaped(query.mean(case.oracle)), 1)
    case.assert_close(found.latent_std, case.shaped(latent))
    case.assert_close(found.std, case.shaped(noisy))
    df = max(case.residual_df, case.nu - case.spare)
    if query.is_contrast and has_learnt_effects(case):
        df = checked_df(case, query, eqk.infer(case.post, of=query.Xq).df, np.inf)
    case.assert_close(found.interval(0.9)[1], found.mean + stats.t.ppf(0.95, df) * found.std, 1)


@call
def keep(case):
    if not case.spelling.is_table:
        return
    query, (X, y, sides) = plain_rows(case, "Xq"), case.training()
    mean, ids = case.prediction(query), np.arange(len(query.features))
    predicted = case.post.predict(query.Xq, offset=query.given, keep=["id"])
    case.assert_close(predicted, np.column_stack([ids, mean]))
    forecast = case.post.predictive(query.Xq, offset=query.given, keep=["id"]).to_frame()
    means = np.asarray(case.post.predictive(query.Xq, offset=query.given).mean)
    case.assert_close(forecast.iloc[:, : predicted.shape[1]], np.column_stack([ids, means]))
    checks = eqk.diagnose(case.post, X, y, **sides, keep=["u"]).to_frame()
    case.assert_close(checks["u"], case.table["u"])
    case.assert_close(checks["leverage"], np.where(case.is_dropped, np.nan, case.oracle.leverage))


@call
def export(case):
    query = drawn_query(case, ROWS)
    eqk.export(case.post, path := case.new_folder() / "model.eqk")
    found = eqk.load(path, functions=case.functions).predict(query.Xq, offset=query.given)
    case.assert_close(found, case.shaped(case.prediction(query)), 1)


@call
def update_that_differs(case):
    """New rows must have the model's targets, and weights and an offset if it has them."""
    kind = case.draw("difference", ["weights", "target", "some targets", "offset"])
    table, offset = case.table, case.table["o"] if case.has_offset else None
    y, weights = case.targets_of(table), table["w"]
    if kind == "weights" and case.is_weighted:
        case.expect_refusal("weights")
        weights = None
    elif kind == "target" and case.names_sides and case.y == "y":
        case.expect_refusal("'y2'")
        y = "y2"
    elif kind == "some targets" and case.drops and y.ndim == 2:
        case.expect_refusal("targets")
        y[::2, 1] = np.nan
    elif kind == "offset":
        case.expect_refusal("offset")
        offset = None if case.has_offset else table["o"]
    else:
        return
    X = case.rows(table, "X", {"y2": table["y2"]})
    eqk.update(case.post, X, y, weights=weights, offset=offset)


@call
def sample(case):
    query = drawn_query(case)
    assert_draws(case, query, case.post.sample(query.Xq, 2000, seed=0, offset=query.given))


def assert_draws(case, query, draws):
    draws, count, mean = np.asarray(draws), 2000, query.mean(case.oracle)
    assert draws.shape == (count, *case.shaped(mean).shape)
    errors = (draws.reshape(count, *mean.shape) - mean) * np.sqrt(case.betas)
    is_complete = ~np.isnan(mean[:, 0])
    assert np.array_equal(np.isnan(errors).any(axis=(0, 2)), ~is_complete)
    expected = model_kernel(case.oracle, query, query)[is_complete][:, is_complete]
    sizes = np.sqrt(expected.diagonal()) + 1e-6
    for own in errors[:, is_complete].T:
        gaps = (own @ own.T / count - expected) / np.outer(sizes, sizes)
        assert np.abs(gaps).max() < 6 * np.sqrt(2 / count)  # six standard errors of a variance


def assert_top(case, found, entries, k, by="abs"):
    """Assert the best of each row's entries, in whatever order they tie. NaN is never taken."""
    merit = {"abs": np.abs, "max": np.positive, "min": np.negative}[by]
    is_missing = np.isnan(entries).all(axis=1)
    assert (found.index[is_missing] == -1).all()
    entries, index, value = entries[~is_missing], found.index[~is_missing], found.value[~is_missing]
    scale = np.nanmax(np.abs(entries), initial=1e-3)
    assert all(len(set(row)) == k for row in index.tolist())
    case.assert_close(value, np.take_along_axis(entries, index, axis=1), scale)
    case.assert_close(merit(value), -np.sort(-merit(entries), axis=1)[:, :k], scale)
    squares = np.nansum(entries**2, axis=1)
    case.assert_close(found.share[~is_missing] * squares, np.sum(value**2, axis=1), scale**2)


def whole(case, K, expected):
    case.assert_close(K.to_numpy(), expected)


def in_pieces(case, K, expected):
    case.assert_close(np.vstack([rows for _, rows in K.rows(2)]), expected)
    found = np.full(expected.shape, np.inf)
    for rows, columns, tile in K.tiles():
        found[rows, columns] = tile
    case.assert_close(found, expected)


def sliced(case, K, expected):
    columns = case.draw.rng("columns").integers(expected.shape[1], size=3)
    scale = np.nanmax(np.abs(expected), initial=1e-3)
    case.assert_close(K[::2, columns].T.to_numpy(), expected[::2, columns].T, scale)


def multiplied(case, K, expected):
    V = case.draw.rng("operand").normal(size=(expected.shape[1], 2))
    scale = np.nanmax(np.abs(expected), initial=1e-3)
    case.assert_close(K @ V, expected @ V, scale)
    case.assert_close(K.row_sums(), expected.sum(axis=1), scale)


def ranked(case, K, expected):
    by, k = case.draw("by", ["abs", "max", "min"]), min(3, expected.shape[1])
    assert_top(case, K.top_k(k, by=by), expected, k, by)


def summed_by_group(case, K, expected):
    groups, values = np.arange(expected.shape[1]) % 3, np.linspace(1, 2, expected.shape[1])
    labels, sums = K.sum_by(groups, values=values)
    assert labels.tolist() == sorted(set(groups))
    scale = np.nanmax(np.abs(expected), initial=1e-3)
    case.assert_close(sums, expected * values @ (groups[:, None] == labels), scale)


REDUCTIONS = {
    f.__name__: f for f in (whole, in_pieces, sliced, multiplied, ranked, summed_by_group)
}


@call
def kernel(case):
    a, b = drawn_query(case), drawn_query(case, COMPLETE, "X2")
    expected = model_kernel(case.oracle, a, b)
    case.draw("reduction", REDUCTIONS)(case, case.post.kernel(a.Xq, b.Xq), expected)


@call
def covariance(case):
    case = of_one_target(case)
    query = drawn_query(case)
    K = case.post.covariance(query.Xq)
    expected = model_kernel(case.oracle, query, query) / case.betas[0]
    case.assert_close(K.to_numpy(), expected)
    case.assert_close(K.diagonal(), expected.diagonal())
    if not np.isnan(expected).any():
        values, vectors = K.eigh()
        case.assert_close(vectors * values @ vectors.T, expected)


@call
def smoother(case):
    query, (X, y, sides) = drawn_query(case), case.training()
    K = case.post.smoother(query.Xq, X, y, **sides)
    case.draw("reduction", REDUCTIONS)(case, K, case.oracle.smoother(query.features))


@call
def smoother_transposed(case):
    query, (X, y, sides) = plain_rows(case, "Xq"), case.training()
    K = case.post.smoother(query.Xq, X, y, **sides)
    expected = case.oracle.smoother(query.features)
    V = case.draw.rng("operand").normal(size=len(expected))
    case.assert_close(V @ K, V @ expected)


@call
def leverage(case):
    if case.is_formula:  # it takes only a basis
        return
    table = {column: values[~case.is_dropped] for column, values in case.table.items()}
    options = {"basis": case.basis(None), "intercept": case.settings["intercept"]}
    found = eqk.leverage(case.rows(table, "X"), ridge=0.3, **options)
    ratios = np.full(len(case.oracle.ratios), 0.3)
    expected = case.dense(ratios, 1.0 * ~case.is_dropped).leverage
    case.assert_close(found, expected[~case.is_dropped])
