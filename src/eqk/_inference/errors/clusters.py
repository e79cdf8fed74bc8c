"""The passes that sum the scores by cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from eqk._design.label_checks import check_groups
from eqk._inference.errors.dominant import merge_kept, sums_to_keep
from eqk._inference.errors.effects import Cells, Nesting
from eqk._inference.errors.level_scores import LevelScores
from eqk._inference.errors.scores import Scorer, require_covariance_room
from eqk._inference.errors.singletons import Peeling, Singletons
from eqk._influence.census import Census, checked_groups
from eqk._influence.pile import Pile
from eqk._labels import Keys, keys_of
from eqk._labels.keys import CodedKeys
from eqk._matrix.grouping import GroupTotals, require_group_room
from eqk._matrix.row_pass import Pass
from eqk._numerics.block import Array, Block, Tally
from eqk._rows import Chunk
from eqk._support.machine import fits

_TABLES_HELD = 3  # of the sums by cluster, while they move to a larger one
_PAIRING = np.uint64(0x9E3779B97F4A7C15)  # odd, so that two clusterings' hashes mix without loss


class ClusterSums(NamedTuple):
    """The sums of some clusters."""

    keys: Keys
    counts: Array  # of each one's rows that are not alone in a level
    shares: Array  # (clusters, estimates): Σ s²/ω
    scores: Array  # (clusters, estimates, columns of the residuals): Σ s·e

    @classmethod
    def of(cls, keys: Keys, table: Array, count: int) -> Self:
        """Name the columns of a table for so many estimates."""
        scores = table[:, 1 + count :].reshape(len(table), count, -1)
        return cls(keys, table[:, 0], table[:, 1 : 1 + count], scores)


def _n_columns(scorer: Scorer) -> int:
    return 1 + scorer.count * (1 + scorer.columns.shape[1] - scorer.count)


@dataclass(eq=False)
class ClusterScores:
    """What one pass finds."""

    # Of each clustering; of two, then also of their intersection. Until the pass ends, those of a
    # category are `LevelScores`.
    totals: list[Any]
    nestings: dict[tuple[Cells, int], Nesting]  # in each clustering, unless that is their column
    peeling: Peeling
    inputs: list[GroupTotals | None]  # Σ s·z of each clustering, if the rows cannot be read again

    def absorb(self, other: Self, expected: int) -> Self:
        self.totals[0].absorb(other.totals[0], expected)
        for ours, theirs in zip(self.totals[1:], other.totals[1:], strict=True):
            ours.absorb(theirs)
        self.nestings = {key: own.absorb(other.nestings[key]) for key, own in self.nestings.items()}
        self.peeling.absorb(other.peeling)
        self.inputs = list(map(merge_kept, self.inputs, other.inputs))
        return self

    def nested_ways(self, cells: Cells) -> list[Nesting | None]:
        """Return the clusterings that some cells are nested in; None for their own column."""
        found = (self.nestings.get((cells, way)) for way in range(min(2, len(self.totals))))
        return [nesting for nesting in found if nesting is None or nesting.holds]

    def count(self, way: int, singletons: Singletons) -> int:
        """Return the number of clusters that have rows left, once the singletons have gone."""
        counts = self.totals[way].sums[:, 0]
        if not singletons.clusters.size:
            return int(np.count_nonzero(counts))
        gone, hashes = np.sort(singletons.clusters[way]), self.totals[way].book.keys().hashes()
        lost = np.searchsorted(gone, hashes, side="right") - np.searchsorted(gone, hashes)
        return int(np.count_nonzero(counts > lost))


def over_clusters(
    training: Pass, scorer: Scorer, sides: Sequence[str], watched: Sequence[Cells], peels: bool
) -> ClusterScores:
    """Sum the scores by the clusters of each side, and see which of some cells are nested."""
    width, n_columns = scorer.columns.shape[1], _n_columns(scorer)
    named = [training.rows.sides.get(side) for side in sides]
    to_watch = [
        (cells, way)
        for cells in watched
        for way, name in enumerate(named)
        if not (isinstance(name, str) and name == cells.column)
    ]
    require_covariance_room(scorer)
    n_kept = 0 if training.rows.source.replayable else len(sides)
    categories = scorer.recipe.design.categories
    # Time has a meaning beyond its labels, and sums that are kept need each chunk's own clusters.
    places = {
        way: place
        for way, (side, name) in enumerate(zip(sides, named, strict=True))
        for place, levels in enumerate(categories)
        if isinstance(name, str) and name == levels.column and side != "time" and not n_kept
    }

    def task(chunk: Chunk, block: Block) -> tuple[ClusterScores, Tally | None]:
        pulls = scorer.pulls(chunk, block)
        codes = {way: block.level_codes()[place][pulls.counted] for way, place in places.items()}
        keys = [
            CodedKeys(codes[way], categories[places[way]].book.keys())
            if way in places
            else checked_groups(chunk, scorer.recipe, side)[pulls.counted]
            for way, side in enumerate(sides)
        ]
        lone, peeling = scorer.lone_rows(block, pulls, keys, peels)
        nestings = {
            (cells, way): Nesting(cells.size, cells.codes(block, pulls.counted), keys[way])
            for cells, way in to_watch
        }
        if len(keys) > 1:
            pairs = keys[0].hashes() * _PAIRING + keys[1].hashes()
            keys.append(keys_of(pairs.view(np.int64)))
        totals: list[Any] = [
            LevelScores(len(categories[places[way]]), codes[way], pulls, 1.0 - lone)
            if way in places
            else pulls.totals(own, 1.0 - lone)
            for way, own in enumerate(keys)
        ]
        inputs = [
            sums_to_keep(scorer, chunk, block, pulls, own, total.book)
            for own, total in zip(keys[:n_kept], totals, strict=False)
        ]
        return ClusterScores(totals, nestings, peeling, inputs), pulls.tally

    has_tables = len(sides) > 1 or not places  # of a task's own clusters, perhaps one a row
    work = training.work(width, temporaries=width + n_columns * has_tables + 8 * peels)
    expected = 0
    may_count = training.rows.in_memory and sides[0] == "groups" and 0 not in places
    if may_count and not fits(_TABLES_HELD * 8 * training.rows.count() * n_columns):
        # To count them is quick beside the pass, and the table then need not grow by copying.
        expected = len(Census.of(training).sizes)
        require_group_room(expected, n_columns)
    found = training.fold(task, partial(ClusterScores.absorb, expected=expected), work)
    assert found is not None
    for way, side in enumerate(sides):
        if way in places:  # whose labels the fit has checked
            found.totals[way] = GroupTotals(categories[places[way]].book, found.totals[way].table())
        else:
            check_groups(training.rows, found.totals[way].book, side)
    return found


def in_batches(training: Pass, scorer: Scorer) -> Iterator[ClusterSums]:
    """Yield the sums of some clusters at a time, for estimates that are too many to hold all."""
    census, width, n_columns = Census.of(training), scorer.columns.shape[1], _n_columns(scorer)
    keys = census.book.keys()

    def task(chunk: Chunk, block: Block) -> tuple[Pile, Tally | None]:
        pulls = scorer.pulls(chunk, block)
        codes = census.codes(chunk)[pulls.counted].astype(np.int64)
        totals = pulls.totals(keys_of(codes), np.ones(len(codes)))
        groups = totals.book.array().astype(np.int64)
        return Pile(groups, totals.sums, partial(np.sum, axis=1, keepdims=True)), pulls.tally

    work = training.work(width, temporaries=width + n_columns)
    for pile in census.folds(training, task, work, census.batches(1, n_columns)):
        for groups, rows, index in pile.stacks():
            yield ClusterSums.of(keys[groups], rows[index].sum(axis=1), scorer.count)
