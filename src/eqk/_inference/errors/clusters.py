"""The passes that sum the scores by cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from eqk._design.label_checks import check_groups
from eqk._design.levels import Levels
from eqk._inference.errors.dominant import merge_kept, sums_to_keep
from eqk._inference.errors.effects import Cells, Nesting
from eqk._inference.errors.level_scores import LevelScores
from eqk._inference.errors.scores import Pulls, Scorer, require_covariance_room
from eqk._inference.errors.singletons import Peeling, Singletons
from eqk._influence.census import Census, checked_groups
from eqk._influence.pile import Pile
from eqk._labels import Keys, keys_of
from eqk._labels.keys import CodedKeys
from eqk._matrix.grouping import GroupTotals, require_group_room
from eqk._matrix.row_pass import Pass, Recipe
from eqk._numerics.block import Array, Block, Tally
from eqk._rows import Chunk
from eqk._sources import Rows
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


class _ByLabel(NamedTuple):
    """Clusters whose labels are numbered as the pass meets them."""

    side: str
    recipe: Recipe

    def keys(self, chunk: Chunk, block: Block, pulls: Pulls) -> Keys:
        return checked_groups(chunk, self.recipe, self.side)[pulls.counted]

    def sums(self, keys: Keys, pulls: Pulls, counts: Array) -> GroupTotals:
        return pulls.totals(keys, counts)

    def finished(self, sums: GroupTotals, rows: Rows) -> GroupTotals:
        check_groups(rows, sums.book, self.side)
        return sums


class _ByLevel(NamedTuple):
    """Clusters that are one of the model's categories, whose labels the fit has checked."""

    place: int  # among the design's categories
    levels: Levels

    def keys(self, chunk: Chunk, block: Block, pulls: Pulls) -> Keys:
        return CodedKeys(block.level_codes()[self.place][pulls.counted], self.levels.book.keys())

    def sums(self, keys: Keys, pulls: Pulls, counts: Array) -> LevelScores:
        assert isinstance(keys, CodedKeys)
        return LevelScores(len(self.levels), keys.codes, pulls, counts)

    def finished(self, sums: LevelScores, rows: Rows) -> GroupTotals:
        return GroupTotals(self.levels.book, sums.table())


def _way_of(rows: Rows, recipe: Recipe, side: str) -> _ByLabel | _ByLevel:
    name = rows.sides.get(side)
    # Time has a meaning beyond its labels, and sums that are kept need each chunk's own clusters.
    if isinstance(name, str) and side != "time" and rows.source.replayable:
        for place, levels in reversed(list(enumerate(recipe.design.categories))):
            if levels.column == name:
                return _ByLevel(place, levels)
    return _ByLabel(side, recipe)


@dataclass(eq=False)
class _SoFar:
    """The `ClusterScores` of some rows, with each clustering's sums as its way makes them."""

    sums: list[Any]
    nestings: dict[tuple[Cells, int], Nesting]
    peeling: Peeling
    inputs: list[GroupTotals | None]

    def absorb(self, other: Self, expected: int) -> Self:
        self.sums[0].absorb(other.sums[0], expected)
        for ours, theirs in zip(self.sums[1:], other.sums[1:], strict=True):
            ours.absorb(theirs)
        self.nestings = {key: own.absorb(other.nestings[key]) for key, own in self.nestings.items()}
        self.peeling.absorb(other.peeling)
        self.inputs = list(map(merge_kept, self.inputs, other.inputs))
        return self


@dataclass(frozen=True, eq=False)
class ClusterScores:
    """What one pass finds."""

    totals: list[GroupTotals]  # of each clustering; of two, then also of their intersection
    nestings: dict[tuple[Cells, int], Nesting]  # in each clustering, unless that is their column
    peeling: Peeling
    inputs: list[GroupTotals | None]  # Σ s·z of each clustering, if the rows cannot be read again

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
    ways = [_way_of(training.rows, scorer.recipe, side) for side in sides]

    def task(chunk: Chunk, block: Block) -> tuple[_SoFar, Tally | None]:
        pulls = scorer.pulls(chunk, block)
        keys = [way.keys(chunk, block, pulls) for way in ways]
        lone, peeling = scorer.lone_rows(block, pulls, keys, peels)
        nestings = {
            (cells, way): Nesting(cells.size, cells.codes(block, pulls.counted), keys[way])
            for cells, way in to_watch
        }
        counts = 1.0 - lone
        sums: list[Any] = [
            way.sums(own, pulls, counts) for way, own in zip(ways, keys, strict=True)
        ]
        if len(keys) > 1:
            pairs = keys[0].hashes() * _PAIRING + keys[1].hashes()
            sums.append(pulls.totals(keys_of(pairs.view(np.int64)), counts))
        inputs = [
            sums_to_keep(scorer, chunk, block, pulls, own, total.book)
            for own, total in zip(keys[:n_kept], sums, strict=False)
        ]
        return _SoFar(sums, nestings, peeling, inputs), pulls.tally

    is_by_label = isinstance(ways[0], _ByLabel)
    has_tables = len(sides) > 1 or is_by_label  # of a task's own clusters, perhaps one a row
    work = training.work(width, temporaries=width + n_columns * has_tables + 8 * peels)
    expected = 0
    may_count = training.rows.in_memory and sides[0] == "groups" and is_by_label
    if may_count and not fits(_TABLES_HELD * 8 * training.rows.count() * n_columns):
        # To count them is quick beside the pass, and the table then need not grow by copying.
        expected = len(Census.of(training).sizes)
        require_group_room(expected, n_columns)
    found = training.fold(task, partial(_SoFar.absorb, expected=expected), work)
    assert found is not None
    totals = [way.finished(own, training.rows) for way, own in zip(ways, found.sums, strict=False)]
    totals += found.sums[len(ways) :]  # the intersection's
    return ClusterScores(totals, found.nestings, found.peeling, found.inputs)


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
