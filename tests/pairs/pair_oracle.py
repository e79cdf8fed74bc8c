"""The model with whole matrices, and refits by brute force. It imports nothing of eqk.

A table is a dict of float columns, in which a level is its number and NaN is missing. Every level
that could occur has a feature. One that no row has keeps its prior, or is undetermined if flat.
"""

import copy
from collections.abc import Callable
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg

ZERO = 1e-9  # a smaller singular value, of columns of unit length, is rounding


class Factor(NamedTuple):
    """A term that is no product. A term is a tuple of these."""

    kind: str  # the name of its class
    columns: tuple
    features: Callable  # of the matrix of those columns
    options: dict  # of its class, but for alpha
    is_flat: bool = False
    is_pinned: bool = False  # whatever else the model holds

    def at(self, table):
        values = np.column_stack([table[column] for column in self.columns])
        is_missing = np.isnan(values).any(axis=1, keepdims=True)
        return np.where(is_missing, np.nan, self.features(np.nan_to_num(values)))

    @property
    def has_flat_constant(self):
        return self.kind == "Spline" or (self.kind == "Categorical" and self.is_flat)


def features_of(term, table):
    """Return all products of one feature from each factor."""
    rows = [factor.at(table) for factor in term]
    return reduce(lambda a, b: np.hstack([column[:, None] * b for column in a.T]), rows)


def penalties_of(term):
    """Return the places of the factors behind each α: a spline has its own, and the rest share."""
    splines = [[i] for i, factor in enumerate(term) if factor.kind == "Spline"]
    ridges = [i for i, factor in enumerate(term) if factor.kind != "Spline" and not factor.is_flat]
    return sorted([*splines, ridges] if ridges else splines) or [[]]


def axes_of(factor, table, weights, is_constrained):
    """Return orthonormal directions that a factor's coefficients may take, and their penalties."""
    features = np.nan_to_num(factor.at(table))
    axes = np.eye(features.shape[1])
    if factor.kind == "Spline":
        free = linalg.null_space([weights @ features]) if is_constrained else axes
        bends = np.diff(free, 2, axis=0)
        values, vectors = np.linalg.eigh(bends.T @ bends)
        return free @ vectors, np.where(values > ZERO, values, 0)
    if is_constrained or factor.is_pinned:
        first = np.flatnonzero(weights @ features)[0]
        axes = np.delete(axes, factor.options.get("reference", first), axis=1)
    if factor.options.get("standardize"):
        return axes, np.cov(features.T, aweights=weights, ddof=0).diagonal()
    return axes, np.ones(axes.shape[1])


def constrained_factors(terms, intercept):
    """Yield, for each term, which of its factors repeat what the rest of the model gives."""
    for term in terms:
        if len(term) == 1:
            yield [term[0].has_flat_constant and intercept]
        else:
            a, b = term
            yield [a.has_flat_constant and (b,) in terms, b.has_flat_constant and (a,) in terms]


class Oracle:
    """The posterior at given ratios α/β. `m` is its mean, and `half` a root of β·S.

    Both have the constant first, which stays 0 without an intercept. Rows that do not count have
    weight 0, and weights hold any discounts. What the rows leave undetermined is NaN.
    """

    def __init__(self, terms, intercept, ratios, table, targets, weights):
        self.terms, self.table, self.weights = terms, table, weights
        self.design, self.targets = self.features(table), targets
        edges = np.cumsum([1, *(features_of(term, table).shape[1] for term in terms)])
        self.spans = list(map(slice, edges[:-1], edges[1:]))
        axes, self._unit_penalties = [np.ones((1, int(intercept)))], []
        for term, constrained in zip(terms, constrained_factors(terms, intercept), strict=True):
            own = [axes_of(f, table, weights, c) for f, c in zip(term, constrained, strict=True)]
            start = sum(block.shape[1] for block in axes)
            axes.append(reduce(np.kron, [directions for directions, _ in own]))
            for places in penalties_of(term):
                along = [p if i in places[:1] else np.ones_like(p) for i, (_, p) in enumerate(own)]
                self._unit_penalties.append((start, bool(places) * reduce(np.kron, along)))
        self._axes = linalg.block_diag(*axes)
        self._solve(ratios)

    def features(self, table):
        """A row with a missing value is NaN throughout."""
        blocks = [features_of(term, table) for term in self.terms]
        features = np.column_stack([np.ones(len(blocks[0])), *blocks])
        return np.where(np.isnan(features).any(axis=1, keepdims=True), np.nan, features)

    def _solve(self, ratios):
        self.ratios, penalty = ratios, np.zeros(self._axes.shape[1])
        for ratio, (start, unit) in zip(ratios, self._unit_penalties, strict=True):
            penalty[start : start + len(unit)] += ratio * unit
        self.counts = counts = self.weights > 0
        root = np.sqrt(self.weights[counts, None])
        rows, targets = root * self.design[counts] @ self._axes, root * self.targets[counts]
        stacked = np.vstack([rows, np.diag(np.sqrt(penalty))])
        lengths = np.linalg.norm(stacked, axis=0)
        lengths[lengths < ZERO * np.linalg.norm(root)] = np.linalg.norm(root)
        u, s, vt = np.linalg.svd(stacked / lengths, full_matrices=False)
        rank, back = np.count_nonzero(s > ZERO), vt.T / lengths[:, None]
        half = back[:, :rank] / s[:rank]
        coordinates = half @ (u[: len(rows), :rank].T @ targets)
        self.half, self.m = self._axes @ half, self._axes @ coordinates
        self.condition = (s[0] / s[rank - 1]) ** 2
        self._null = self._axes @ np.linalg.qr(back[:, rank:])[0]
        self.n_flat = rank - np.count_nonzero(penalty)
        self.rss = np.square(targets - rows @ coordinates).sum(axis=0)
        self.misfit = self.rss + penalty @ coordinates**2
        self._rows, self._penalty = rows, penalty

    def _refitted(self, ratios, weights):
        other = copy.copy(self)
        other.__dict__.pop("without_each_row", None)
        other.weights = weights
        other._solve(ratios)
        return other

    def at_ratios(self, ratios):
        return self._refitted(ratios, self.weights)

    def without(self, rows):
        """Return the fit without some rows. The priors and the constraints stay."""
        weights = self.weights.copy()
        weights[rows] = 0
        return self._refitted(self.ratios, weights)

    @cached_property
    def without_each_row(self):
        return [self.without(n) if counts else self for n, counts in enumerate(self.counts)]

    def log_evidence(self, betas, n_rows, log_weight):
        """Return log p(t) of each target, with the flat directions integrated out."""
        rows, penalty, spare = self._rows, self._penalty, n_rows - self.n_flat
        axes, flat, _ = np.linalg.svd(rows[:, penalty == 0])
        prior = axes[:, self.n_flat :].T @ rows[:, penalty > 0] / np.sqrt(penalty[penalty > 0])
        spread = np.linalg.svd(prior, compute_uv=False)
        noise = spare * np.log(betas / (2 * np.pi)) + log_weight - betas * self.misfit
        return (noise - np.log1p(spread**2).sum()) / 2 - np.log(flat[: self.n_flat]).sum()

    def determines(self, features):
        return np.abs(features @ self._null).max(axis=1, initial=0) < 1e-6

    def mean(self, features):
        """Return a column for each target, with NaN where the rows leave it undetermined."""
        return np.where(self.determines(features)[:, None], features @ self.m, np.nan)

    def whitened(self, features):
        return np.where(self.determines(features)[:, None], features @ self.half, np.nan)

    def kernel(self, a, b):
        return self.whitened(a) @ self.whitened(b).T

    def variance(self, features):
        """Return β times that of the mean."""
        return np.square(self.whitened(features)).sum(axis=1)

    def smoother(self, features):
        return self.whitened(features) @ (np.nan_to_num(self.design) @ self.half).T * self.weights

    @property
    def leverage(self):
        return np.where(self.counts, self.smoother(self.design).diagonal(), 0)

    @property
    def dof(self):
        return self.leverage.sum()

    @property
    def residual(self):
        return self.targets - self.mean(self.design)

    def left_out(self):
        """Return each row's residual under the fit without it, and β times its mean's variance."""
        pairs = list(zip(self.without_each_row, self.design[:, None], strict=True))
        means = np.vstack([fit.mean(row) for fit, row in pairs])
        return self.targets - means, np.hstack([fit.variance(row) for fit, row in pairs])
