"""Adding up sums, in whichever form suits the total."""

from dataclasses import replace

import numpy as np

from eqk._design.design import Design
from eqk._design.split import Split
from eqk._design.unions import spelled_as, union
from eqk._forms.choose import best_split, level_counts, require_dense_room, require_held_room
from eqk._forms.dual.held import HeldRows, stacked
from eqk._forms.levels.level_gram import LevelGram
from eqk._forms.levels.running import LevelTable
from eqk._forms.levels.summing import dense_gram, split_gram
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._rows import Column
from eqk._rows.level_types import refuse_disjoint

_OVERTAKEN = 2  # times the levels that another category needs, for the total to change form


def _column_of(sums: Sums) -> Column | None:
    return sums.gram.split.column if isinstance(sums.gram, LevelGram) else None


def _in_form(sums: Sums, column: Column | None) -> Sums:
    """Return the sums with this column kept apart, or dense."""
    if isinstance(sums.gram, HeldRows):
        require_dense_room(sums.design, n_rows=sums.gram.count)
        sums = replace(sums, gram=sums.gram.dense_gram())
    if _column_of(sums) == column:
        return sums
    if isinstance(sums.gram, LevelGram):
        require_dense_room(sums.design)
        sums = replace(sums, gram=dense_gram(sums.gram))
    if column is None:
        return sums
    return replace(sums, gram=split_gram(sums.dense, Split(sums.design, column)))


def _in_best_form(sums: Sums) -> Sums:
    split = best_split(sums.design)
    return _in_form(sums, None if split is None else split.column)


class _Total:
    """A running total with one category kept apart."""

    def __init__(self, first: Sums) -> None:
        assert isinstance(first.gram, LevelGram)
        self._split = first.gram.split.without_levels()
        self._rest = replace(first, design=self._split.rest, gram=first.gram.rest)
        self._table = LevelTable(first.gram)
        self._table.add(first.gram)
        self._examples = first.gram.split.levels.examples  # to tell a level of another type

    def _is_overtaken(self, design: Design) -> Column | None:
        """Return another column of a design that has far more levels, if there is one."""
        counts = level_counts(design)
        counts.pop(self._split.column, None)
        wide = [c for c, count in counts.items() if count > _OVERTAKEN * len(self._table.book)]
        return max(wide, key=counts.__getitem__, default=None)

    def absorb(self, other: Sums, name: str | None) -> "_Total":
        """Return the sum, which takes the place of both."""
        if (column := self._is_overtaken(other.design)) is not None:
            return _Total(_in_form(other, column)).absorb(self.finished(), name)
        other = _in_form(other, self._split.column)
        gram = other.gram
        assert isinstance(gram, LevelGram)
        if name is not None:
            refuse_disjoint(name, self._split.column, self._examples, gram.split.levels.examples)
        rest = replace(other, design=gram.split.rest, gram=gram.rest)
        if name is not None and rest.design is not self._rest.design:
            rest = replace(rest, design=spelled_as(rest.design, self._rest.design, name))
            gram = replace(gram, split=gram.split.with_rest(rest.design))
        self._table.add(gram)
        self._rest = self._rest.absorb(rest)
        self._split = self._split.with_rest(self._rest.design)
        self._table.tidy(self._split)
        if (column := self._is_overtaken(self._rest.design)) is not None:
            return _Total(_in_form(self.finished(), column))
        return self

    def finished(self, known: Design | None = None) -> Sums:
        """Return the sums, with the levels that are `known` or in use; by default with all."""
        every, rest, keys = self._split, self._rest, self._table.book.keys()
        start = every
        if known is not None:
            start = Split(known, every.column)
            wider = union(start.rest, rest.design)  # the rows may lack levels that are known
            rest = replace(rest, design=wider, gram=rest.padded(wider)).without_unused(start.rest)
            every, keys = every.with_rest(wider), keys[self._table.used()]
        first, *others = (part.categories[0] for part in start.parts)
        for own in others:
            first = first.widened(own.book.keys())
        first = first.widened(keys)
        levels = [first, *(own.widened(first.book.keys()) for own in others)]
        split = Split(start.joined(rest.design, levels), every.column)
        return replace(
            rest, design=split.design, gram=self._table.finished(every, split, rest.dense)
        )


Running = Sums | _Total


def merged(a: Running, b: Running, name: str | None = None) -> Running:
    """Return the sum, which takes the place of both.

    With a `name` for b's rows, their columns may have other types than a's.
    """
    b = b.finished() if isinstance(b, _Total) else b
    if isinstance(a, _Total):
        return a.absorb(b, name)
    if (column := _column_of(a)) is None and (column := _column_of(b)) is None:
        total = a.absorb(b if name is None else b.spelled_as(a.design, name))
        return total if best_split(total.design) is None else _Total(_in_best_form(total))
    return _Total(_in_form(a, column)).absorb(b, name)


def finished(total: Running, known: Design) -> Sums:
    """Return a running total as sums in their best form, with the levels `known` or in use."""
    if isinstance(total, Sums) and _column_of(total) is None:
        split = best_split(known)
        if split is None:
            return _in_best_form(total.without_unused(known)) if known.categories else total
        total = _in_form(total, split.column)
    return _in_best_form((total if isinstance(total, _Total) else _Total(total)).finished(known))


def as_sums(sums: Sums) -> Sums:
    """Return the sums in the best of the forms that hold no rows."""
    return _in_best_form(sums) if isinstance(sums.gram, HeldRows) else sums


def held_together(parts: list[Sums], name: str, whole: Array | None = None) -> Sums:
    """Return several sets of held rows as one. Their features may already lie in a `whole`."""
    total, spelled = parts[0], parts[:1]
    for part in parts[1:]:
        spelled.append(part.spelled_as(total.design, name))
        total = total.joined(part, union(total.design, spelled[-1].design), total.gram)
    design, rows = total.design, []
    for part in spelled:
        if part.design is design:
            rows.append(part.held)
        else:
            every, places = np.arange(part.gram.depth), part.design.places_in(design)
            rows.append(part.held.moved(every, places, design.layout.depth))
    if whole is None:
        return replace(total, gram=stacked(rows).centred(design))
    targets, weights = np.vstack([r.targets for r in rows]), np.hstack([r.weights for r in rows])
    return replace(total, gram=HeldRows.of(whole, targets, weights).centred(design))


def added(a: Sums, b: Sums, name: str) -> Sums:
    """Return the sum of two, which are left as they are."""
    a.targets.check_same(b.targets, name)
    b = b.spelled_as(a.design, name)
    total = _added(a, b, name)
    if a.shortfall is None and b.shortfall is None:
        return total
    shortfall = np.zeros(total.design.layout.depth)
    for own in (a, b):
        if own.shortfall is not None:
            shortfall[own.design.places_in(total.design)] += own.shortfall
    return replace(total, shortfall=shortfall)


def _added(a: Sums, b: Sums, name: str) -> Sums:
    both, count = union(a.design, b.design), a.gram.count + b.gram.count
    if isinstance(a.gram, HeldRows) and isinstance(b.gram, HeldRows) and count < both.width:
        require_held_room(both, count)
        return held_together([a, b], name)
    a, b = as_sums(a), as_sums(b)
    if best_split(both) is None:
        require_dense_room(both, n_targets=a.gram.n_targets, count=4)  # both parts of both
        return a.copy().absorb(b.copy())
    return finished(merged(a.copy(), b.copy()), both)
