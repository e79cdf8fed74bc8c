"""Every call that takes rows. Each is given `Rows` and their posterior, and returns arrays."""

import numpy as np
import pytest
from source_kinds import TARGET, WEIGHTS, N, X, summarized

import eqk
from eqk.basis import Linear, Spline

KERNEL = eqk.LinearKernel(2.0)
V = np.random.default_rng(1).normal(size=(N, 2))


def fields(result, names):
    return tuple(getattr(result, name) for name in names.split())


def smoother(rows, post):
    return rows.again(post.smoother, rows.X)


def explain(by):
    return lambda rows, post: fields(
        rows.again(eqk.explain, post, rows.X, k=3, by=by), "index value share"
    )


def explain_with_leverages(rows, post):
    checks = rows.again(eqk.diagnose, post)
    top = rows.again(eqk.explain, post, X[:4], k=3, by="deletion", leverage=checks)
    return fields(top, "index value share")


def leave_group_out(rows, post):
    found = eqk.leave_group_out(post, rows.train, rows.y, rows.groups, weights=rows.weights)
    assert list(found.labels) == ["east", "north", "south", "west"]
    return found.coef, found.prediction


def balance(rows, post):
    pytest.importorskip("pandas")
    options = {"by": rows.groups, "columns": rows.columns[:2], "weights": rows.weights}
    return (eqk.balance(post, "intercept", rows.train, **options).to_numpy()[:, 1:].astype(float),)


def streamed(rows, post):
    K = smoother(rows, post)
    entries = np.zeros((N, N))
    for row_range, column_range, tile in list(K.tiles()):
        entries[row_range, column_range] += tile
    buffered = [block.copy() for _, block in K.rows(out=np.empty((200, N)))]
    return entries, np.vstack([block for _, block in K.rows(200)]), np.vstack(buffered)


def sum_by(rows, post):
    values = TARGET if rows.y is None else rows.y
    return smoother(rows, post).sum_by(rows.groups, values=values)[1:]


def learn(rows, post):
    kern, noise = eqk.LinearKernel.learn(rows.X, TARGET)
    return kern.variance, noise


def several_targets(rows, post):
    y = ["y", "w"] if isinstance(rows.y, str) else np.column_stack([TARGET, WEIGHTS])
    half = eqk.fit(rows.train, y, basis=rows.basis)
    both = eqk.update(half, rows.train, y)
    found = fields(eqk.diagnose(half, rows.train, y), "leverage residual studentized press")
    return *summarized(both), *found, *fields(both.predictive(rows.X), "mean std")


def product(rows, post):
    a, b, _ = rows.columns
    fitted = rows.again(eqk.fit, basis=Spline(a, size=5) * Linear(b), alpha=0.5)
    return *summarized(fitted), rows.again(eqk.diagnose, fitted).leverage


def infer(rows, post):
    kinds = [{}, {"groups": rows.groups}, {"groups": rows.groups, "errors": "CR3"}]
    of = [post.contrast(X[:9]), post.contrast(X[9:20], X[:2])]
    return tuple(rows.again(eqk.infer, post, of=of, **kind).covariance for kind in kinds)


TRAINING_CALLS = {
    "infer": infer,
    "product": product,
    "fit": lambda rows, post: summarized(rows.fit()),
    "accumulate": lambda rows, post: summarized(
        eqk.fit(rows.again(eqk.accumulate, basis=post.basis), alpha=0.5)
    ),
    "update": lambda rows, post: summarized(rows.again(eqk.update, post)),
    "diagnose": lambda rows, post: fields(
        rows.again(eqk.diagnose, post), "leverage residual loo_std studentized cooks_distance press"
    ),
    **{f"explain by {by}": explain(by) for by in ("weight", "contribution", "deletion")},
    "explain with leverages": explain_with_leverages,
    "leave_group_out": leave_group_out,
    "influential_set": lambda rows, post: fields(
        rows.again(eqk.influential_set, post, "intercept", crosses=99, most=6), "index path"
    ),
    "balance": balance,
    "jackknife": lambda rows, post: (
        rows.again(eqk.robust_covariance, post),
        rows.again(eqk.robust_covariance, post, groups=rows.groups),
    ),
    "sandwich": lambda rows, post: (
        rows.again(eqk.robust_covariance, post, groups=rows.groups, kind="sandwich"),
    ),
    "calibrate": lambda rows, post: rows.again(eqk.calibrate, post).interval(rows.X),
    "jackknife+": lambda rows, post: rows.again(eqk.jackknife_plus, post, rows.X),
    "smoother entries": lambda rows, post: (smoother(rows, post), smoother(rows, post).diagonal()),
    "smoother products": lambda rows, post: (smoother(rows, post) @ V, V.T @ smoother(rows, post)),
    "smoother slice": lambda rows, post: (smoother(rows, post)[[299, 0, 130], -5:3:-7].T,),
    "smoother streamed": streamed,
    "sum_by": sum_by,
}

QUERY_CALLS = {
    "default basis": lambda rows, post: summarized(eqk.fit(rows.X, TARGET, weights=WEIGHTS)),
    "several targets": several_targets,
    "settle": lambda rows, post: (rows.basis.settle(rows.X)(rows.X),),
    "predict": lambda rows, post: (post.predict(rows.X),),
    "predictive": lambda rows, post: fields(
        post.predictive(rows.train, weights=rows.weights), "mean std latent_std"
    ),
    "sample": lambda rows, post: (post.sample(rows.X, 2, seed=0),),
    "contrast": lambda rows, post: (post.predict(post.contrast(rows.X)),),
    "term": lambda rows, post: fields(post.predictive(post.term(0, rows.X)), "mean std"),
    "kernel": lambda rows, post: (post.kernel(rows.X).row_sums(), *post.kernel(rows.X).eigh(2)),
    "covariance": lambda rows, post: (post.covariance(rows.X, rows.X)[::9, :],),
    "leverage": lambda rows, post: (eqk.leverage(rows.X),),
    "gram": lambda rows, post: (KERNEL(rows.X), KERNEL.grad_variance(X[:4], rows.X)),
    "normalized": lambda rows, post: fields(KERNEL.normalized(X[:4], rows.X).top_k(3), "index"),
    "vjp": lambda rows, post: KERNEL.vjp(rows.X, X[:2], V),
    "sample_prior": lambda rows, post: (KERNEL.sample_prior(rows.X, 2, seed=0),),
    "condition": lambda rows, post: summarized(KERNEL.condition(rows.X, TARGET, noise_variance=2)),
    "likelihood": lambda rows, post: KERNEL.log_marginal_likelihood(
        rows.X, TARGET, noise_variance=2
    ),
    "learn": learn,
    "squared_distances": lambda rows, post: (eqk.squared_distances(rows.X),),
}
CALLS = TRAINING_CALLS | QUERY_CALLS
