"""Sums as a sparse block D, its border B and the dense rest's C, whatever holds them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.part import Part, inputs_of
from eqk._forms.crossed.crossed_gram import CrossedGram
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.csr import narrow_csr
from eqk._numerics.elimination.matrices import SparseMatrix, SummedMatrix, without_diagonal
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import EPSILON, PRECISE_ROUNDINGS, Summed
from eqk._numerics.twins.double_double import add, multiply
from eqk._support.cached import cached_property


class Bordered(ABC):
    """The block has coordinates of its own, u, and `mapping`·u are coefficients of the inputs.

    The columns of the border are the rest's inputs, and then the targets.
    """

    def __init__(
        self, gram: Summed, design: Design, parts: Sequence[Part], mapping: sparse.csr_array
    ) -> None:
        self.gram, self.parts, self.mapping = gram, parts, mapping
        places = {part.place for part in parts}
        self.rest_parts = [part for part in design.parts if part.place not in places]
        self.rest_inputs = inputs_of(self.rest_parts)

    @property
    @abstractmethod
    def matrix(self) -> SparseMatrix:
        """D."""

    @property
    @abstractmethod
    def border(self) -> Array:
        """B, for the rest's columns less their means."""

    @property
    @abstractmethod
    def rest(self) -> Gram:
        """C."""

    @property
    def means(self) -> Array:
        """Those of the rest's columns, but 0 for the constant."""
        return np.append(0, self.rest.sums[1:]) / (self.rest.weight or 1)

    @abstractmethod
    def residuals(self, u: Array, *, of_border: bool = True) -> Array:
        """Return B − D·u, or else −D·u, with the digits that the subtraction would cost."""

    @abstractmethod
    def reduced(self, u: Array, penalty: Array, *, precise: bool) -> Gram:
        """Return the Gram matrix of what u leaves of the rest's columns, plus uᵀΛu.

        For the u that solves the border, an error in it counts only by its square.
        """


def _packed(square: Array, depth: int) -> Array:
    """Lay a matrix over inputs and targets out as a `Gram` is."""
    packed = square[:, : depth + 1].copy()
    packed[depth:, depth] = square.diagonal()[depth:]
    return packed


def _unpacked(packed: Array) -> Array:
    """Undo `_packed`, with 0 for the products of two targets."""
    depth, square = packed.shape[1] - 1, np.zeros((len(packed), len(packed)))
    square[:, :depth], square[:depth] = packed[:, :depth], packed[:, :depth].T
    square[depth:, depth:] = np.diag(packed[depth:, depth])
    return square


class BorderedSums(Bordered):
    """Those of a crossed Gram matrix."""

    gram: CrossedGram

    @cached_property
    def _inputs(self) -> Array | None:
        """The inputs that the coordinates are, in order, unless they mix several."""
        mapping = self.mapping
        is_mixed = mapping.nnz > mapping.shape[1] or (mapping.data != 1).any()
        return None if is_mixed else np.flatnonzero(np.diff(mapping.indptr))

    @cached_property
    def matrix(self) -> SummedMatrix:
        gram, mapping, squares = self.gram, self.mapping, self.gram.diagonal[: self.gram.depth]
        if self._inputs is not None:
            return SummedMatrix(squares[self._inputs], _links(gram, self._inputs))
        half = mapping.T @ (gram.upper + sparse.diags_array(squares / 2)) @ mapping
        whole = sparse.csr_array(half + half.T)
        return SummedMatrix(whole.diagonal(), without_diagonal(whole))

    @cached_property
    def _products(self) -> Array:
        return self.gram.products(self.rest_inputs)

    @property
    def border(self) -> Array:
        products, centring = self._products[0], np.eye(len(self.means))
        centring[0] -= self.means
        centred = products @ centring
        return self.mapping.T @ centred if self._inputs is None else centred.take(self._inputs, 0)

    @cached_property
    def rest(self) -> Gram:
        return self.gram.gram_of(self.rest_inputs, self._products)

    def _left(self, w: Array, planes: Array) -> tuple[Array, Array]:
        """Return planes − D·w in the block's inputs, by double-double."""
        gram = self.gram
        own = multiply(_pair(-gram.table[..., -1:]), (w, 0.0))
        hi, lo = map(np.ascontiguousarray, add(_pair(planes), own))
        kernels().subtract_precisely(
            gram.starts, gram.columns, *_pair(gram.values), w, hi, lo, True
        )
        return hi, lo

    def residuals(self, u: Array, *, of_border: bool = True) -> Array:
        hi, lo = self._left(self.mapping @ u, self._products if of_border else np.zeros((1, 1, 1)))
        return self.mapping.T @ (hi + lo)

    def reduced(self, u: Array, penalty: Array, *, precise: bool) -> Gram:
        costs = (u.T * penalty) @ u if penalty.any() else np.zeros((u.shape[1], u.shape[1]))
        hi, lo, sizes = (self._precisely if precise else self._plainly)(self.mapping @ u)
        hi, lo = add((hi, lo), (costs, 0.0))
        gone = np.flatnonzero(hi.diagonal() < 0)  # by rounding, where the block explains a column
        hi[gone, gone] = lo[gone, gone] = 0
        rest, share = self.rest, self.rest.rounded_share
        rounded = (share + PRECISE_ROUNDINGS * EPSILON if precise else 1) * sizes + costs.diagonal()
        hi, lo = (_packed(np.tril(own) + np.tril(own, -1).T, rest.depth) for own in (hi, lo))
        return replace(rest, hi=hi, lo=lo, rounded=rounded)

    def _plainly(self, w: Array) -> tuple[Array, Array, Array]:
        """Return the reduced matrix, its low part, and the squares that have cancelled in it.

        A category's mean effect is first handed to the constant, which changes no row. Otherwise
        all levels would carry the reference's effect, and the constant would cancel in full.
        """
        gram, products, mix = self.gram, self._products[0], np.eye(w.shape[1])
        for part in self.parts:
            if part.sums_to_one and gram.weight:
                means = gram.sums[part.span] @ w[part.span] / gram.weight
                w[part.span] -= means
                mix[0] -= means
        squares = gram.diagonal[: gram.depth]
        between, own = (w.T @ products) @ mix, w.T @ (gram.upper @ w)
        diagonal = (w.T * squares) @ w
        square = mix.T @ _unpacked(self.rest.hi) @ mix - between - between.T
        sizes = np.square(mix.T) @ np.maximum(self.rest.rounded, self.rest.diagonal)
        sizes += EPSILON * self.rest.diagonal  # for a column of which only rounding is left
        return square + own + own.T + diagonal, 0 * square, sizes + diagonal.diagonal()

    def _precisely(self, w: Array) -> tuple[Array, Array, Array]:
        """It is (C − Bᵀw)ᵀ − (B − D·w)ᵀw. Under a rotation, even the last has terms that cancel."""
        rest, depth = self.rest, self.gram.depth
        hi, lo = _unpacked(rest.hi), _unpacked(rest.low_part)
        row = np.array([0, depth]), np.arange(depth, dtype=np.int32)
        for planes in _pair(self._products), self._left(w, self._products):
            hi, lo = hi.T.copy(), lo.T.copy()
            for j in range(len(hi)):
                high, low = (plane[:, j].copy() for plane in planes)
                kernels().subtract_precisely(*row, high, low, w, hi[j, None], lo[j, None], False)
        return hi, lo, rest.diagonal + self.gram.table[0, :, -1] @ np.square(w)


def _pair(planes: Array) -> tuple[Array, Array]:
    return planes[0], planes[1] if len(planes) > 1 else np.zeros_like(planes[0])


def _links(gram: CrossedGram, inputs: Array) -> sparse.csr_array:
    """Return the pairs among some inputs, which ascend, on both sides of the diagonal."""
    starts, room = np.empty(len(inputs) + 1, np.int64), 2 * len(gram.columns)
    gram.require_room(12 * room)
    columns, values = np.empty(room, np.int32), np.empty(room)
    pairs = gram.starts, gram.columns, gram.values[0]
    kernels().mirror_links(*pairs, gram.numbers(inputs), starts, columns, values)
    return narrow_csr(values[: starts[-1]], columns[: starts[-1]], starts, len(inputs))
