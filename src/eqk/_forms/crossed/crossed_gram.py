"""A Gram matrix whose sparse inputs are all kept apart."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.part import inputs_of
from eqk._design.products import nonzeros_of
from eqk._numerics.block import Array
from eqk._numerics.csr import narrow_csr
from eqk._numerics.moments.forgetting import LEAST_SQUARES, flush
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import Summed
from eqk._numerics.twins.double_double import multiply
from eqk._support.cached import cached_property
from eqk._support.machine import require_memory

BORDERS_HELD = 8  # copies of the border, at the peak of a solve
_PRECISE_COPIES = 5  # of the sums, at the peak of arithmetic on them


def dense_inputs(design: Design) -> Array:
    """Return the inputs that are not sparse by their terms, whatever holds the rows."""
    return inputs_of(part for part in design.parts if nonzeros_of(part.factors, False) is None)


def require_crossed_room(size: int, depth: int, width: int) -> None:
    """Draw so many bytes for crossed sums, or for the work on them."""
    require_memory(
        size,
        f"The sums of {depth:,} levels and other sparse features with {width:,} dense ones",
        "Use fewer levels, or fewer features and targets beside them.",
    )


@dataclass(eq=False)
class CrossedGram(Summed):
    """The dense inputs' Gram matrix, and the sums of each sparse input, at that matrix's shift.

    Arrays of sums have a plane of values, and in double-double a second one of low parts.
    """

    inputs: Array  # the dense ones
    dense: Gram
    # (planes, depth, columns): products with the dense inputs and the targets, then the square
    table: Array
    starts: Array  # of each input's pairs, which are with later sparse inputs
    columns: Array
    values: Array  # (planes, pairs)

    def __post_init__(self) -> None:
        self.count, self.log_weight = self.dense.count, self.dense.log_weight
        self.discounted_count = self.dense.discounted_count

    @property
    def depth(self) -> int:
        return int(self.table.shape[1])

    @property
    def n_targets(self) -> int:
        return self.dense.n_targets

    @property
    def weight(self) -> float:
        return self.dense.weight

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self.values.nbytes + self.columns.nbytes

    def require_room(self, size: int) -> None:
        """Draw so many bytes for work on these sums."""
        require_crossed_room(size, self.depth, len(self.inputs))

    @property
    def owners(self) -> Array:
        """The earlier input of each pair."""
        return np.repeat(np.arange(self.depth, dtype=np.int32), np.diff(self.starts))

    @cached_property
    def upper(self) -> sparse.csr_array:
        """The pairs, as a triangle."""
        return narrow_csr(self.values[0], self.columns, self.starts, self.depth)

    def _whole(self, of_dense: Array, of_sparse: Array | float = 0.0) -> Array:
        """Return a vector over the inputs and the targets."""
        vector = np.empty(self.depth + self.n_targets)
        vector[: self.depth] = of_sparse
        vector[self.inputs], vector[self.depth :] = np.split(of_dense, [len(self.inputs)])
        return vector

    @cached_property
    def shift(self) -> Array:
        return self._whole(self.dense.shift)

    @cached_property
    def extent(self) -> Array:
        return self._whole(self.dense.extent)

    @cached_property
    def rounded(self) -> Array:
        return self._whole(self.dense.rounded, self.dense.rounded_share * self.table[0, :, -1])

    @cached_property
    def diagonal(self) -> Array:
        return self._whole(self.dense.diagonal, self.table[0, :, -1])

    @cached_property
    def sums(self) -> Array:
        return self._whole(self.dense.sums, self.table[0, :, 0])

    @property
    def is_precise(self) -> bool:
        return self.dense.is_precise

    @property
    def cross(self) -> Array:
        cross = self.table[0, :, len(self.inputs) : -1].copy()
        cross[self.inputs] = self.dense.cross.T
        return cross.T

    def numbers(self, chosen: Array) -> Array:
        """Return each input's place among some, or −1."""
        numbers = np.full(self.depth, -1, dtype=np.int32)
        numbers[chosen] = np.arange(len(chosen))
        return numbers

    def products(self, chosen: Array) -> Array:
        """Return each sparse input's products with some inputs and the targets, by plane."""
        n_dense, numbers = len(self.inputs), self.numbers(chosen)
        if np.array_equal(chosen, self.inputs):
            return self.table[..., :-1]
        shape = len(self.table), self.depth, len(chosen) + self.n_targets
        self.require_room(8 * int(np.prod(shape)))
        out, is_chosen = np.zeros(shape), numbers[self.inputs] >= 0
        out[..., numbers[self.inputs[is_chosen]]] = self.table[..., :n_dense][..., is_chosen]
        out[..., len(chosen) :] = self.table[..., n_dense:-1]
        out[:, chosen, np.arange(len(chosen))] += self.table[:, chosen, -1]
        for own, other in ((self.owners, self.columns), (self.columns, self.owners)):
            pairs = np.flatnonzero(numbers[other] >= 0)
            out[:, own[pairs], numbers[other[pairs]]] = self.values[:, pairs]
        return out

    def gram_of(self, chosen: Array, products: Array) -> Gram:
        """Return the Gram matrix of some inputs, the dense among them, from their `products`."""
        places, depth = self.numbers(chosen)[self.inputs], len(chosen)
        gram = self.dense.moved(np.arange(len(places)), places, depth)
        gram.rounded = self.rounded[np.append(chosen, self.depth + np.arange(self.n_targets))]
        own = np.delete(np.arange(depth), places)
        parts = [gram.hi, gram.low_part] if len(products) > 1 else [gram.hi]
        for part, rows in zip(parts, products[:, chosen[own]], strict=True):
            part[own], part[:, own] = rows[:, : depth + 1], rows.T
        return gram

    def among(self, span: slice) -> Array:
        inputs = np.arange(span.start, span.stop)
        if np.isin(span.start, self.inputs):
            places = np.searchsorted(self.inputs, inputs)
            return self.dense.inputs[np.ix_(places, places)]
        self.require_room(16 * len(inputs) ** 2)
        upper = self.upper[span, span].toarray()
        return upper + upper.T + np.diag(self.diagonal[span])

    def gradient(self, w: Array) -> Array:
        table, of_dense = self.table[0], w[self.inputs]
        with_dense = table[:, : len(of_dense)]
        gradient = table[:, len(of_dense) : -1] - with_dense @ of_dense - table[:, -1:] * w
        gradient -= self.upper @ w + self.upper.T @ w
        gradient[self.inputs] = self.dense.gradient(of_dense) - with_dense.T @ w
        return gradient

    def copy(self) -> Self:
        return replace(self, dense=self.dense.copy())  # the other arrays are never changed

    def target(self, j: int) -> Self:
        kept = np.r_[: len(self.inputs), len(self.inputs) + j, -1]
        return replace(self, dense=self.dense.target(j), table=self.table[..., kept])

    @np.errstate(over="ignore", under="ignore", invalid="ignore")
    def scaled(self, c: float) -> Self:
        self.require_room(_PRECISE_COPIES * self.nbytes)
        table, values = (
            c * own if len(own) == 1 else np.stack(multiply((own[0], own[1]), (c, 0.0)))
            for own in (self.table, self.values)
        )
        is_gone = table[0, :, -1] < LEAST_SQUARES  # a level that has faded
        table[:, is_gone] = values[:, is_gone[self.owners] | is_gone[self.columns]] = 0
        flush(table)
        flush(values)
        return replace(self, dense=self.dense.scaled(c), table=table, values=values)
