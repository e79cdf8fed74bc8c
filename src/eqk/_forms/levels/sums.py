"""Sums in which one category is kept apart."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eqk._design.design import Design
from eqk._forms.dense.sums import DenseSums
from eqk._forms.levels.level_gram import LevelArrays, LevelGram
from eqk._forms.levels.split import Split
from eqk._forms.levels.summing import sum_by_level
from eqk._forms.levels.within import Within
from eqk._forms.saved import Arrays, Json, saved_pattern
from eqk._forms.sums import Sums, repeats_of
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import DESIGN_LOSS, Route
from eqk._rows import Chunk
from eqk._support.errors import flag


@dataclass(frozen=True, eq=False)
class LevelSums(Sums):
    """The sums of each level, beside the dense sums of the rest."""

    form = "levels"
    gram: LevelGram

    @classmethod
    def of(cls, chunk: Chunk, split: Split, route: Route, drop: bool) -> Self:
        """Sum a chunk."""
        gram, outcome = sum_by_level(split, chunk, route, drop)
        split.design.check(outcome, chunk, drop=drop)
        assert gram is not None
        return cls(split.design, gram)

    @property
    def rest(self) -> DenseSums:
        """Those of the other terms."""
        return self.held_as(DenseSums, self.gram.split.rest, self.gram.rest)

    @property
    def is_accurate(self) -> bool:
        if self.gram.is_precise:
            return True
        within = Within(self.gram)
        return within.loss < DESIGN_LOSS and within.gram.resolves(repeats_of(self.gram.split.rest))

    def with_design(self, design: Design) -> Self:
        if design is self.design:
            return self
        gram = replace(self.gram, split=Split(design, self.gram.split.column))
        return replace(self, design=design, gram=gram)

    def saved(self) -> tuple[Json, dict[str, Array]]:
        gram, (entry, arrays) = self.gram, self.rest.saved()
        entry.update(column=gram.split.column, levels_have_lo=gram.lo is not None)
        arrays.update(starts=gram.starts, columns=gram.columns.astype(np.int64))
        arrays.update(table_hi=gram.hi.table, values_hi=gram.hi.values)
        if gram.lo is not None:
            arrays.update(table_lo=gram.lo.table, values_lo=gram.lo.values)
        return entry, arrays

    @staticmethod
    def read_gram(entry: Json, saved: Arrays, design: Design, n_targets: int) -> LevelGram:
        split = Split(design, entry["column"])
        rest = DenseSums.read_gram(entry, saved, split.rest, n_targets)
        levels, slots, n_sparse = len(split.levels), split.n_slots, int(split.are_sparse.sum())
        starts, columns = saved_pattern(saved, levels, n_sparse)

        def part(name: str) -> LevelArrays:
            table = saved.floats(f"table_{name}", levels, slots, len(rest.shift) - n_sparse + slots)
            return LevelArrays(table, saved.floats(f"values_{name}", slots, len(columns)))

        lo = part("lo") if flag("levels_have_lo", entry["levels_have_lo"]) else None
        return LevelGram(split, rest, part("hi"), lo, starts, columns)
