"""Quantiles in bounded memory, whatever the order of the values and however they are cut."""

from typing import NamedTuple

import numpy as np

from eqk._block import Array

_MOST_BINS = 8192  # over 100 for each doubling, in a column that spans 20 powers of ten


class Histogram(NamedTuple):
    """Counts of the values that share their leading bits, with as many bits as the bins allow.

    Such bins suit any scale and offset. More values can only make them coarser, and a coarse bin
    is a union of fine ones, so merging gives exactly the histogram of all the values.
    """

    least: Array  # value in each bin, in increasing order
    counts: Array
    ignored: int  # trailing bits

    @classmethod
    def of(cls, values: Array) -> "Histogram":
        """Count some finite values, of which there is at least one."""
        ordered = np.sort(values).astype(np.float64, copy=False) + 0.0  # turns −0 into 0
        return cls._binned(ordered, np.ones(len(ordered), dtype=np.int64), 0)

    @classmethod
    def _binned(cls, ordered: Array, counts: Array, ignored: int) -> "Histogram":
        bits = ordered.view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        if len(changes) >= _MOST_BINS:
            largest_hidden = np.partition(changes, -_MOST_BINS)[-_MOST_BINS]
            ignored = max(ignored, int(largest_hidden).bit_length())
        starts = np.append(0, 1 + np.flatnonzero(changes >> np.uint64(ignored)))
        return cls(ordered[starts], np.add.reduceat(counts, starts), ignored)

    def merged(self, other: "Histogram") -> "Histogram":
        """Return the histogram of the values of both."""
        least, counts = np.append(self.least, other.least), np.append(self.counts, other.counts)
        order = np.argsort(least, kind="stable")
        return self._binned(least[order], counts[order], max(self.ignored, other.ignored))

    def quantiles(self, shares: Array) -> Array:
        """Return the least value in the bin of each quantile, so that ties give equal results."""
        below = np.cumsum(self.counts)
        return self.least[np.searchsorted(below, shares * below[-1])]
