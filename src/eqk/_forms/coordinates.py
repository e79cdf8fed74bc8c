"""Coordinates u in which constraints are gone and the prior precision is diagonal."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.prior import Context, Prior
from eqk._numerics.block import Array


class _TermMap(NamedTuple):
    """One term's coefficients, w[features] = rotation·u[own]."""

    features: slice | Array
    own: slice
    rotation: Any = None  # dense or sparse; None for the identity
    back: Any = None


class Coordinates:
    """Maps between z and u. Without an intercept it also takes the shift back out.

    Attributes
    ----------
    penalties : (penalties, coordinates): each one's precision for α = 1, or 0 if its α is 0
    term : each coordinate's term; −1 for the intercept
    """

    def __init__(
        self, design: Design, shift: Array, context: Context, priors: Sequence[Prior] | None = None
    ) -> None:
        """The `priors` may be given, for terms that are part of a larger model."""
        self._depth = design.layout.depth
        self._unshift = None if context.intercept else shift[design.layout.inputs]
        self._target_shift = shift[design.layout.depth :]
        self._maps = [_TermMap(slice(0, 1), slice(0, 1))] if context.intercept else []
        if priors is None:
            priors = [part.prior(context) for part in design.parts]
        self.priors = priors
        sizes = [int(context.intercept), *(prior.penalties.shape[1] for prior in priors)]
        self._size, start = sum(sizes), sizes[0]
        self.penalties = np.zeros((len(context.alphas), self._size))
        for part, prior in zip(design.parts, priors, strict=True):
            own = slice(start, start + prior.penalties.shape[1])
            features = part.span if prior.kept is None else part.span.start + prior.kept
            self._maps.append(_TermMap(features, own, prior.rotation, prior.back))
            self.penalties[part.penalties, own] = prior.penalties
            start = own.stop
        for penalty, alpha in zip(self.penalties, context.alphas, strict=True):
            if alpha == 0:
                penalty[:] = 0
        self.term = np.arange(-1, len(priors)).repeat(sizes)
        self._kept: Array | None = None
        is_rotated = any(prior.rotation is not None for prior in priors)
        # Whether u is the features as they stand, after the intercept if there is one.
        self._is_plain = self._size - sizes[0] == self._depth - 1 and not is_rotated

    @property
    def is_identity(self) -> bool:
        """Whether u is the moments' own inputs."""
        return self._is_plain and self._unshift is None

    def flat(self) -> Array:
        """Return the coordinates that no penalty reaches."""
        return (np.add.reduce(self.penalties) == 0).nonzero()[0]

    def keep(self, kept: Array) -> None:
        """Fix all other coordinates at 0."""
        self._kept, self._is_plain = kept if self._kept is None else self._kept[kept], False
        self.penalties, self.term = self.penalties[:, kept], self.term[kept]

    def places(self) -> Array:
        """Return each input's coordinate before any is dropped, or −1 if it is pinned.

        A term that is rotated has its coordinates in the order of its features, if it has as many.
        """
        places = np.full(self._depth, -1)
        for each in self._maps:
            if each.rotation is None or each.rotation.shape[0] == each.rotation.shape[1]:
                places[each.features] = np.arange(each.own.start, each.own.stop)
        return places

    def features_of(self, chosen: Array) -> Array:
        """Return the columns of z that some coordinates are, but for those that mix several."""
        found = [np.empty(0, dtype=np.int64)]
        if not len(chosen):
            return found[0]
        for each in self._maps:
            offsets = chosen[(each.own.start <= chosen) & (chosen < each.own.stop)] - each.own.start
            if each.rotation is not None:
                columns = sparse.csc_array(each.rotation[:, offsets] != 0)
                offsets = columns.indices[columns.indptr[:-1][np.diff(columns.indptr) == 1]]
            found.append(np.arange(self._depth)[each.features][offsets])
        return np.concatenate(found)

    def reduce(self, a: Array) -> Array:
        """Turn the columns of `a` from those of the moments' inputs into those of u.

        The result may be a view of `a`.
        """
        if self.is_identity:
            return a
        if self._unshift is not None and self._unshift.any():
            # In the layout of `a`: adding a large matrix to a transposed one is slow.
            moved = np.multiply(a[:, :1], self._unshift, out=np.empty_like(a))
            a = np.add(moved, a, out=moved)
        if self._is_plain:
            return a[:, 1:]
        columns = [
            a[:, each.features] if each.rotation is None else a[:, each.features] @ each.rotation
            for each in self._maps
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
        if self.is_identity:
            return inputs, targets
        if self._unshift is not None:
            targets = targets + inputs[0] * self._target_shift**2
        return np.square(self.reduce(np.diag(np.sqrt(inputs)))).sum(axis=0), targets

    def expand(self, u: Array) -> Array:
        """Turn rows from u into coefficients of [1, φ], shifted only if there is an intercept."""
        if self.is_identity:
            return u
        if self._kept is not None:
            u, kept = np.zeros((self._size, *u.shape[1:])), u
            u[self._kept] = kept
        w = np.zeros((self._depth, *u.shape[1:]))
        for each in self._maps:
            w[each.features] = u[each.own] if each.rotation is None else each.rotation @ u[each.own]
        return w

    def matrix(self, *, inverse: bool = False) -> sparse.csc_array:
        """Return the matrix by which `expand` multiplies, or that of each prior's `back`."""
        inputs, entries = np.arange(self._depth), []
        for each in self._maps:
            if each.rotation is None:
                rows = columns = np.arange(each.own.stop - each.own.start)
                values = np.ones(len(rows))
            else:
                rotation = sparse.coo_array(each.back if inverse else each.rotation)
                rows, columns, values = rotation.row, rotation.col, rotation.data
            entries.append((values, inputs[each.features][rows], each.own.start + columns))
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        matrix = sparse.csc_array((values, (rows, columns)), (self._depth, self._size))
        return matrix if self._kept is None else matrix[:, self._kept]

    def on_moments(self, u: Array) -> Array:
        """Turn rows from u into coefficients of the moments' own shifted [1, φ]."""
        return self.shifted(self.expand(u))

    def squares_on_moments(self, u: Array) -> Array:
        """Return the sum of squares of each row of `on_moments(u)`, without a copy if possible."""
        if self._is_plain and self._unshift is not None:
            first = self._unshift[1:] @ u
            return np.append(first @ first, np.einsum("ij,ij->i", u, u))
        w = self.on_moments(u)
        return np.einsum("ij,ij->i", w, w)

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
