"""The model written out with whole matrices, as the oracle for tests. It imports nothing of eqk."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.interpolate import BSpline


class Term(NamedTuple):
    """Features with prior precision alpha·rootᵀ·root; `root=None` is the identity."""

    features: Callable
    alpha: float
    root: np.ndarray | None = None
    sums_to_zero: bool = False  # over the weighted training rows, when there is an intercept
    beyond: Callable | None = None  # a row's distance from a spline's range, in pieces


def linear_term(alpha, columns=slice(None)):
    return Term(lambda X: np.asarray(X, dtype=float)[:, columns], alpha)


def categorical_term(alpha, column, levels):
    return Term(lambda X: (X[:, [column]] == np.asarray(levels)).astype(float), alpha)


def spline_term(alpha, column, knots):
    differences = np.diff(np.eye(len(knots) - 4), 2, axis=0)

    def beyond(X):
        return (X[:, column] - np.clip(X[:, column], knots[3], knots[-4])) / (knots[4] - knots[3])

    return Term(lambda X: spline_features(X[:, column], knots), alpha, differences, True, beyond)


def walk_covariance(term, X1, X2):
    """What a spline with a prior adds beyond its range."""
    if term.beyond is None or not term.alpha:
        return np.zeros((len(X1), len(X2)))
    a, b = term.beyond(X1)[:, None], term.beyond(X2)
    near, far = np.minimum(abs(a), abs(b)), np.maximum(abs(a), abs(b))
    return (a * b > 0) * near**2 * (3 * far - near) / (6 * term.alpha)


def gaussian_term(alpha, columns, centers, width):
    def features(X):
        squared = ((X[:, None, columns] - centers) ** 2).sum(axis=2)
        return np.exp(-squared / (2 * width**2))

    return Term(features, alpha)


def even_knots(size, low=0.0, high=1.0):
    """The size + 4 evenly spaced knots of a cubic spline over low…high."""
    return low + (high - low) * np.arange(-3, size + 1) / (size - 3)


def spline_features(x, knots):
    """Cubic B-splines, continued along their tangents outside the knots' range."""
    splines = BSpline(knots, np.eye(len(knots) - 4), 3)
    inside = np.clip(x, knots[3], knots[-4])
    return splines(inside) + (x - inside)[:, None] * splines(inside, nu=1)


class DenseModel:
    """The posterior at fixed precisions, from a QR factorisation of the whole design matrix.

    `m` and `S` have the intercept first; `coef` and `coef_covariance` leave it out.
    """

    def __init__(self, terms, X, y, *, beta, weights=None, intercept=True):
        constant = [Term(lambda X: np.ones((len(X), 1)), 0.0)] if intercept else []
        self.terms, self.beta, self.first = constant + list(terms), beta, len(constant)
        self.weights = w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        blocks = [term.features(X) for term in self.terms]
        self.design = np.hstack(blocks)
        edges = np.cumsum([0] + [block.shape[1] for block in blocks])
        self.spans = [slice(a, b) for a, b in pairwise(edges)]

        frees, self.roots, self.ranks, log_prior = [], [], [], 0.0
        for term, block in zip(self.terms, blocks, strict=True):
            identity = np.eye(block.shape[1])
            constrained = term.sums_to_zero and intercept
            frees.append(linalg.null_space([w @ block]) if constrained else identity)
            self.roots.append(np.sqrt(term.alpha) * (identity if term.root is None else term.root))
            singular = linalg.svdvals(self.roots[-1] @ frees[-1])
            self.ranks.append(np.count_nonzero(singular))
            log_prior += np.log(singular[singular > 0]).sum()
        free, root = linalg.block_diag(*frees), linalg.block_diag(*self.roots)

        scale = np.sqrt(beta * w)
        # The prior goes first: under a huge alpha, QR is accurate only with the heavy rows on top.
        stacked = np.vstack([root, scale[:, None] * self.design]) @ free
        target = np.r_[np.zeros(len(root)), scale * y]
        upper = np.linalg.qr(np.column_stack([stacked, target]), mode="r")
        size = free.shape[1]
        self.half = free @ linalg.solve_triangular(upper[:size, :size], np.eye(size))
        self.m, self.S = self.half @ upper[:size, size], self.half @ self.half.T
        self.coef, self.coef_covariance = self.m[self.first :], self.S[self.first :, self.first :]

        self.residual = y - self.design @ self.m
        self.rss = w @ self.residual**2
        self.leverage = beta * w * ((self.design @ self.half) ** 2).sum(axis=1)
        self.dof, self.n_rows = self.leverage.sum(), np.count_nonzero(w)
        self.n_flat = size - sum(self.ranks)
        self.log_evidence = (
            log_prior
            + np.log(scale[w > 0]).sum()
            - np.log(np.abs(np.diag(upper)[:size])).sum()
            - (beta * self.rss + ((root @ self.m) ** 2).sum()) / 2
            - (self.n_rows - self.n_flat) * np.log(2 * np.pi) / 2
        )

    def features(self, X):
        return np.hstack([term.features(X) for term in self.terms])

    def predict(self, X):
        return self.features(X) @ self.m

    def latent_std(self, X):
        walks = sum(walk_covariance(term, X, X).diagonal() for term in self.terms)
        return np.sqrt(np.square(self.features(X) @ self.half).sum(axis=1) + walks)

    def covariance(self, X1, X2):
        walks = sum(walk_covariance(term, X1, X2) for term in self.terms)
        return self.features(X1) @ self.S @ self.features(X2).T + walks

    def smoother(self, X):
        return self.beta * self.features(X) @ self.S @ self.design.T * self.weights

    def term_curve(self, index, X):
        """The mean and standard deviation of one term's part of the prediction."""
        span = self.spans[self.first + index]
        term = self.terms[self.first + index]
        features, walk = term.features(X), walk_covariance(term, X, X).diagonal()
        variance = np.square(features @ self.half[span]).sum(axis=1) + walk
        return features @ self.m[span], np.sqrt(variance)

    def alpha_gradient(self, index):
        """The derivative of the log evidence by one term's log alpha."""
        j = self.first + index
        root, span = self.roots[j], self.spans[j]
        expected = ((root @ self.m[span]) ** 2).sum() + ((root @ self.half[span]) ** 2).sum()
        return (self.ranks[j] - expected) / 2

    def beta_gradient(self):
        """The derivative of the log evidence by log beta."""
        return (self.n_rows - self.dof - self.beta * self.rss) / 2


def regression_rows(n, m, *, noise=0.1, seed=0):
    """Standard normal columns, and a target with coefficients 1, 2, … m."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, m))
    return X, X @ np.arange(1.0, m + 1) + noise * rng.standard_normal(n)


def assert_close(actual, expected, tolerance=1e-10):
    """Assert equal shapes, and an error within `tolerance` of the largest expected entry."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    scale = np.abs(expected[~np.isnan(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def assert_matches_dense(post, dense, queries, tolerance=1e-10):
    """Assert that a posterior is the dense model's."""
    result = post.predictive(queries)
    assert post.n_rows == dense.n_rows
    assert_close(post.coef, dense.coef, tolerance)
    assert_close(post.coef_covariance, dense.coef_covariance, tolerance)
    assert_close(post.dof, dense.dof, tolerance)
    assert_close(post.log_evidence, dense.log_evidence, tolerance)
    assert_close(post.predict(queries), dense.predict(queries), tolerance)
    assert_close(result.mean, dense.predict(queries), tolerance)
    assert_close(result.latent_std, dense.latent_std(queries), tolerance)


def assert_same_fit(post, other, tolerance=1e-10):
    """Assert that two posteriors agree; a tolerance of 0 asks for the same bits."""
    assert post.n_rows == other.n_rows
    for name in ("coef", "coef_covariance", "intercept", "alpha", "beta", "dof", "log_evidence"):
        assert_close(getattr(post, name), getattr(other, name), tolerance)
