"""The order statistics of standardised residuals, in bounded memory."""

from fractions import Fraction
from typing import Self

import numpy as np

from eqk._design.histogram import Histogram
from eqk._inference.intervals.conformal import tail_rank
from eqk._inference.intervals.extremes import Least
from eqk._labels import Codebook, Keys
from eqk._numerics.block import Array
from eqk._support.machine import require_memory

_BINS = 1 << 18  # enough to keep 12 bits of each of 10⁹ Gaussian scores
_EXTREMES = 1 << 16  # kept exactly at each end, where one bin could be much of a tail
_BYTES_A_BIN = 96  # in the total, in what waits and in their merger, with the extremes


class Scores:
    """A histogram of each target's scores. Small batches wait, as a merger visits every bin."""

    def __init__(self, scores: Array) -> None:
        self._n_waiting = scores.shape[1]
        self.extremes = Least(np.stack([scores, -scores]), _EXTREMES)
        self._waiting = [scores]
        self._histograms: list[Histogram] = []
        if self._n_waiting >= _BINS // 4:
            self.histograms()  # on the task's own thread

    def _add(self, histograms: list[Histogram]) -> None:
        if not self._histograms:
            self._histograms = histograms
        elif histograms:
            pairs = zip(self._histograms, histograms, strict=True)
            self._histograms = [ours.merged(theirs) for ours, theirs in pairs]

    def histograms(self) -> list[Histogram]:
        """Count what waits, and return the histograms: none if there are no rows."""
        if self._n_waiting:
            self._add([Histogram.of(scores, _BINS) for scores in np.hstack(self._waiting)])
        self._waiting, self._n_waiting = [], 0
        return self._histograms

    def absorb(self, other: Self) -> "Scores":
        self.extremes.absorb(other.extremes)
        self._add(other._histograms)
        if other._n_waiting:
            self._waiting += other._waiting
            self._n_waiting += other._n_waiting
        if self._n_waiting >= _BINS:
            self.histograms()
        return self


class Ranks:
    """What is kept of some scores, once they are all in."""

    def __init__(self, scores: Scores) -> None:
        self.n_rows, self._histograms = scores.extremes.n_rows, scores.histograms()
        self._extremes = scores.extremes.ordered()  # (2, targets, ranks): of score and of −score

    def ends(self, share: Fraction) -> tuple[Array, Array]:
        """Return each target's scores that bound such tails, rounded outward, or infinite."""
        if not (rank := tail_rank(share, self.n_rows)):
            far = np.full(self._extremes.shape[1], np.inf)
            return -far, far
        if rank <= _EXTREMES:
            return self._extremes[0, :, rank - 1], -self._extremes[1, :, rank - 1]
        low = [histogram.bounds(rank)[0] for histogram in self._histograms]
        high = [histogram.bounds(self.n_rows + 1 - rank)[1] for histogram in self._histograms]
        return np.array(low), np.array(high)


class GroupScores:
    """The scores, (targets, rows), of each group. Without keys there is one, of no label."""

    def __init__(self, scores: Array, keys: Keys | None) -> None:
        self.book, parts = Codebook(), [scores]
        if keys is not None:
            codes = self.book.add(keys)
            order = np.argsort(codes, kind="stable")
            starts = np.searchsorted(codes[order], np.arange(len(self.book)))
            parts = np.split(scores[:, order], starts, axis=1)[1:]  # the first have no label
        self.groups, self._is_one = list(map(Scores, parts)), keys is None

    def absorb(self, other: Self) -> "GroupScores":
        codes = [0] if self._is_one else self.book.add(other.book.keys()).tolist()
        for code, scores in zip(codes, other.groups, strict=True):
            if code < len(self.groups):
                self.groups[code].absorb(scores)
            else:
                self.groups.append(scores)
        return self


def require_score_room(n_targets: int, n_rows: int) -> None:
    """Refuse too many targets."""
    memory = _BYTES_A_BIN * n_targets * min(n_rows, _BINS)
    require_memory(memory, f"Calibrating {n_targets:,} targets", "Choose one with post.target(j).")
