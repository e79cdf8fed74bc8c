"""Each kind of lazy matrix beside the dense array it stands for, and ways to slice both."""

from functools import cache

import numpy as np
from dense_model import DenseModel, categorical_term, even_knots, linear_term, spline_term
from scipy import sparse

import eqk
from eqk.basis import Categorical, Spline

ALPHA, BETA, VARIANCE = 0.7, 3.0, 2.5

_rng = np.random.default_rng(0)
X = _rng.normal(size=(37, 4)) + np.array([0.0, 1.0, -2.0, 5.0])
Y = _rng.normal(size=(23, 4))
TARGET = X @ [1.0, -1.0, 0.5, 2.0] + _rng.normal(size=37)
WEIGHTS = _rng.uniform(0.5, 2.0, size=37)


def ranked(dense, k, by="abs"):
    """Return the indices and values of each row's k best entries, ties to the lower index."""
    loss = {"abs": -np.abs(dense), "max": -dense, "min": dense}[by]
    index = np.argsort(loss, axis=1, kind="stable")[:, :k]
    return index, np.take_along_axis(dense, index, axis=1)


def in_batches(rows, cuts=(0, 1, 8, 20)):
    return lambda: iter(np.split(rows, cuts))


def _linear_kernels():
    kern = eqk.LinearKernel(VARIANCE)
    unit_x, unit_y = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (X, Y))
    holed = np.where(np.arange(X.size).reshape(X.shape) % 3 == 0, 0.0, X)
    return {
        "gram": (kern(X), VARIANCE * X @ X.T),
        "cross_gram": (kern(X, Y), VARIANCE * X @ Y.T),
        "sparse_gram": (kern(sparse.csr_array(holed), Y), VARIANCE * holed @ Y.T),
        "streamed_gram": (kern(in_batches(X)), VARIANCE * X @ X.T),
        "grad_variance": (kern.grad_variance(X, Y), X @ Y.T),
        "normalized": (kern.normalized(X), VARIANCE * unit_x @ unit_x.T),
        "cross_normalized": (kern.normalized(Y, X), VARIANCE * unit_y @ unit_x.T),
    }


def _equivalent_kernels():
    post = eqk.fit(X, TARGET, weights=WEIGHTS, alpha=ALPHA, beta=BETA)
    dense = DenseModel([linear_term(ALPHA)], X, TARGET, beta=BETA, weights=WEIGHTS)
    cross, own = (BETA * dense.covariance(rows, X) for rows in (Y, X))
    streamed = post.smoother(in_batches(Y), in_batches(X), weights=WEIGHTS)
    return {
        "kernel": (post.kernel(X), own),
        "cross_kernel": (post.kernel(Y, X), cross),
        "covariance": (post.covariance(X), own / BETA),
        "smoother": (post.smoother(Y, X, weights=WEIGHTS), cross * WEIGHTS),
        "hat": (post.smoother(X, X, weights=WEIGHTS), own * WEIGHTS),
        "streamed_smoother": (streamed, cross * WEIGHTS),
    }


def _additive_kernels():
    knots = even_knots(8, -1.0, 1.0)
    rows = np.column_stack([np.tanh(X[:, 0]), np.arange(37) % 3])
    basis = Spline(0, size=8, knots=knots) + Categorical(1)
    post = eqk.fit(rows, TARGET, basis=basis, weights=WEIGHTS, alpha=ALPHA, beta=BETA)
    terms = [spline_term(ALPHA, 0, knots), categorical_term(ALPHA, 1, range(3))]
    own = BETA * DenseModel(terms, rows, TARGET, beta=BETA, weights=WEIGHTS).covariance(rows, rows)
    return {
        "additive_kernel": (post.kernel(rows), own),
        "additive_smoother": (post.smoother(rows[:21], rows, weights=WEIGHTS), own[:21] * WEIGHTS),
    }


_BUILDERS = {
    _linear_kernels: "gram cross_gram sparse_gram streamed_gram grad_variance normalized"
    " cross_normalized",
    _equivalent_kernels: "kernel cross_kernel covariance smoother hat streamed_smoother",
    _additive_kernels: "additive_kernel additive_smoother",
}
KINDS = {name: builder for builder, names in _BUILDERS.items() for name in names.split()}
SYMMETRIC = ["gram", "streamed_gram", "normalized", "kernel", "covariance", "additive_kernel"]


@cache
def _built(builder, backend):
    with eqk.config(backend=backend):
        return builder()


def build(kind, backend):
    """Return (lazy matrix, dense array)."""
    return _built(KINDS[kind], backend)[kind]


def mask(length):
    return np.arange(length) % 3 != 1


# A view is a list of steps, each "T" or (rows, columns); a function is given the axis's length.
ALL = slice(None)
VIEWS = {
    "whole": [],
    "transposed": ["T"],
    "steps": [(slice(1, None, 3), slice(-2, 2, -2))],
    "indices": [(np.array([5, -1, 0, 5, 9]), [7, 2, 2, -3, 11, 0])],
    "masks": [(mask, mask)],
    "one_row": [(-4, ALL)],
    "one_column": [(ALL, np.int64(6))],
    "chained": [(slice(2, None), mask), "T", ([8, 1, 3, 3], slice(None, None, -1))],
    "no_rows": [(slice(4, 4), ALL)],
    "no_columns": [(ALL, [])],
}


def view(lazy, dense, steps):
    """Apply the same steps to both. On the dense side every index selects an outer block."""
    for step in steps:
        if step == "T":
            lazy, dense = lazy.T, dense.T
            continue
        axes = list(zip(step, dense.shape, strict=True))
        keys = tuple(key(n) if callable(key) else key for key, n in axes)
        numbers = [np.arange(n)[key].reshape(-1) for key, n in zip(keys, dense.shape, strict=True)]
        lazy, dense = lazy[keys], dense[np.ix_(*numbers)]
    return lazy, dense
