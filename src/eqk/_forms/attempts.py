"""From training rows to the sums that a fit tries in turn, the quickest first."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from eqk._design.design import Design
from eqk._forms.choose import WIDEST_QUICK, choose, in_best_form, without_columns
from eqk._forms.dual.holding import hold
from eqk._forms.dual.sums import HeldSums
from eqk._forms.gather import gather, gather_again
from eqk._forms.sums import Sums
from eqk._forms.training import Training
from eqk._numerics.moments.gram import Route
from eqk._sources import Rows


class Attempt(NamedTuple):
    """Sums to solve."""

    sums: Sums
    has_rival: bool  # whether a slower attempt follows that may keep more digits


def require_terms_room(design: Design, *, may_hold: bool = True) -> None:
    """Refuse terms that are too large for any form, by the sizes that are known before a pass."""
    choose(without_columns(design) if may_hold else design).require_room()


def require_fit_room(design: Design, rows: Rows, *, may_hold: bool) -> None:
    """Refuse a settled design that cannot fit in its best form. Only counted rows are held."""
    n_rows = _count_to_hold(design, rows) if may_hold else None
    try:
        choose(design, n_rows).require_room()
    except MemoryError as error:
        is_uncounted = may_hold and n_rows is None and not rows.source.replayable
        if is_uncounted and choose(design, 1).holds_rows:
            raise MemoryError(
                f"{error} Or, if the rows are fewer than the features, pass a function that "
                "returns the iterator, so that they can be counted."
            ) from None
        raise


def _count_to_hold(design: Design, rows: Rows) -> int | None:
    """Return the number of rows, if it is known or the features are enough to repay counting."""
    is_wide = design.width > WIDEST_QUICK and rows.source.replayable
    if is_wide and design.width - without_columns(design).width > WIDEST_QUICK:
        return rows.count()
    return rows.known_count


def _without_rows(sums: Sums) -> Sums:
    try:
        return in_best_form(sums)
    except MemoryError as error:
        if not sums.gram.count:
            raise ValueError("There are no rows of weight above zero to fit.") from None
        raise MemoryError(
            f"{error} Wide rows need no such matrices if the flat coefficients are fewer than the "
            "rows and independent, so give the others a prior: a positive or learnt alpha."
        ) from None


def _by_route(data: Training | Sums, route: Route = Route.FAST) -> Iterator[Attempt]:
    """Yield sums in plain doubles, and then read the rows again, in double-double.

    Those that cannot be read again are watched as they pass.
    """
    again = None
    if isinstance(data, Sums):
        sums = data
        sums.check_range()
    elif data.rows.source.replayable:
        sums, again = gather(data, route), data
    else:
        sums = gather(data, Route.WATCHED)
    if not sums.gram.is_precise:
        yield Attempt(sums, True)
        sums = sums if again is None else gather_again(again, sums)
    yield Attempt(sums, False)


def attempts(data: Training | Sums, route: Route = Route.FAST) -> Iterator[Attempt]:
    """Yield sums until the caller has solved some. The last never make a solve give up."""
    if isinstance(data, Training):
        choice = choose(data.design, _count_to_hold(data.design, data.rows))
        data = (hold(data, not choice.iterates) or data) if choice.holds_rows else data
    if isinstance(data, HeldSums):
        data.check_range()
        if (choice := choose(data.design, data.gram.count)).holds_rows:
            has_rival = data.design.width <= WIDEST_QUICK and not choice.iterates
            yield Attempt(choice.held(data), has_rival)
        data = _without_rows(data)
    yield from _by_route(data, route)


def summed(training: Training) -> Sums:
    """Return sums that hold no rows, and keep their digits whatever prior they later meet."""
    tried = _by_route(training)
    return next(sums for sums, has_rival in tried if not has_rival or sums.is_accurate)


def to_join(training: Training, old: Sums) -> Sums:
    """Return new rows in a form that can be added to the old."""
    count = old.gram.count + (training.rows.known_count or 0)
    if isinstance(old, HeldSums) and (choice := choose(old.design, count)).holds_rows:
        new = hold(training, not choice.iterates)
        return new or replace(old, gram=old.gram.emptied(), n_dropped=0, shortfall=None)
    return summed(training)
