"""What a term may ask to learn from the rows, and the answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from eqk._design.histogram import Histogram
from eqk._design.knots import is_crowded
from eqk._design.quadrature import Quadrature
from eqk._labels import Codebook
from eqk._numerics.block import Array
from eqk._rows import Column

_SHARE = 0.9  # of the points that stray, which lie within a spread


class SurveyRequest(NamedTuple):
    """What a term wants: a column's levels, some distinct rows, or else a column's range."""

    columns: Sequence[Column]
    levels: bool = False
    sample: int = 0
    histogram: bool = False  # beside the range
    if_crowded: bool = False  # whether that is wanted only where even pieces would not do
    nodes: int = 0  # of a quadrature rule, beside the range


@dataclass
class Survey:
    """What was found. It does not depend on the rows' order, or on how they were cut."""

    low: float = np.inf
    high: float = -np.inf
    levels: Codebook = field(default_factory=Codebook)
    points: Array = field(default_factory=lambda: np.empty((0, 0)))
    ends: Array | None = None  # beside the points: each column's least and greatest value
    histogram: Histogram | None = None
    is_thinned: bool = False  # whether the histogram is only that of a sample
    quadrature: Quadrature = field(default_factory=Quadrature)  # the same but for rounding

    @property
    def is_crowded(self) -> bool:
        """Whether even pieces would not follow the rows; or may not, to judge by a sample."""
        if self.histogram is None:
            return False
        return is_crowded(self.histogram, self.low, self.high, is_sample=self.is_thinned)

    def spreads(self) -> Array:
        """Return a length for each column of the points, of which there must be some."""
        assert self.ends is not None
        return spreads_of(self.points, self.ends[1] - self.ends[0])

    def range_of(self, kind: str, column: Column) -> tuple[float, float]:
        """Return the range, which a term cannot spread itself over if it is empty."""
        if not self.low < self.high:
            found = "is constant" if self.low == self.high else "has no rows that count"
            raise ValueError(
                f"{kind} has no range to cover: column {column!r} {found}. Leave the term out."
            )
        return self.low, self.high


def spreads_of(points: Array, ranges: Array) -> Array:
    """Return how far each column strays from its median, in the points where it does stray.

    So a few outliers do not stretch it, and it does not vanish for a flag or a pixel that is
    seldom on. A column that is constant in these points gets its range over all the rows, or
    failing that the largest spread.
    """
    distances = np.sort(np.abs(points - np.median(points, axis=0)), axis=0)
    n_straying = np.count_nonzero(distances, axis=0)
    ranks = len(points) - 1 - np.ceil((1 - _SHARE) * np.maximum(n_straying - 1, 0)).astype(np.intp)
    spreads = np.where(n_straying, distances[ranks, np.arange(len(ranks))], ranges)
    return np.where(spreads > 0, spreads, spreads.max() or 1.0)
