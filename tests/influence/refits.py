"""A dense model that is really refitted, and one case of it for each kind of basis."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from dense_model import spline_features
from scipy.linalg import block_diag, null_space

import eqk
from eqk import basis as terms

N, ALPHA, BETA = 48, 0.6, 4.0
KNOTS, CENTERS = np.linspace(-0.8, 1.8, 11), np.array([0.1, 0.5, 0.9])


def _rows(n, seed):
    """Two continuous columns and one of four levels."""
    return np.column_stack([np.random.default_rng(seed).uniform(size=(n, 2)), np.arange(n) % 4])


X, QUERIES = _rows(N, seed=0), _rows(5, seed=1)
_rng = np.random.default_rng(2)
TARGET = 3 + np.sin(5 * X[:, 0]) - X[:, 1] + X[:, 2] / 2 + _rng.normal(scale=0.4, size=N)
WEIGHTS = _rng.uniform(0.3, 3.0, size=N)
GROUPS = _rng.permutation(np.repeat(np.arange(7), [1, 2, 5, 7, 9, 11, 13]))


@dataclass(frozen=True)
class Refittable:
    """A dense model whose coefficients stay in the span of `free` whichever rows are left out."""

    design: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    prior: np.ndarray
    beta: float
    free: np.ndarray

    def without(self, rows):
        weights = self.weights.copy()
        weights[rows] = 0
        return replace(self, weights=weights)

    @property
    def precision(self):
        return self.prior + self.beta * (self.design.T * self.weights) @ self.design

    @property
    def covariance(self):
        return self.free @ np.linalg.solve(self.free.T @ self.precision @ self.free, self.free.T)

    @property
    def gain(self):
        """The matrix that takes the targets to the coefficients."""
        return self.beta * self.covariance @ (self.design.T * self.weights)

    @property
    def coef(self):
        return self.gain @ self.y

    @property
    def residual(self):
        return self.y - self.design @ self.coef

    @property
    def misfit(self):
        return self.beta * self.weights @ self.residual**2 + self.coef @ self.prior @ self.coef

    @property
    def n_flat(self):
        return self.free.shape[1] - np.linalg.matrix_rank(self.free.T @ self.prior @ self.free)


def least_squares(design, y, weights=None):
    m = design.shape[1]
    weights = np.ones(len(y)) if weights is None else weights
    return Refittable(design, y, weights, np.zeros((m, m)), 1.0, np.eye(m))


def with_ones(rows):
    return np.column_stack([np.ones(len(rows)), rows])


def _term(name):
    """Return the library's term, and a function that computes its features without it."""
    random = terms.RandomFourier([0, 1], size=6, lengthscale=0.5)
    return {
        "linear": (terms.Linear(), lambda x: x),
        "slope": (terms.Linear([1]), lambda x: x[:, [1]]),
        "standardized": (terms.Linear(standardize=True), lambda x: x),
        "constant": (terms.Constant(), lambda x: np.ones((len(x), 1))),
        "polynomial": (terms.Polynomial(0, degree=3), lambda x: x[:, [0]] ** [1, 2, 3]),
        "gaussian": (
            terms.Gaussian([0], centers=CENTERS[:, None], width=0.3),
            lambda x: np.exp(-((x[:, [0]] - CENTERS) ** 2) / (2 * 0.3**2)),
        ),
        "sigmoid": (
            terms.Sigmoid(0, centers=CENTERS, width=0.1),
            lambda x: 1 / (1 + np.exp(-(x[:, [0]] - CENTERS) / 0.1)),
        ),
        "fourier": (
            terms.Fourier(0, period=2, order=1),
            lambda x: np.column_stack([np.sin(np.pi * x[:, 0]), np.cos(np.pi * x[:, 0])]),
        ),
        # Only the library knows which frequencies it drew.
        "random": (random, lambda x: random.settle(X)(x)),
        "spline": (
            terms.Spline(0, size=7, knots=KNOTS),
            lambda x: spline_features(x[:, 0], KNOTS),
        ),
        "categorical": (terms.Categorical(2), lambda x: np.eye(4)[x[:, 2].astype(int)]),
        "custom": (terms.Custom(np.sqrt, 3), np.sqrt),
    }[name]


@dataclass(frozen=True)
class Case:
    """One model of X and TARGET, which the library fits and `dense` spells out."""

    terms: tuple = ("linear",)
    alpha: float | None = ALPHA
    beta: float | None = BETA
    intercept: bool = True
    weighted: bool = True

    @property
    def weights(self):
        return WEIGHTS if self.weighted else None

    @property
    def coefs(self):
        """The part of the dense coefficients that `Posterior.coef` reports."""
        return slice(int(self.intercept), None)

    def features(self, rows):
        features = np.hstack([_term(name)[1](rows) for name in self.terms])
        return with_ones(features) if self.intercept else features

    def dense(self, alpha, beta):
        weights = WEIGHTS if self.weighted else np.ones(N)
        priors, spans = ([0.0], [1.0]) if self.intercept else ([], [])
        for name, strength in zip(self.terms, np.broadcast_to(alpha, len(self.terms)), strict=True):
            features = _term(name)[1](X)
            root = span = np.eye(features.shape[1])
            if name == "spline":
                root = np.diff(root, 2, axis=0)
                span = null_space([weights @ features]) if self.intercept else span
            elif name == "standardized":
                root = root * np.sqrt(np.cov(features.T, aweights=weights, ddof=0).diagonal())
            elif name == "categorical" and strength == 0 and self.intercept:
                span = span[:, 1:]
            priors.append(strength * root.T @ root)
            spans.append(span)
        prior, free = block_diag(*priors), block_diag(*spans)
        return Refittable(self.features(X), TARGET, weights, prior, beta, free)


CASES = {
    "least squares": Case(alpha=0, beta=None, weighted=False),
    "weighted least squares": Case(alpha=0, beta=None),
    "ridge": Case(weighted=False),
    "weighted ridge": Case(),
    "learnt": Case(alpha=None, beta=None),
    "no intercept": Case(("constant", "linear"), intercept=False),
    "fixed effects": Case(("slope", "categorical"), alpha=0, beta=None),
    "additive": Case(("spline", "slope", "categorical"), alpha=None, beta=None),
    "spline without intercept": Case(("spline",), intercept=False),
    **{name: Case((name,)) for name in ("standardized", "polynomial", "gaussian", "sigmoid")},
    **{name: Case((name,)) for name in ("fourier", "random", "spline", "categorical", "custom")},
}


@cache
def fitted(name, backend):
    """Return the case, its posterior, and the dense model at the posterior's α and β."""
    case = CASES[name]
    first, *others = (_term(term)[0] for term in case.terms)
    options = {key: getattr(case, key) for key in ("alpha", "beta", "intercept", "weights")}
    with eqk.config(backend=backend):
        post = eqk.fit(X, TARGET, basis=sum(others, first), **options)
    return case, post, case.dense(post.alpha, post.beta)
