"""Sums that are one dense Gram matrix."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eqk._design.design import Design
from eqk._design.unions import union
from eqk._forms.dense.room import require_dense_room
from eqk._forms.saved import Arrays, Json, read_counts
from eqk._forms.sums import Sums, repeats_of
from eqk._forms.working import Seen
from eqk._numerics.block import Array, Block
from eqk._numerics.moments.gram import Gram, Route
from eqk._rows import Chunk
from eqk._support.errors import flag


@dataclass(frozen=True, eq=False)
class DenseSums(Sums):
    """The whole matrix. The other forms convert to this one, and from it."""

    form = "dense"
    gram: Gram

    @classmethod
    def of(cls, chunk: Chunk, design: Design, route: Route, drop: bool) -> Self:
        """Sum a chunk."""
        block = design.block(chunk, np.zeros(design.layout.order), drop=drop)
        return cls.of_block(chunk, block, design, route)

    @classmethod
    def of_block(cls, chunk: Chunk, block: Block, design: Design, route: Route) -> Self:
        """Sum its block, which may have a link."""
        gram, outcome = Gram.along(route, block, alone=chunk.alone, repeats=repeats_of(design))
        design.check(outcome, chunk, drop=block.drop)
        return cls(design, gram, seen=None if outcome.totals is None else Seen(outcome.totals))

    @property
    def is_accurate(self) -> bool:
        return self.gram.resolves(repeats_of(self.design))

    def padded(self, wider: Design) -> Gram:
        """Return the Gram matrix with zeros for more levels."""
        places, every = self.design.places_in(wider), np.arange(self.design.layout.depth)
        if wider.width == self.design.width and (places == every).all():
            return self.gram
        require_dense_room(wider, n_targets=self.gram.n_targets)
        return self.gram.moved(every, places, wider.layout.depth)

    def absorb(self, other: Self) -> Self:
        """Return the sum, which takes the place of both."""
        if other.design is self.design:
            design, gram = self.design, self.gram.absorb(other.gram)
        else:
            design = union(self.design, other.design)
            gram = self.padded(design).absorb(other.padded(design))
        return self.joined(other, design, gram)

    def without_unused(self, known: Design) -> Self:
        """Remove the levels that `used_design` lacks."""
        design = self.used_design(known)
        if design.width == self.design.width:
            return replace(self, design=design)
        places, depth = design.places_in(self.design), design.layout.depth
        return replace(self, design=design, gram=self.gram.moved(places, np.arange(depth), depth))

    def saved(self) -> tuple[Json, dict[str, Array]]:
        arrays = {name: getattr(self.gram, name) for name in ("shift", "hi", "rounded", "extent")}
        if self.gram.lo is not None:
            arrays["lo"] = self.gram.lo
        return {"has_lo": self.gram.lo is not None}, arrays

    @staticmethod
    def read_gram(entry: Json, saved: Arrays, design: Design, n_targets: int) -> Gram:
        depth = design.layout.depth
        order = depth + n_targets
        return Gram(
            shift=saved.floats("shift", order),
            hi=saved.floats("hi", order, depth + 1),
            lo=saved.floats("lo", order, depth + 1) if flag("has_lo", entry["has_lo"]) else None,
            rounded=saved.floats("rounded", order),
            extent=saved.floats("extent", order),
            **read_counts(entry),
        )
