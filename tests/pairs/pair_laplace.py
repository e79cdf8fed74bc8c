"""The families from SciPy's distributions, and a dense Newton fit. It imports nothing of eqk."""

from functools import cached_property

import numpy as np
from scipy import linalg, optimize, stats


class Law:
    """A family of the log link. Its functions of η are at weight 1 and β = 1."""

    link, most = "log", np.inf
    mean = slope = staticmethod(np.exp)

    def score(self, y, eta):
        return (y - self.mean(eta)) * self.slope(eta) / self.variance(eta)

    def information(self, eta):
        return self.slope(eta) ** 2 / self.variance(eta)

    def observed(self, y, eta, h=1e-3):
        near, far = (self.score(y, eta - k * h) - self.score(y, eta + k * h) for k in (1, 2))
        return (8 * near - far) / (12 * h)

    def saturated(self, y, weights):
        return self.log_density(y, np.log(np.maximum(y, 1e-300)), weights, 1)


class Counts(Law):
    def __init__(self, theta=None):
        self.name = "poisson" if theta is None else "negative_binomial"
        self.theta = theta or np.inf

    def variance(self, eta):
        return np.exp(eta) * (1 + np.exp(eta) / self.theta)

    def target(self, eta, weights, beta):
        """Return a distribution, its arguments, and what a draw of it is divided by."""
        if self.theta == np.inf:
            return stats.poisson, (np.exp(eta),), 1
        return stats.nbinom, (self.theta, 1 / (1 + np.exp(eta) / self.theta)), 1

    def log_density(self, y, eta, weights, beta):
        law, arguments, _ = self.target(eta, weights, beta)
        return weights * law.logpmf(y, *arguments)


class Amounts(Law):
    name = "gamma"

    def variance(self, eta):
        return np.exp(2 * eta)

    def target(self, eta, weights, beta):
        return stats.gamma, (beta * weights, 0, np.exp(eta) / (beta * weights)), 1

    def log_density(self, y, eta, weights, beta):
        return stats.gamma.logpdf(y, *self.target(eta, weights, beta)[1])


class Shares(Law):
    name, most = "binomial", 1

    def __init__(self, link):
        self.link, self._law = link, {"logit": stats.logistic, "probit": stats.norm}[link]
        self.mean, self.slope = self._law.cdf, self._law.pdf

    def variance(self, eta):
        return self.mean(eta) * self.mean(-eta)

    def _hazards(self, eta):
        return np.exp(self._law.logpdf(eta) - self._law.logcdf([eta, -eta]))

    def score(self, y, eta):
        up, down = self._hazards(eta)
        return y * up - (1 - y) * down

    def information(self, eta):
        return self._hazards(eta).prod(axis=0)

    def target(self, eta, weights, beta):
        return stats.binom, (weights, self.mean(eta)), weights

    def saturated(self, y, weights):
        """A weight need not be whole where the target is 0 or 1."""
        return np.where(y % 1, stats.binom.logpmf(np.rint(y * weights), weights, y), 0)

    def log_density(self, y, eta, weights, beta):
        up, down = self._law.logcdf([eta, -eta])
        own = y * up + (1 - y) * down + stats.bernoulli.entropy(y)
        return self.saturated(y, weights) + weights * own


class Cone:
    """The directions of the flat coordinates along which no row's likelihood falls."""

    def __init__(self, law, oracle, y):
        self._axes = oracle.axes[:, oracle.penalty == 0]
        rows = np.nan_to_num(oracle.design) @ self._axes
        sides = oracle.counts * (1.0 * (y == law.most) - (y == 0))
        free = linalg.null_space(rows[oracle.counts & (sides == 0)], 1e-11)
        self._axes, self.signs = self._axes @ free, np.zeros(len(y))
        self._rows = np.round(sides[:, None] * rows @ free, 12)[sides != 0]
        count, width = self._rows.shape
        if count and width:  # each row gains up to 1, and any that can gain does
            costs, bounds = np.repeat([0, -1], [width, count]), [(None, None)] * width
            falls = np.hstack([-self._rows, np.eye(count)])
            found = optimize.linprog(
                costs, falls, np.zeros(count), bounds=bounds + [(0, 1)] * count
            )
            self._gains = np.rint(found.x[width:])
            self.signs[sides != 0] = sides[sides != 0] * self._gains

    def may_rise(self, features):
        """Return whether some way to the limit takes a row's η to infinity."""
        rows = np.vstack([self._rows, np.round(features @ self._axes, 12)])
        least = np.append(self._gains, 1)
        return optimize.linprog(0 * rows[0], -rows, -least, bounds=(None, None)).success


class Mode:
    """The fit of a law at given precisions. `plain` is an oracle of the weights that were given."""

    def __init__(self, law, plain, y, offsets, beta, *, near=None, ratios=None):
        self.law, self.plain, self.y, self.offsets, self.beta = law, plain, y, offsets, beta
        self.cone = near.cone if near else Cone(law, plain, y)
        self.is_separated = self.cone.signs != 0
        self._rest = rest = near._rest if near else plain.without(self.is_separated)
        self._penalty = (rest.ratios if ratios is None else ratios) @ rest.units
        self._root, self._counts = rest._root, rest.counts  # in whose columns the steps are taken
        self._rows = rest.design[rest.counts] @ rest.half
        self._prior = self._root.T * self._penalty @ self._root
        self._own = y[rest.counts], offsets[rest.counts], rest.weights[rest.counts]
        self._point = self._climbed(near._point if near else np.zeros(len(self._prior)))
        self.m = rest.half @ self._point
        self.eta = rest.design @ self.m + offsets

    def at(self, law=None, ratios=None):
        own = self.plain, self.y, self.offsets, self.beta
        return Mode(law or self.law, *own, near=self, ratios=ratios)

    def without(self, rows):
        return Mode(self.law, self.plain.without(rows), self.y, self.offsets, self.beta)

    def _height(self, point):
        y, offsets, weights = self._own
        with np.errstate(all="ignore"):
            densities = self.law.log_density(y, self._rows @ point + offsets, weights, self.beta)
        return densities.sum() - self.beta * point @ self._prior @ point / 2

    def _curvature(self, eta):
        y, _, weights = self._own
        return self._rows.T * (weights * self.law.observed(y, eta)) @ self._rows + self._prior

    def _climbed(self, point):
        y, offsets, weights = self._own
        for _ in range(300):
            eta = self._rows @ point + offsets
            gradient = weights * self.law.score(y, eta) @ self._rows - self._prior @ point
            step = np.linalg.solve(self._curvature(eta), gradient)
            move = np.abs(self._rows @ step).max()
            if move < 1e-7:
                return point + step
            height = self._height(point) - 1e-9 if move > 0.1 else None
            while height is not None and not self._height(point + step) >= height:
                step /= 2
            point = point + step
        raise AssertionError("The oracle has not converged.")

    @cached_property
    def log_evidence(self):
        """Where the rows leave a direction open, it is right but for a constant."""
        curvature = self.beta * self._curvature(self.eta[self._counts])
        volume = np.linalg.slogdet(curvature)[1]
        seen = self._rest.rows.any(axis=0) | (self._penalty > 0)
        if seen.sum() == len(curvature):
            volume -= 2 * np.linalg.slogdet(self._root[seen])[1]
        prior = np.log(self.beta * self._penalty[self._penalty > 0]).sum()
        flat = self._rest.n_flat * np.log(2 * np.pi)
        return self._height(self._point) + (prior - volume + flat) / 2

    def _working(self, information):
        with np.errstate(all="ignore"):
            targets = self.eta - self.offsets + self.law.score(self.y, self.eta) / information
        weights = np.where(self._counts, self._rest.weights * information, 0)
        return self._rest.of_response(targets[:, None], weights)

    @cached_property
    def expected(self):
        """The working model of the posterior."""
        return self._working(self.law.information(self.eta))

    @cached_property
    def observed(self):
        """That of the evidence."""
        return self._working(self.law.observed(self.y, self.eta))

    @property
    def deviances(self):
        """Those of the rows that count. A gamma's weight is its shape."""
        (y, _, weights), eta = self._own, self.eta[self._counts]
        return 2 * (self.law.saturated(y, weights) - self.law.log_density(y, eta, weights, 1))

    @property
    def pearson(self):
        (y, _, weights), eta = self._own, self.eta[self._counts]
        return weights @ ((y - self.law.mean(eta)) ** 2 / self.law.variance(eta))

    def link(self, features, offsets):
        """Return η: its limit if every way there gives the same, and NaN if they differ."""
        eta = np.where(self._rest.determines(features), features @ self.m + offsets, np.nan)
        is_known = self.plain.determines(features) & ~np.isnan(features[:, 0])
        for i in np.flatnonzero(np.isnan(eta) & is_known):
            rises, falls = (self.cone.may_rise(sign * features[i]) for sign in (1, -1))
            eta[i] = np.nan if rises == falls else np.inf if rises else -np.inf
        return eta
