"""Coordinates u in which constraints are gone and the prior precision is diagonal."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from eqk._block import Array
from eqk._lapack import svd
from eqk._moments.gram import Gram
from eqk.basis import Categorical, Constant, Linear, Spline, Term
from eqk.basis._design import Design


class _Part(NamedTuple):
    """One term's coefficients, w[features] = rotation·u[own]."""

    features: slice
    own: slice
    rotation: Array | None  # orthonormal columns; None for the identity


class Coordinates:
    """Maps between z and u. Without an intercept it also takes the shift back out.

    Attributes
    ----------
    prior : each coordinate's prior precision for α = 1; 0 where it is flat
    term : each coordinate's term; −1 for the intercept
    """

    def __init__(
        self, design: Design, gram: Gram, alphas: Sequence[float | None], intercept: bool
    ) -> None:
        self._order = design.width + 1
        self._unshift = None if intercept else gram.shift
        self._parts = [_Part(slice(0, 1), slice(0, 1), None)] if intercept else []
        priors = [np.zeros(int(intercept))]
        for index, (term, span) in enumerate(zip(design.terms, design.spans, strict=True)):
            flat = alphas[index] == 0
            if intercept and isinstance(term, Constant):
                raise ValueError("Constant() repeats the intercept. Pass intercept=False with it.")
            if intercept and flat and isinstance(term, Categorical):
                span = slice(span.start + 1, span.stop)
            rotation, prior = _prior_of(term, span, gram, intercept)
            start = self._parts[-1].own.stop if self._parts else 0
            self._parts.append(_Part(span, slice(start, start + len(prior)), rotation))
            priors.append(0 * prior if flat else prior)
        self.prior = np.concatenate(priors)
        self.term = np.arange(-1, len(design.terms)).repeat(list(map(len, priors)))
        self._size = len(self.prior)
        self._kept: Array | None = None
        self._is_identity = intercept and self._size == self._order  # no constraint, so no spline

    def keep(self, kept: Array) -> None:
        """Fix all other coordinates at 0."""
        self._kept, self._is_identity = kept, False
        self.prior, self.term = self.prior[kept], self.term[kept]

    def feature_of(self, coordinate: int) -> int | None:
        """Return the column of z that a coordinate is, unless it mixes several."""
        part = next(part for part in self._parts if coordinate < part.own.stop)
        offset = coordinate - part.own.start
        return part.features.start + offset if part.rotation is None else None

    def reduce(self, a: Array) -> Array:
        """Turn the columns of `a` from those of z into those of u, and the target."""
        if self._is_identity:
            return a
        if self._unshift is not None:
            a = a + a[:, :1] * self._unshift
        columns = [
            a[:, part.features] if part.rotation is None else a[:, part.features] @ part.rotation
            for part in self._parts
        ]
        reduced = np.concatenate([*columns, a[:, -1:]], axis=1)
        return reduced if self._kept is None else reduced[:, np.append(self._kept, self._size)]

    def reduce_errors(self, squares: Array) -> Array:
        """Turn the squared errors of z's columns into those of u's, and the target's."""
        if self._is_identity:
            return squares
        return np.square(self.reduce(np.diag(np.sqrt(squares)))).sum(axis=0)

    def expand(self, u: Array) -> Array:
        """Turn rows from u into coefficients of [1, φ], shifted only if there is an intercept."""
        if self._is_identity:
            return u
        if self._kept is not None:
            u, kept = np.zeros((self._size, *u.shape[1:])), u
            u[self._kept] = kept
        w = np.zeros((self._order, *u.shape[1:]))
        for part in self._parts:
            w[part.features] = u[part.own] if part.rotation is None else part.rotation @ u[part.own]
        return w

    def on_moments(self, u: Array) -> Array:
        """Turn rows from u into coefficients of the moments' own shifted [1, φ]."""
        w = self.expand(u)
        if self._unshift is not None:
            w[0] = self._unshift[:-1] @ w
        return w

    def residual_form(self, u: Array) -> Array:
        """Return v such that z·v is the residual, for the moments' own z."""
        form = np.concatenate((-self.on_moments(u), (1.0,)))
        if self._unshift is not None:
            form[0] += self._unshift[-1]
        return form


def _prior_of(term: Term, span: slice, gram: Gram, intercept: bool) -> tuple[Array | None, Array]:
    size = span.stop - span.start
    if isinstance(term, Spline):
        return _spline_prior(gram.hi[0, span] if intercept else None, size)
    if isinstance(term, Linear) and term._standardize:
        variances = gram.variances()[span]
        squares = gram.raw_squares()[span] / (gram.weight or 1)
        return None, np.where(variances > 0, variances, np.where(squares > 0, squares, 1))
    return None, np.ones(size)


@functools.lru_cache(maxsize=8)
def _second_differences(size: int) -> Array:
    return np.diff(np.eye(size), 2, axis=0)


def _spline_prior(sums: Array | None, size: int) -> tuple[Array, Array]:
    """Diagonalise DᵀD, on the coefficients that are orthogonal to `sums` if those are given."""
    differences, allowed = _second_differences(size), None
    if sums is not None:
        allowed = linalg.qr(sums[:, None], check_finite=False)[0][:, 1:]
        differences = differences @ allowed
    _, values, vectors = svd(differences, full=True)
    rotation = vectors[::-1].T  # the flat directions first
    prior = np.append(np.zeros(len(rotation) - len(values)), values[::-1] ** 2)
    return (rotation if allowed is None else allowed @ rotation), prior
