"""Coordinates u in which constraints are gone and the prior precision is diagonal."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eqk._block import Array
from eqk.basis._design import Design
from eqk.basis._prior import Context, Prior


class _Piece(NamedTuple):
    """One term's coefficients, w[features] = rotation·u[own]."""

    features: slice | Array
    own: slice
    rotation: Array | None  # orthonormal columns; None for the identity


class Coordinates:
    """Maps between z and u. Without an intercept it also takes the shift back out.

    Attributes
    ----------
    penalties : (penalties, coordinates): each one's precision for α = 1, or 0 if its α is 0
    term : each coordinate's term; −1 for the intercept
    """

    def __init__(
        self, design: Design, shift: Array, model: Context, priors: Sequence[Prior] | None = None
    ) -> None:
        """The `priors` may be given, for terms that are part of a larger model."""
        self._depth = design.layout.depth
        self._unshift = None if model.intercept else shift[design.layout.inputs]
        self._target_shift = shift[design.layout.depth :]
        self._parts = [_Piece(slice(0, 1), slice(0, 1), None)] if model.intercept else []
        if priors is None:
            priors = [part.prior(model) for part in design.parts]
        self.priors = priors
        sizes = [int(model.intercept), *(prior.penalties.shape[1] for prior in priors)]
        self._size, start = sum(sizes), sizes[0]
        self.penalties = np.zeros((len(model.alphas), self._size))
        for part, prior in zip(design.parts, priors, strict=True):
            own = slice(start, start + prior.penalties.shape[1])
            features = part.span if prior.kept is None else part.span.start + prior.kept
            self._parts.append(_Piece(features, own, prior.rotation))
            self.penalties[part.penalties, own] = prior.penalties
            start = own.stop
        for penalty, alpha in zip(self.penalties, model.alphas, strict=True):
            if alpha == 0:
                penalty[:] = 0
        self.term = np.arange(-1, len(priors)).repeat(sizes)
        self._kept: Array | None = None
        is_rotated = any(prior.rotation is not None for prior in priors)
        self._is_identity = model.intercept and self._size == self._depth and not is_rotated

    def flat(self) -> Array:
        """Return the coordinates that no penalty reaches."""
        return (np.add.reduce(self.penalties) == 0).nonzero()[0]

    def keep(self, kept: Array) -> None:
        """Fix all other coordinates at 0."""
        self._kept, self._is_identity = kept, False
        self.penalties, self.term = self.penalties[:, kept], self.term[kept]

    def features_of(self, chosen: Array) -> Array:
        """Return the columns of z that some coordinates are, but for those that mix several."""
        found = [np.empty(0, dtype=np.int64)]
        for part in self._parts if len(chosen) else ():
            offsets = chosen[(part.own.start <= chosen) & (chosen < part.own.stop)] - part.own.start
            if part.rotation is not None:
                are_mixed = part.rotation[:, offsets] != 0
                offsets = are_mixed.argmax(axis=0)[are_mixed.sum(axis=0) == 1]
            found.append(np.arange(self._depth)[part.features][offsets])
        return np.concatenate(found)

    def reduce(self, a: Array) -> Array:
        """Turn the columns of `a` from those of the moments' inputs into those of u."""
        if self._is_identity:
            return a
        if self._unshift is not None:
            a = a + a[:, :1] * self._unshift
        columns = [
            a[:, part.features] if part.rotation is None else a[:, part.features] @ part.rotation
            for part in self._parts
        ]
        reduced = np.concatenate(columns, axis=1) if columns else a[:, :0]
        return reduced if self._kept is None else reduced[:, self._kept]

    def unshift_targets(self, targets: Array, constant: Array) -> Array:
        """Turn the columns of the moments' targets into those to fit, given the constant's."""
        if self._unshift is None:
            return targets
        return targets + constant[:, None] * self._target_shift

    def reduce_errors(self, inputs: Array, targets: Array) -> tuple[Array, Array]:
        """Turn the squared errors of the moments' columns into those of u's and the targets'."""
        if self._is_identity:
            return inputs, targets
        if self._unshift is not None:
            targets = targets + inputs[0] * self._target_shift**2
        return np.square(self.reduce(np.diag(np.sqrt(inputs)))).sum(axis=0), targets

    def expand(self, u: Array) -> Array:
        """Turn rows from u into coefficients of [1, φ], shifted only if there is an intercept."""
        if self._is_identity:
            return u
        if self._kept is not None:
            u, kept = np.zeros((self._size, *u.shape[1:])), u
            u[self._kept] = kept
        w = np.zeros((self._depth, *u.shape[1:]))
        for part in self._parts:
            w[part.features] = u[part.own] if part.rotation is None else part.rotation @ u[part.own]
        return w

    def matrix(self) -> sparse.csc_array:
        """Return the matrix by which `expand` multiplies, before any `keep`."""
        inputs, entries = np.arange(self._depth), []
        for part in self._parts:
            if part.rotation is None:
                rows = columns = np.arange(part.own.stop - part.own.start)
                values = np.ones(len(rows))
            else:
                rows, columns = np.nonzero(part.rotation)
                values = part.rotation[rows, columns]
            entries.append((values, inputs[part.features][rows], part.own.start + columns))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        return sparse.csc_array((values, (rows, columns)), (self._depth, self._size))

    def on_moments(self, u: Array) -> Array:
        """Turn rows from u into coefficients of the moments' own shifted [1, φ]."""
        return self.shifted(self.expand(u))

    def shifted(self, w: Array) -> Array:
        """Turn the rows that `expand` gives into coefficients of the moments' own columns."""
        if self._unshift is not None:
            w = np.concatenate([(self._unshift @ w)[None], w[1:]])
        return w

    def fit_on_moments(self, mean: Array, targets: Array | slice = np.s_[:]) -> Array:
        """Return w such that t − [1, φ]·w are the residuals, for the moments' own columns."""
        w = self.on_moments(mean)
        if self._unshift is not None:
            w[0] -= self._target_shift[targets]
        return w
