"""Where a spline's pieces meet, if even pieces would not follow the rows."""

import numpy as np

from eqk._design.histogram import Histogram
from eqk._numerics.block import Array

_CELLS = 16  # equal parts of a range, about as long as the default spline's pieces
_NEARLY_ALL = 0.9
_SAMPLING_ERROR = 0.08  # of that share: a sample of 1,024 errs by more once in 10¹³ times
_GAP = 10  # times the length that a piece's worth of rows takes beside it
_PIECES_PER_GAP = 8  # a spline has room for one edge among about so many


def is_crowded(histogram: Histogram, low: float, high: float, *, is_sample: bool) -> bool:
    """Return whether most of a range is empty, or nearly all the rows lie in an eighth of it.

    For a sample, return whether that may be true of all the rows.
    """
    places = (histogram.least / 2 - low / 2) / (high / 2 - low / 2 or 1)  # halves cannot overflow
    cells = np.minimum((places * _CELLS).astype(np.intp), _CELLS - 1)
    counts = np.sort(np.bincount(cells, histogram.counts, _CELLS))
    n_filled, share = np.count_nonzero(counts), counts[-2:].sum() / counts.sum()
    if is_sample:
        return bool(2 * n_filled < _CELLS or share > _NEARLY_ALL - _SAMPLING_ERROR)
    if n_filled == len(cells):  # each value has a cell to itself
        return False
    return bool(2 * n_filled < min(_CELLS, len(cells)) or share > _NEARLY_ALL)


def quantile_breaks(histogram: Histogram, high: float, pieces: int) -> Array:
    """Return the ends of pieces that hold equal shares of the rows, but half at each end."""
    inner = histogram.quantiles((np.arange(pieces - 1) + 0.5) / max(1, pieces - 1))
    return np.unique([histogram.least[0], *inner, high])


def following_breaks(histogram: Histogram, high: float, pieces: int) -> Array:
    """Return quantiles that suit a column with far outliers, or else with a long tail.

    A curve that stayed smooth across a gap would have to be flat at its edge. So an edge counts
    three times, which leaves the curve continuous there and no more. In a long tail, pieces hold
    fewer and fewer rows, so that none is too long.
    """
    histogram = _with_ties_capped(histogram, pieces)
    edges = _edges_of_gaps(histogram, pieces)
    count = pieces - 1 - 3 * len(edges)
    shares = np.arange(1, count + 1) / (count + 1)
    if not len(edges):
        shares = np.sin(shares * np.pi / 2) ** 2
    breaks = np.unique([histogram.least[0], *histogram.quantiles(shares), *edges, high])
    return np.sort([*breaks, *edges, *edges])


def has_gaps(histogram: Histogram, pieces: int) -> bool:
    """Return whether those breaks would mark the edge of a gap."""
    return pieces > 0 and len(_edges_of_gaps(_with_ties_capped(histogram, pieces), pieces)) > 0


def _with_ties_capped(histogram: Histogram, pieces: int) -> Histogram:
    """Let no value count for more than a piece, so that a common one does not use up the knots."""
    ordered = np.sort(histogram.counts)
    n_capped = np.arange(min(pieces, len(ordered)))
    caps = np.cumsum(ordered)[::-1][n_capped] / (pieces - n_capped)
    return histogram._replace(counts=np.minimum(histogram.counts, caps.min()))


def _edges_of_gaps(histogram: Histogram, pieces: int) -> Array:
    values, counts = histogram.least, histogram.counts
    above = _gaps_ahead(values, counts, pieces)
    below = _gaps_ahead(values[::-1], counts[::-1], pieces)[::-1]
    gaps = np.maximum(above, below)
    widest = np.argsort(-gaps, kind="stable")[: (pieces + 4) // _PIECES_PER_GAP]
    return values[1 + widest[gaps[widest] > _GAP]]


@np.errstate(over="ignore", invalid="ignore")
def _gaps_ahead(values: Array, counts: Array, pieces: int) -> Array:
    """Return each inner value's step to the next, over the length of the piece that leads to it."""
    passed, inner = np.cumsum(counts), np.arange(1, len(values) - 1)
    before = passed[inner] - passed[-1] / pieces
    starts = np.minimum(np.searchsorted(passed, before), inner - 1)
    steps = (values[inner + 1] - values[inner]) / (values[inner] - values[starts])
    return np.where(before >= 0, steps, 0)
