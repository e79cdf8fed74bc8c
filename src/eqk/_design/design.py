"""A basis tied to columns: from chunks to the blocks that kernels take."""

import itertools
import numbers
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from eqk._design.levels import Levels
from eqk._design.part import Part
from eqk._engine import Work
from eqk._numerics.block import UNSEEN_CODE, Array, Block, Outcome, Status, Tally
from eqk._numerics.layout import Layout
from eqk._rows import Chunk, Column
from eqk._rows.derived import refuse_literal, respelled, underlying
from eqk._rows.kind_changes import (
    change_error,
    changes,
    refuse_other_clocks,
    refuse_other_lengths,
    require_days,
)
from eqk._rows.kinds import Holds, Kinds
from eqk._sources import Rows
from eqk._support.cached import cached_property
from eqk._support.errors import listing
from eqk.basis._arguments import column_name

if TYPE_CHECKING:
    from eqk.basis._term import Term

_UNRECORDED = Kinds()


class Stopped(Exception):
    """A task was told to give up, so nobody is waiting for its result."""


class Design:
    """Terms, and the columns that the rows must have."""

    def __init__(
        self,
        terms: tuple["Term", ...],
        columns: Sequence[Column],
        sparse: bool,
        kinds: Kinds = _UNRECORDED,
    ) -> None:
        self.terms, self.columns = terms, columns
        self.kinds = kinds  # what the columns held in the rows that it was made for
        self.sparse = sparse  # whether those rows were a sparse matrix
        self.layout = Layout(term._size for term in terms)  # with the one target of a block
        self.width = self.layout.width
        self.categories = tuple(levels for term in terms for levels in term._categories)

    def with_terms(self, terms: Iterable["Term"]) -> "Design":
        """Return a design on the same columns."""
        return Design(tuple(terms), self.columns, self.sparse, self.kinds)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Each term, in its place."""
        parts, first = [], 0
        for place, (term, span) in enumerate(zip(self.terms, self.layout.spans, strict=True)):
            penalties = slice(first, first + len(term._alphas))
            is_sparse = term._nonzeros(self.sparse) is not None
            parts.append(Part(term, place, span, penalties, is_sparse))
            first = penalties.stop
        return tuple(parts)

    @property
    def alphas(self) -> list[float | None]:
        """The α that the terms were given, for each penalty."""
        return [alpha for term in self.terms for alpha in term._alphas]

    @cached_property
    def floored(self) -> list[int]:
        """The penalties of random effects that have a floor, if they are learnt."""
        return [part.penalties.start + i for part in self.parts for i in part.term._floored]

    def names(self) -> list[str]:
        """Return the features' names."""
        return [name for term in self.terms for name in term._names()]

    def name_of(self, column: int) -> str:
        """Return the name of the feature in a column of z."""
        part = next(part for part in self.parts if column < part.span.stop)
        return part.term._name_of(column - part.span.start)

    def inputs_named(self, name: str) -> list[int]:
        """Return the columns of z whose features have this name."""
        name = respelled(name, self.derived, self.columns)
        return [p.span.start + j for p in self.parts for j in p.term._features_named(name)]

    def find(self, term: Any) -> Part:
        """Return a term by its place, by a column that it reads, or a product as "x:g"."""
        parts = self.parts
        if isinstance(term, str):
            term = respelled(term, self.derived, self.columns)
            found = [part for part in parts if term in map(column_name, part.columns)]
            plain = [part for part in found if len(part.factors) == 1]
            found = plain or found or [p for p in parts if term in (p.term._label, p.title)]
            if len(found) != 1:
                raise ValueError(
                    f"{len(found) or 'No'} terms read a column {term!r}. Give a place among "
                    f"{listing([part.title for part in parts])}."
                )
            return found[0]
        if not isinstance(term, numbers.Integral):
            raise TypeError(f"term must be an index or a column name, not {type(term).__name__}.")
        if not -len(parts) <= int(term) < len(parts):
            raise ValueError(f"term is {term}, but the basis has {len(parts)} terms.")
        return parts[int(term)]

    # Columns.

    @cached_property
    def numeric(self) -> Sequence[Column]:
        """The columns read as numbers."""
        inputs = [term._numeric for term in self.terms if term._numeric]
        return inputs[0] if len(inputs) == 1 else tuple(dict.fromkeys(itertools.chain(*inputs)))

    @cached_property
    def labelled(self) -> Sequence[Column]:
        """The columns read as labels."""
        return tuple(dict.fromkeys(levels.column for levels in self.categories))

    @cached_property
    def cyclic(self) -> Sequence[Column]:
        """The columns that cycles read."""
        return [f._inputs[0] for term in self.terms for f in term._factors if f._is_cyclic]

    @cached_property
    def derived(self) -> frozenset[Column]:
        """The names, such as "log(x)", that terms read and that are made from `columns`."""
        if isinstance(self.columns, range):
            return frozenset()
        return frozenset((*self.numeric, *self.labelled)).difference(self.columns)

    def columns_for(self, part: Part) -> Sequence[Column]:
        """Return the columns that rows must have for one term."""
        if self.derived.isdisjoint(part.columns):
            return part.columns
        return underlying(part.columns, set(self.columns))

    @cached_property
    def _timed(self) -> list[Column]:
        """The columns read as numbers that held times or durations."""
        if not self.kinds.has_times:
            return []
        return [c for c in self.numeric if self.kinds[c] in (Holds.TIMES, Holds.DURATIONS)]

    def match(self, rows: Rows) -> Rows:
        """Find the columns in later rows, and refuse those that hold another kind of value."""
        rows = rows.expecting(self.kinds)
        refuse_literal(rows.name, self.derived, rows.source.schema.names, self.columns)
        refuse_other_lengths(rows.name, self.kinds, rows.schema.kinds)  # ahead of absent items
        return self.checked(rows.matched(self.columns))

    def checked(self, rows: Rows) -> Rows:
        """Refuse the columns of matched rows that hold another kind of value."""
        refuse_other_lengths(rows.name, self.kinds, rows.schema.kinds)
        for column, old, new in changes(self.kinds, rows.schema.kinds, self.columns, rows.aliases):
            # An array of numbers has no other way than days to hold a time.
            if rows.schema.named or new != "numbers":
                raise change_error(rows.name, column, old, new)
        return rows

    def recognise(self, chunk: Chunk) -> None:
        """Give a chunk's levels their known names, and refuse those of another type."""
        for levels in self.categories:
            levels.recognise(chunk, self.kinds)

    def _check_values(self, chunk: Chunk, drop: bool) -> None:
        """Check what only the values can show, against what the columns held before."""
        for column in self._timed:
            if chunk.kind(column).quantity == "numbers":
                require_days(chunk.name, column, self.kinds[column], chunk.strips([column])[0])
        self.recognise(chunk)
        for levels in self.categories:
            if levels.is_listed or not (unseen := levels.unseen(chunk)):
                continue
            if (counted := self.counted(chunk, drop)) is not None:
                unseen = levels.unknown(chunk.keys(levels.column)[counted])
            if not chunk.declares(levels.column):
                levels.check(unseen.keys())

    # Blocks.

    @cached_property
    def nonzeros(self) -> int:
        """About how many entries of z are not zero."""
        return 2 + sum(term._nonzeros(self.sparse) or term._size for term in self.terms)

    def work(self, flops: float = 0, *, dense_passes: int = 0, **rest: Any) -> Work:
        """Return the cost of making a row's features and then spending `flops` on them."""
        per_row = 100 + 30 * self.nonzeros + 10 * dense_passes * self.width + flops
        held = sum(term._temporaries for term in self.terms) + rest.pop("temporaries", 0)
        columns = min(len(self.columns), self.nonzeros) if self.sparse else len(self.columns)
        return Work(per_row + 100 * len(self.labelled), columns=columns, temporaries=held, **rest)

    @cached_property
    def _runs(self) -> list[tuple["Term", int]]:
        """Each term and its offset in z. Neighbours that only copy columns are read as one."""
        runs = []
        for copies, group in itertools.groupby(self.parts, lambda part: part.term._only_copies):
            parts = list(group)
            if copies and len(parts) > 1 and not self.sparse:
                columns = tuple(column for part in parts for column in part.columns)
                runs.append((parts[0].term._on(columns), parts[0].span.start))
            else:
                runs += [(part.term, part.span.start) for part in parts]
        return runs

    def block(self, chunk: Chunk, shift: Array, *, drop: bool = False) -> Block:
        """Describe a chunk's rows to the kernels."""
        chunk.known = self.kinds
        if self._timed or self.categories:
            self._check_values(chunk, drop)
        ops = [term._csr_op(chunk, at) or term._op(chunk, at) for term, at in self._runs]
        y, weights = chunk.side("y"), chunk.side("weights")
        return Block(chunk.n, tuple(ops), shift, y, weights, drop=drop, stop=chunk.stop)

    def missing(self, chunk: Chunk) -> Array:
        """Return which rows have a missing value."""
        return chunk.missing(self.numeric, self.labelled)

    def counted(self, chunk: Chunk, drop: bool) -> Array | None:
        """Return which rows are neither dropped nor of weight 0; None if no row can be either."""
        counted = ~self.missing(chunk) if drop else None
        if (weights := chunk.side("weights")) is None:
            return counted
        return weights != 0 if counted is None else counted & (weights != 0)

    def check(self, outcome: Outcome, chunk: Chunk, *, drop: bool) -> Tally | None:
        """Return a kernel's tally, or turn its status into an error that names the cause."""
        if outcome.status == Status.STOPPED:
            raise Stopped
        if outcome.status:
            chunk.check(self.numeric, self.labelled, drop)
            raise ValueError(
                f"The values of {chunk.name} overflow float64 in the arithmetic, somewhere from "
                f"{chunk.place(0)} to {chunk.place(chunk.n - 1)}. Rescale the columns."
            )
        return outcome.tally

    # Levels.

    def refuse_unseen(
        self, chunk: Chunk, column: Column, codes: Array, drop: bool, why: str
    ) -> None:
        """Raise for the first row that counts among those whose code is that of no level."""
        strange = codes == UNSEEN_CODE
        if not strange.any():
            return
        if drop:
            strange &= ~self.missing(chunk)
        if "y" in chunk.sides and (weights := chunk.side("weights")) is not None:
            strange &= weights != 0
        if strange.any():
            row = int(np.argmax(strange))
            level = chunk.keys(column).level(row)
            raise ValueError(f"{chunk.name} has {level!r} in {chunk.place(row, column)}, {why}")

    def are_flat(self, alphas: Any) -> list[bool]:
        """Return, for each category, whether its levels have no prior under these α."""
        return [flat for p in self.parts for flat in p.are_flat(alphas)]

    def used_levels(self, used: Array) -> list[Array]:
        """Turn a mask of z's columns into a mask of levels for each category."""
        return [mask for p in self.parts for mask in p.term._used_levels(used[p.span])]

    def with_categories(self, categories: Iterable[Levels]) -> "Design":
        """Return the design with other levels."""
        given = list(categories)
        if all(new is old for new, old in zip(given, self.categories, strict=True)):
            return self
        remaining = iter(given)
        return self.with_terms(term._with_categories(remaining) for term in self.terms)

    def guessing(self, columns: Container[Column]) -> "Design":
        """Return the design, told which columns are categories only because they hold text."""
        return self.with_categories(
            replace(own, is_guessed=True) if own.column in columns else own
            for own in self.categories
        )

    def agrees(self, other: "Design") -> bool:
        """Return whether another design has the same terms, but for their levels."""
        pairs = zip(self.terms, other.terms, strict=False)
        return len(self.terms) == len(other.terms) and all(a._agrees(b) for a, b in pairs)

    def union(self, other: "Design") -> "Design":
        """Return a design with the levels and the walks of both, which must agree in all else."""
        if other is self:
            return self
        if not self.agrees(other):
            mine, theirs = (" + ".join(map(repr, design.terms)) for design in (self, other))
            raise ValueError(
                f"The bases differ: {mine} and {theirs}. Settle one basis, with basis.settle(X), "
                "and use it for every part."
            )
        if differing := sorted(self.derived ^ other.derived):
            raise ValueError(
                f"{listing(differing)} is derived in one part, and a column of that very name in "
                "another. Settle one basis, with basis.settle(X), and use it for every part."
            )
        refuse_other_clocks(self.kinds, other.kinds, self.cyclic)
        pairs = zip(self.categories, other.categories, strict=True)
        both = self.with_categories(mine.widened(theirs.book.keys()) for mine, theirs in pairs)
        if any(factor._walk for term in other.terms for factor in term._factors):
            parts = zip(both.parts, other.parts, strict=True)
            both = both.with_terms(mine.with_walks(theirs.walks) for mine, theirs in parts)
        kinds = self.kinds.filled_from(other.kinds)
        return both if kinds is self.kinds else Design(both.terms, self.columns, self.sparse, kinds)

    def spelled_as(self, known: "Design", name: str) -> "Design":
        """Return this design, of rows from elsewhere, with its levels as another knows them."""
        if not self.agrees(known):
            return self  # `union` refuses it
        if self.kinds != known.kinds:
            for change in changes(known.kinds, self.kinds, self.columns):
                raise change_error(name, *change)
        return self.with_categories(
            own.spelled_as(other, name, known.kinds[own.column], self.kinds[own.column])
            for own, other in zip(self.categories, known.categories, strict=True)
        )

    def places_in(self, wider: "Design") -> Array:
        """Return where each input of z lies in a design that has all of this one's levels."""
        places = [np.zeros(1, dtype=np.intp)]
        for term, part in zip(self.terms, wider.parts, strict=True):
            places.append(part.span.start + term._places_in(part.term))
        return np.concatenate(places)
