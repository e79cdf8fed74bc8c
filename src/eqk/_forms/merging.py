"""Adding up sums, in whichever form suits the total."""

from dataclasses import replace

import numpy as np

from eqk._design.design import Design
from eqk._design.unions import union
from eqk._forms.choose import (
    as_crossed,
    as_dense,
    by_level,
    choose,
    in_best_form,
    is_crowded,
    level_counts,
)
from eqk._forms.crossed.joining import CrossedTotal
from eqk._forms.crossed.sums import CrossedSums
from eqk._forms.dense.room import require_dense_room
from eqk._forms.dual.sums import HeldSums, held_together, require_held_room
from eqk._forms.levels.running import LevelTable
from eqk._forms.levels.split import Split
from eqk._forms.levels.sums import LevelSums
from eqk._forms.sums import Sums
from eqk._rows import Column
from eqk._rows.level_types import refuse_disjoint

_OVERTAKEN = 2  # times the levels that another category needs, for the total to change form


class _Total:
    """A running total with one category kept apart."""

    def __init__(self, first: LevelSums, n_rows: int | None = None) -> None:
        self._split = first.gram.split.without_levels()
        self._rest = first.rest.with_design(self._split.rest)
        self._table = LevelTable(first.gram, n_rows)
        self._table.add(first.gram)
        self._examples = first.gram.split.levels.examples  # to tell a level of another type

    def _overtaker(self, design: Design) -> Column | None:
        """Return another column of a design that has far more levels, if there is one."""
        counts = level_counts(design)
        counts.pop(self._split.column, None)
        wide = [c for c, count in counts.items() if count > _OVERTAKEN * len(self._table.book)]
        return max(wide, key=counts.__getitem__, default=None)

    def _is_crossed_by(self, other: Sums) -> bool:
        """Return whether some sums have too many other levels to be converted to this form."""
        if isinstance(other, LevelSums) and other.gram.split.column != self._split.column:
            return is_crowded(Split(other.design, self._split.column).rest)
        return isinstance(other, CrossedSums)

    def absorb(self, other: Sums, name: str | None) -> "_Total | CrossedTotal":
        """Return the sum, which takes the place of both."""
        if self._is_crossed_by(other):
            return _crossed(self).absorb(as_crossed(other), name)
        if (column := self._overtaker(other.design)) is not None:
            return _Total(by_level(other, column)).absorb(self.finished(), name)
        other = by_level(other, self._split.column)
        gram, rest = other.gram, other.rest
        if name is not None:
            refuse_disjoint(name, self._split.column, self._examples, gram.split.levels.examples)
        if name is not None and rest.design is not self._rest.design:
            rest = rest.spelled_as(self._rest.design, name)
            gram = replace(gram, split=gram.split.with_rest(rest.design))
        self._table.add(gram)
        self._rest = self._rest.absorb(rest)
        self._split = self._split.with_rest(self._rest.design)
        self._table.tidy(self._split)
        if is_crowded(self._rest.design):
            return _crossed(self)
        if (column := self._overtaker(self._rest.design)) is not None:
            return _Total(by_level(self.finished(), column))
        return self

    def finished(self, known: Design | None = None) -> LevelSums:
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
        return rest.held_as(LevelSums, split.design, self._table.finished(every, split, rest.gram))


Running = Sums | _Total | CrossedTotal


def _sums_of(total: Running) -> Sums:
    return total if isinstance(total, Sums) else total.finished()


def _crossed(total: Running) -> CrossedTotal:
    """Return a total in the crossed form, which takes its place."""
    return total if isinstance(total, CrossedTotal) else CrossedTotal(as_crossed(_sums_of(total)))


def merged(a: Running, b: Running, name: str | None = None, n_rows: int | None = None) -> Running:
    """Return the sum, which takes the place of both.

    With a `name` for b's rows, their columns may have other types than a's. `n_rows` is how
    many the total will have in the end.
    """
    b = _sums_of(b)
    if isinstance(a, _Total):
        return a.absorb(b, name)
    if isinstance(a, CrossedTotal | CrossedSums) or isinstance(b, CrossedSums):
        return _crossed(a).absorb(as_crossed(b), name)
    for own in (a, b):
        if isinstance(own, LevelSums):
            return _Total(by_level(a, own.gram.split.column), n_rows).absorb(b, name)
    total = as_dense(a).absorb(as_dense(b if name is None else b.spelled_as(a.design, name)))
    if (choice := choose(total.design)).is_crossed:
        return _crossed(total)
    return total if choice.apart is None else _Total(by_level(total, choice.apart))


def finished(total: Running, known: Design) -> Sums:
    """Return a running total as sums in their best form, with the levels `known` or in use."""
    choice = choose(known)
    if choice.is_crossed or isinstance(total, CrossedSums):
        total = _crossed(total)
    elif isinstance(total, LevelSums):
        total = _Total(total)
    elif isinstance(total, Sums):
        if choice.apart is None:
            dense = as_dense(total)
            return in_best_form(dense.without_unused(known)) if known.categories else dense
        total = _Total(by_level(total, choice.apart))
    return in_best_form(total.finished(known))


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
    choice = choose(both, count)
    may_stay_held = count < both.width or choice.iterates
    if isinstance(a, HeldSums) and isinstance(b, HeldSums) and may_stay_held:
        require_held_room(both, count, has_kernels=not choice.iterates)
        return held_together([a, b], name)
    a, b = (in_best_form(own) if isinstance(own, HeldSums) else own for own in (a, b))
    if choice.split is None and not choice.is_crossed:
        require_dense_room(both, n_targets=a.gram.n_targets, count=4)  # both parts of both
        return as_dense(a.copy()).absorb(as_dense(b.copy()))
    return finished(merged(a.copy(), b.copy()), both)
