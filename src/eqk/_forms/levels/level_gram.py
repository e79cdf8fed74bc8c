"""The Gram matrix of a split design."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eqk._forms.levels.level_rows import LevelRows, per_level
from eqk._forms.levels.split import Split
from eqk._numerics.block import Array
from eqk._numerics.moments.forgetting import LEAST_SQUARES, flush
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import Summed
from eqk._numerics.twins.double_double import multiply
from eqk._support.cached import cached_property
from eqk._support.machine import require_memory

# Of an array, at the peak of arithmetic on it.
_PLAIN_COPIES, PRECISE_COPIES = 2, 9


def require_level_room(size: int, split: Split, n_levels: int) -> None:
    """Draw so many bytes for sums by level, or for the work on them."""
    require_memory(
        size,
        f"The sums of {n_levels:,} levels of {split.column!r} with {split.rest.width:,} other "
        "features",
        "Use fewer levels, or fewer features and targets beside them.",
    )


class LevelArrays(NamedTuple):
    """D and B, or their low parts."""

    table: Array  # (levels, slots, columns): products with the dense inputs, targets and slots
    values: Array  # (slots, entries): those with the sparse inputs


@dataclass(eq=False)
class LevelGram(Summed):
    """The rest's Gram matrix, and the sums of each level, at the rest's shift."""

    split: Split
    rest: Gram
    hi: LevelArrays
    lo: LevelArrays | None
    starts: Array  # of each level's sparse entries
    columns: Array  # of each entry, counted among the sparse inputs

    def __post_init__(self) -> None:
        rest = self.rest
        self.count, self.log_weight = rest.count, rest.log_weight
        self.discounted_count = rest.discounted_count

    @property
    def nbytes(self) -> int:
        """The size of `hi`."""
        return self.hi.table.nbytes + self.hi.values.nbytes

    def require_room(self, size: int) -> None:
        """Draw so many bytes for work on these sums."""
        require_level_room(size, self.split, len(self.hi.table))

    def rows_of(self, sums: LevelArrays) -> LevelRows:
        """Return B."""
        dense = sums.table[..., : -self.split.n_slots].swapaxes(0, 1)
        return LevelRows(dense, self.starts, self.columns, sums.values, self.split.are_sparse)

    def blocks_of(self, sums: LevelArrays) -> Array:
        """Return D: (slots, slots, levels)."""
        return sums.table[..., -self.split.n_slots :].transpose(1, 2, 0)

    @property
    def depth(self) -> int:
        return self.split.design.layout.depth

    @property
    def n_targets(self) -> int:
        return self.rest.n_targets

    @property
    def weight(self) -> float:
        return self.rest.weight

    def _whole(self, of_rest: Array, of_levels: Array | None = None) -> Array:
        """Return a vector over the design's inputs and the targets."""
        vector = np.zeros(self.depth + self.n_targets)
        vector[self.split.rest_inputs] = of_rest[: self.rest.depth]
        vector[self.depth :] = of_rest[self.rest.depth :]
        if of_levels is not None:
            vector[self.split.level_inputs] = of_levels
        return vector

    @cached_property
    def level_squares(self) -> Array:
        """The diagonal of D: (slots, levels)."""
        return np.ascontiguousarray(self.blocks_of(self.hi).diagonal().T)

    @cached_property
    def shift(self) -> Array:
        return self._whole(self.rest.shift)

    @cached_property
    def extent(self) -> Array:
        return self._whole(self.rest.extent)

    @cached_property
    def rounded(self) -> Array:
        return self._whole(self.rest.rounded, self.rest.rounded_share * self.level_squares)

    @cached_property
    def diagonal(self) -> Array:
        return self._whole(self.rest.diagonal, self.level_squares)

    @cached_property
    def sums(self) -> Array:
        return self._whole(self.rest.sums, self.hi.table[..., 0].T)

    @property
    def is_precise(self) -> bool:
        return self.rest.is_precise

    @property
    def cross(self) -> Array:
        cross = np.zeros((self.depth, self.n_targets))
        cross[self.split.rest_inputs] = self.rest.cross.T
        cross[self.split.level_inputs] = self.rows_of(self.hi).targets
        return cross.T

    def among(self, span: slice) -> Array:
        inputs = np.arange(span.start, span.stop)
        if np.isin(span.start, self.split.rest_inputs):
            places = np.searchsorted(self.split.rest_inputs, inputs)
            return self.rest.inputs[np.ix_(places, places)]
        places = self.split.level_inputs - span.start
        slots = np.flatnonzero((places[:, 0] >= 0) & (places[:, 0] < len(inputs)))
        products, own = np.zeros((len(inputs), len(inputs))), places[slots]
        products[own[:, None], own] = self.blocks_of(self.hi)[np.ix_(slots, slots)]
        return products

    def gradient(self, w: Array) -> Array:
        rows, gradient = self.rows_of(self.hi), np.empty(w.shape)
        of_rest, of_levels = w[self.split.rest_inputs], w[self.split.level_inputs]
        pulls = rows.times(of_rest) + per_level(self.blocks_of(self.hi), of_levels)
        gradient[self.split.level_inputs] = rows.targets - pulls
        from_levels = rows.transposed_times(of_levels)
        gradient[self.split.rest_inputs] = self.rest.gradient(of_rest) - from_levels
        return gradient

    def copy(self) -> "LevelGram":
        return replace(self, rest=self.rest.copy())  # the sums by level are never changed

    def _each_part(self, rest: Gram, change: Callable[[LevelArrays], LevelArrays]) -> "LevelGram":
        lo = None if self.lo is None else change(self.lo)
        return replace(self, rest=rest, hi=change(self.hi), lo=lo)

    def target(self, j: int) -> "LevelGram":
        n_dense, width = self.rows_of(self.hi).n_dense, self.hi.table.shape[2]
        kept = np.r_[:n_dense, n_dense + j, n_dense + self.n_targets : width]
        return self._each_part(self.rest.target(j), lambda s: s._replace(table=s.table[..., kept]))

    @np.errstate(over="ignore", under="ignore", invalid="ignore")
    def scaled(self, c: float) -> "LevelGram":
        self.require_room(self.nbytes * (_PLAIN_COPIES if self.lo is None else PRECISE_COPIES))
        rest, lo = self.rest.scaled(c), self.lo
        if lo is None:
            hi = LevelArrays(c * self.hi.table, c * self.hi.values)
        else:
            table, values = (multiply(pair, (c, 0.0)) for pair in zip(self.hi, lo, strict=True))
            hi, lo = (LevelArrays(*parts) for parts in zip(table, values, strict=True))
        is_gone = c * self.level_squares.max(axis=0) < LEAST_SQUARES  # a level that has faded
        for sums in (hi, lo) if lo else (hi,):
            sums.table[is_gone] = sums.values[:, np.repeat(is_gone, np.diff(self.starts))] = 0
            flush(sums.table)
            flush(sums.values)
        return replace(self, rest=rest, hi=hi, lo=lo)
