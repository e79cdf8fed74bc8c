"""Estimates that lean on a cluster whose residuals cannot show its noise.

That is so where the fit reproduces the cluster's part s of the smoother row, so that sᵀH·s is all
of sᵀs. Only the few clusters that carry much of an estimate are looked at, by their Σ sₙ·zₙ.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block, Tally
from eqk._data import Chunk
from eqk._data.codebook import Codebook, Keys
from eqk._inference.errors.scores import Pulls, Scorer
from eqk._influence.census import checked_groups
from eqk._matrix.factor import Factor
from eqk._matrix.grouping import GroupTotals
from eqk._posterior.estimates.priors import prior_variances
from eqk._solve.solution import Solution
from eqk.basis._part import Part

_LEAST_SEEN = 0.01  # of a cluster's noise, that must reach its score for the score to say anything
# Rows that cannot be read again keep the sums of every cluster, up to so many.
_MOST_CLUSTERS = 1000
_MOST_ENTRIES = 1 << 22


class Suspects(NamedTuple):
    """The clusters that carry much of one estimate."""

    book: Codebook
    shares: list[float]  # each one's Σ s²/ω


def _input_sums(
    scorer: Scorer, chunk: Chunk, block: Block, pulls: Pulls, estimate: int, codes: Array, size: int
) -> Array:
    """Return Σ s·z by the code of each row that counts. A negative code leaves it out."""
    operand, places = np.zeros(chunk.n), np.zeros(chunk.n, np.int32)
    operand[pulls.counted] = np.where(codes < 0, 0, pulls.smoother[:, estimate])
    places[pulls.counted] = np.maximum(codes, 0)
    sums = np.zeros((max(1, size), len(block.shift)))
    unweighted = block.plain()._replace(weights=None)
    scorer.recipe.check(kernels().group_sums(unweighted, places, operand, sums), chunk)
    return sums[:size]


def _are_few(clusters: int, width: int) -> bool:
    return clusters <= _MOST_CLUSTERS and clusters * width <= _MOST_ENTRIES


class InputSums(NamedTuple):
    """Σ s·z of every cluster, for one estimate after another; None once those are too many."""

    totals: GroupTotals | None

    @classmethod
    def while_few(
        cls, scorer: Scorer, chunk: Chunk, block: Block, pulls: Pulls, keys: Keys, book: Codebook
    ) -> Self:
        """Return those of a chunk, whose clusters are the book's."""
        count = len(scorer.variances)
        if not _are_few(len(book), count * len(block.shift)):
            return cls(None)
        codes = book.find(keys)
        sums = [_input_sums(scorer, chunk, block, pulls, j, codes, len(book)) for j in range(count)]
        return cls(GroupTotals(Codebook.of_distinct(book.keys()), np.hstack(sums)))

    def absorb(self, other: "InputSums") -> "InputSums":
        if self.totals is None or other.totals is None:
            return InputSums(None)
        totals = self.totals.absorb(other.totals)
        return InputSums(totals if _are_few(*totals.sums.shape) else None)

    def of(self, suspects: Mapping[int, Suspects], count: int) -> list[Array]:
        """Return the sums of the suspects of some of that many estimates."""
        if self.totals is None:
            raise ValueError(
                "One cluster carries much of an estimate, and it takes a second pass to see if "
                "its residuals can show its noise. X can be read only once: pass a function that "
                "returns a fresh iterator."
            )
        book, sums = self.totals.book, self.totals.sums
        sums = sums.reshape(len(sums), count, -1)
        return [sums[book.find(own.book.keys()), j] for j, own in suspects.items()]


def read_again(
    factor: Factor, scorer: Scorer, side: str, suspects: Mapping[int, Suspects]
) -> list[Array]:
    """Return the sums of the suspects of some estimates, from a pass of their own."""

    def task(chunk: Chunk, block: Block) -> tuple[list[Array], Tally | None]:
        pulls = scorer.pulls(chunk, block)
        keys = checked_groups(chunk, scorer.recipe, side)[pulls.counted]
        return [
            _input_sums(scorer, chunk, block, pulls, j, book.find(keys), len(book))
            for j, (book, _) in suspects.items()
        ], pulls.tally

    def merge(a: list[Array], b: list[Array]) -> list[Array]:
        return list(map(np.add, a, b))

    width = scorer.columns.shape[1] + len(suspects)
    # Of each task's sums; with many levels it must be long.
    entries = sum(len(own.book) for own in suspects.values()) * (factor.depth + 1)
    work = factor.work(width, temporaries=width + 4, per_task=10 * entries, memory=16 * entries)
    sums = factor.fold(task, merge, work)
    assert sums is not None
    return sums


def is_reproduced(solution: Solution, nested: Sequence[Part], own: Suspects, sums: Array) -> bool:
    """Return whether the fit hides a suspect's noise. The nested effects are part of that noise."""
    inputs, noise = sums[:, solution.design.layout.inputs].copy(), np.array(own.shares)
    for part in nested:
        noise += prior_variances(solution, part, inputs[:, part.span])
        inputs[:, part.span] = 0
    reproduced = np.square(solution.covariance.whiten(inputs)).sum(axis=1)
    return bool((reproduced > (1 - _LEAST_SEEN) * noise).any())
