"""Quantiles in bounded memory, whatever the order of the values and however they are cut."""

from typing import NamedTuple

import numpy as np

from eqk._numerics.block import Array

_MOST_BINS = 8192  # over 100 for each doubling, in a column that spans 20 powers of ten


class Histogram(NamedTuple):
    """Counts of the values that share their leading bits, with as many bits as the bins allow.

    Such bins suit any scale and offset. More values can only make them coarser, and a coarse bin
    is a union of fine ones, so merging gives exactly the histogram of all the values.
    """

    least: Array  # value in each bin, in increasing order
    counts: Array
    ignored: int  # trailing bits
    most_bins: int

    @classmethod
    def of(cls, values: Array, most_bins: int = _MOST_BINS) -> "Histogram":
        """Count some finite values, of which there is at least one."""
        ordered = np.sort(values).astype(np.float64, copy=False) + 0.0  # turns −0 into 0
        return cls._binned(ordered, np.ones(len(ordered), dtype=np.int64), 0, most_bins)

    @classmethod
    def _binned(cls, ordered: Array, counts: Array, ignored: int, most_bins: int) -> "Histogram":
        bits = ordered.view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        if len(changes) >= most_bins:
            largest_hidden = np.partition(changes, -most_bins)[-most_bins]
            ignored = max(ignored, int(largest_hidden).bit_length())
        starts = np.append(0, 1 + np.flatnonzero(changes >> np.uint64(ignored)))
        return cls(ordered[starts], np.add.reduceat(counts, starts), ignored, most_bins)

    def merged(self, other: "Histogram") -> "Histogram":
        """Return the histogram of the values of both."""
        least, counts = np.append(self.least, other.least), np.append(self.counts, other.counts)
        order = np.argsort(least, kind="stable")
        ignored = max(self.ignored, other.ignored)
        return self._binned(least[order], counts[order], ignored, self.most_bins)

    def quantiles(self, shares: Array) -> Array:
        """Return the least value in the bin of each quantile, so that ties give equal results."""
        below = np.cumsum(self.counts)
        return self.least[np.searchsorted(below, shares * below[-1])]

    def bounds(self, rank: int) -> tuple[float, float]:
        """Return the least and the most that the value of a rank, counted from 1, can be."""
        least = self.least[np.searchsorted(np.cumsum(self.counts), rank)]
        bits, trailing = least.view(np.uint64), np.uint64((1 << self.ignored) - 1)
        edge = bits & ~trailing if least < 0 else bits | trailing
        return float(least), float(edge.view(np.float64))
