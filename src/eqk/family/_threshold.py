"""Quantiles of a new target, when η is Gaussian.

In every family the target is at most its k-th value exactly when η is below a random threshold,

    V = mode + log(A / a) − log(B / b),     A ~ Gamma(a), B ~ Gamma(b),

whose mode and shapes depend on k. So the cumulative probability is the mean of Φ((V − link) / std).
Panels that end at landmarks of both V and η keep that integrand smooth, whichever is the narrower.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from eqk._numerics.block import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(9)
_SCORES = np.array([-8.0, -5.4, -2.8, 0.0, 2.8, 5.4, 8.0])
_SHOULDER = np.array([-14.0, -6.0, -2.0, 2.0])  # a small shape bends here, well within its spread
TIE = 1e-10  # in normal scores: rounding must not pass over a target whose probability is just p
_FREE_STEPS = 12  # after these, every other step bisects


@dataclass(frozen=True)
class Threshold:
    """A family's threshold. Its functions take each row's weight last."""

    law: Callable[[Array, Array], tuple[Array, Array | float, Array | float]]  # k to mode, a, b
    index: Callable[[Array, Array], Array]  # a mode to k, which need not be whole
    to_link: Callable[[Array], Array] = np.asarray  # V to η's scale, where they differ
    from_link: Callable[[Array], Array] = np.asarray

    def search(
        self, p: float, link: Array, std: Array, weights: Array, first: float, last: Array | float
    ) -> Array:
        """Return the least whole k from `first` to `last` whose cumulative probability reaches p.

        Its normal score is nearly linear in the mode, so secants within a bracket take few steps.
        """
        score, side = special.ndtri(p), 1.0 if p <= 0.5 else -1.0
        low, high = np.full_like(link, first - 1), np.full_like(link, last)
        rows, found = np.arange(len(link)), np.empty_like(link)
        guess = self.from_link(link + score * std)
        _, a, b = self.law(np.clip(self.index(guess, weights), first, high - 1), weights)
        blur = self.from_link(link + std / 2) - self.from_link(link - std / 2)
        noise, beyond = _landmarks(np.array([[score], [score + 0.1]]), 1 / (1 / a + 1 / b), np.inf)
        guess = guess - score * blur + np.copysign(np.hypot(score * blur, noise), score)
        run = np.hypot(blur, (beyond - noise) / 0.1)  # of the mode, for a unit of normal score
        mode = miss = np.zeros_like(link)
        steps = 0
        while len(rows):
            k = np.ceil(self.index(guess, weights))
            k = np.fmin(np.fmax(k, low + _grain(low)), high - _grain(high))
            last_mode, last_miss = mode, miss
            mode, a, b = self.law(k, weights)
            miss = side * special.ndtri(self._tail(side, link, std, mode, a, b)) - score + TIE
            low, high = np.where(miss >= 0, low, k), np.where(miss >= 0, k, high)
            if steps:
                run = (mode - last_mode) / (miss - last_miss)
            guess, steps = mode - miss * run, steps + 1
            least, most = self.law(low, weights)[0], self.law(high, weights)[0]
            is_sound = (run > 0) & (guess >= least) & (guess <= most)
            is_sound &= steps < _FREE_STEPS or steps % 2 == 1
            guess = np.where(is_sound, guess, (least + most) / 2)
            found[rows] = high
            is_open = high - _grain(high) > low
            rows, link, std, weights, low, high, guess, mode, miss = (
                each[is_open] for each in (rows, link, std, weights, low, high, guess, mode, miss)
            )
        return found + 0.0  # never −0

    def _tail(
        self, side: float, link: Array, std: Array, mode: Array, a: Array | float, b: Array | float
    ) -> Array:
        """Return P(V > η), or P(V < η) if `side` is −1."""
        # u = ±(V − mode), with its longer tail to the left. The caps stand in for infinity.
        a, b, _ = np.broadcast_arrays(a, b, mode)
        sign = np.where(a <= b, 1.0, -1.0)
        a, b = np.minimum(np.minimum(a, b), 1e22), np.minimum(np.maximum(a, b), 1e44)
        z = _SCORES[:, None]
        own, of_eta = _landmarks(z, a, b), sign * (self.from_link(link + z * std) - mode)
        edges = np.vstack([own, of_eta, np.tile(_SHOULDER[:, None], len(mode))])
        edges = np.sort(np.clip(edges, own[0], own[-1]).T)
        row, panel = np.nonzero(np.diff(edges) > 0)
        half = (edges[row, panel + 1] - edges[row, panel]) / 2
        u = edges[row, panel] + half * (1 + _NODES[:, None])  # (nodes, panels)
        density = np.exp(a[row] * u - (a + b)[row] * np.log1p((a / (a + b))[row] * np.expm1(u)))
        gap = self.to_link(mode[row] + sign[row] * u) - link[row]
        chance = special.ndtr(gap * (side / np.maximum(std, 1e-300))[row])
        part, whole = (
            np.bincount(row, half * (_WEIGHTS @ each), len(mode))
            for each in (density * chance, density)
        )
        return np.minimum(part / whole, 1.0)


def _landmarks(z: Array, a: Array | float, b: Array | float) -> Array:
    """Return roughly where V − mode has the normal score z."""
    of_a, of_b = (np.abs(z) / np.sqrt(shape) + z**2 / (2 * shape) for shape in (a, b))
    return np.where(z < 0, -of_a - np.log1p(of_b), np.log1p(of_a) + of_b)


def _grain(k: Array) -> Array:
    """Return the least step from k that is worth taking."""
    return np.maximum(np.floor(1e-13 * np.abs(k)), 1.0)
