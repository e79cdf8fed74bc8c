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
    is_in_formula: bool = False

    def at(self, table):
        values = np.column_stack([table[column] for column in self.columns])
        is_missing = np.isnan(values).any(axis=1, keepdims=True)
        return np.where(is_missing, np.nan, self.features(np.nan_to_num(values)))

    @property
    def is_category(self):
        return self.kind == "Categorical"

    @property
    def is_random(self):
        return self.is_category and not self.is_flat

    @property
    def is_pinned(self):
        """Whatever else the model holds."""
        return self.is_in_formula and "reference" in self.options

    @property
    def has_flat_constant(self):
        return self.kind == "Spline" or (self.is_category and self.is_flat)


def features_of(term, table):
    """Return all products of one feature from each factor."""
    rows = [factor.at(table) for factor in term]
    return reduce(lambda a, b: np.hstack([column[:, None] * b for column in a.T]), rows)


def penalties_of(term):
    """Return the places of the factors behind each α: a spline has its own, and the rest share."""
    if term[0].kind == "Slopes":  # one for each axis of a level's intercept and slope
        return [[1], [1]]
    splines = [[i] for i, factor in enumerate(term) if factor.kind == "Spline"]
    ridges = [i for i, factor in enumerate(term) if factor.kind != "Spline" and not factor.is_flat]
    return sorted([*splines, ridges] if ridges else splines) or [[]]


def axes_of(factor, table, weights, is_constrained):
    """Return orthonormal directions that a factor's coefficients may take, and their penalties."""
    features = np.nan_to_num(factor.at(table))
    axes = np.eye(features.shape[1])
    if factor.kind == "Slopes":
        return factor.options.get("frame", axes), np.ones(len(axes))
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
    has_constant = False
    for term in terms:
        if len(term) == 1:
            (a,) = term
            is_repeat = has_constant and a.is_category and a.is_in_formula
            yield [a.has_flat_constant and (intercept or is_repeat)]
            has_constant |= a.has_flat_constant and not a.is_pinned
        else:
            a, b = term
            yield [a.has_flat_constant and (b,) in terms, b.has_flat_constant and (a,) in terms]


class Oracle:
    """The posterior at given ratios α/β. `m` is its mean, and `half` a root of β·S.

    Both have the constant first, which stays 0 without an intercept. Rows that do not count have
    weight 0, and weights hold any discounts. What the rows leave undetermined is NaN.

    The columns of `axes` are the coordinates, in which the prior is the diagonal `penalty`. Each
    belongs to the term that `owner` gives, and `units` are the penalties of each α at 1.
    """

    def __init__(self, terms, intercept, ratios, table, targets, weights):
        self.terms, self.table, self.weights = terms, table, weights
        self.design, self.targets = self.features(table), targets
        edges = np.cumsum([1, *(features_of(term, table).shape[1] for term in terms)])
        self.spans = list(map(slice, edges[:-1], edges[1:]))
        axes, units, self.factor_axes = [np.ones((1, int(intercept)))], [], []
        for term, constrained in zip(terms, constrained_factors(terms, intercept), strict=True):
            own = [axes_of(f, table, weights, c) for f, c in zip(term, constrained, strict=True)]
            self.factor_axes.append(own)
            start = sum(block.shape[1] for block in axes)
            axes.append(reduce(np.kron, [directions for directions, _ in own]))
            for axis, places in enumerate(penalties_of(term)):
                along = [p if i in places[:1] else np.ones_like(p) for i, (_, p) in enumerate(own)]
                along[0] = np.eye(2)[axis] if term[0].kind == "Slopes" else along[0]
                units.append((start, bool(places) * reduce(np.kron, along)))
        self.axes = linalg.block_diag(*axes)
        self.owner = np.arange(-1, len(terms)).repeat([block.shape[1] for block in axes])
        self.units = np.zeros((len(units), len(self.owner)))
        for row, (start, unit) in zip(self.units, units, strict=True):
            row[start : start + len(unit)] = unit
        self._solve(ratios)

    @property
    def has_explained_penalty(self):
        """Whether the flat coordinates span all the columns that some α reaches."""
        columns = self.design[self.weights > 0] @ self.axes
        flat = linalg.orth(columns[:, ~self.units.any(axis=0)], ZERO)
        left = np.linalg.norm(columns - flat @ (flat.T @ columns), axis=0)
        is_explained = left <= ZERO * np.linalg.norm(columns, axis=0).max(initial=0)
        return any(unit.any() and is_explained[unit > 0].all() for unit in self.units)

    def features(self, table):
        """A row with a missing value is NaN throughout."""
        blocks = [features_of(term, table) for term in self.terms]
        features = np.column_stack([np.ones(len(blocks[0])), *blocks])
        return np.where(np.isnan(features).any(axis=1, keepdims=True), np.nan, features)

    def _solve(self, ratios):
        self.ratios, penalty = ratios, ratios @ self.units
        self.counts = counts = self.weights > 0
        root = np.sqrt(self.weights[counts, None])
        rows, targets = root * self.design[counts] @ self.axes, root * self.targets[counts]
        stacked = np.vstack([rows, np.diag(np.sqrt(penalty))])
        lengths = np.linalg.norm(stacked, axis=0)
        lengths[lengths < ZERO * np.linalg.norm(root)] = np.linalg.norm(root)
        u, s, vt = np.linalg.svd(stacked / lengths, full_matrices=False)
        rank, back = np.count_nonzero(s > ZERO), vt.T / lengths[:, None]
        half = back[:, :rank] / s[:rank]
        coordinates = half @ (u[: len(rows), :rank].T @ targets)
        self.half, self.m = self.axes @ half, self.axes @ coordinates
        self.condition = (s[0] / s[rank - 1]) ** 2
        self._null = self.axes @ np.linalg.qr(back[:, rank:])[0]
        self.n_flat = rank - np.count_nonzero(penalty)
        self.rss = np.square(targets - rows @ coordinates).sum(axis=0)
        self.misfit = self.rss + penalty @ coordinates**2
        self.rows, self.penalty, self.coordinates, self._root = rows, penalty, coordinates, half

    def _refitted(self, ratios, **changes):
        other = copy.copy(self)
        vars(other).pop("without_each_row", None)
        vars(other).update(changes)
        other._solve(ratios)
        return other

    def at_ratios(self, ratios):
        return self._refitted(ratios)

    def with_penalties_times(self, scales):
        return self._refitted(self.ratios, units=self.units * scales)

    def of_response(self, targets, weights):
        """Return the fit of other targets and weights. The priors and the constraints stay."""
        return self._refitted(self.ratios, targets=targets, weights=weights)

    def without(self, rows):
        """Return the fit without some rows. The priors and the constraints stay."""
        weights = self.weights.copy()
        weights[rows] = 0
        return self._refitted(self.ratios, weights=weights)

    @cached_property
    def without_each_row(self):
        return [self.without(n) if counts else self for n, counts in enumerate(self.counts)]

    def log_evidence(self, betas, nu, log_weight):
        """Return log p(t) of each target, with the flat directions integrated out."""
        rows, penalty = self.rows, self.penalty
        axes, flat, _ = np.linalg.svd(rows[:, penalty == 0])
        prior = axes[:, self.n_flat :].T @ rows[:, penalty > 0] / np.sqrt(penalty[penalty > 0])
        spread = np.linalg.svd(prior, compute_uv=False)
        noise = nu * np.log(betas / (2 * np.pi)) + log_weight - betas * self.misfit
        return (noise - np.log1p(spread**2).sum()) / 2 - np.log(flat[: self.n_flat]).sum()

    def determines(self, features):
        return np.abs(features @ self._null).max(axis=1, initial=0) < 1e-6

    def determined_combinations(self, features):
        """Return a basis of those combinations of some rows that the data determine."""
        axes, departures, _ = np.linalg.svd(features @ self._null)
        return axes[:, np.count_nonzero(departures > 1e-6) :].T @ features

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

    def prior_loads(self, features):
        return self.whitened(features) @ self._root.T * np.sqrt(self.penalty)

    def prior_part(self, features, term):
        """Return β·cᵀ·S·A·S·c over one term's coefficients."""
        loads = self.prior_loads(features)
        return loads * (self.owner == term) @ loads.T

    def prior_variance(self, features, term):
        """Return β times that of the features' load on a term that has no flat coordinate."""
        own = self.owner == term
        return np.square(features @ self.axes[:, own]) @ (1 / self.penalty[own])

    @property
    def penalised_dofs(self):
        """Each coordinate's degree of freedom, but 0 for a flat one."""
        return (self.penalty > 0) - self.penalty * np.square(self._root).sum(axis=1)

    @property
    def random_terms(self):
        return [j for j, term in enumerate(self.terms) if any(f.is_random for f in term)]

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
