"""The choice between rows and their sums, and between the fast route and the stable one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from eqk._fit.units import Solver, solved
from eqk._forms.choose import WIDEST_QUICK, is_wide
from eqk._forms.dual.held import HeldRows
from eqk._forms.dual.holding import count_to_hold, hold
from eqk._forms.dual.problem import solve_dual
from eqk._forms.gather import Training, gather, gather_again
from eqk._forms.merging import as_sums
from eqk._forms.problem import Settings
from eqk._forms.solve import solve_fast, solve_stable
from eqk._forms.sums import Sums
from eqk._numerics.moments.gram import Route
from eqk._numerics.threads import interruptible
from eqk._posterior.model import Model

T = TypeVar("T")


def _by_best_route(
    data: Training | Sums, fast: Callable[[Sums], T | None], stable: Callable[[Sums], T]
) -> T:
    """Use sums in plain doubles, unless `fast` finds that they lose digits and returns None.

    Rows are then read again, in double-double. Those that cannot be are watched as they pass.
    """
    again = None
    if isinstance(data, Sums):
        sums = data
        sums.check_range()
    elif data.rows.source.replayable:
        sums, again = gather(data, Route.FAST), data
    else:
        sums = gather(data, Route.WATCHED)
    if sums.gram.is_precise:
        return stable(sums)
    if (result := fast(sums)) is not None:
        return result
    return stable(sums if again is None else gather_again(again, sums))


def _model(solve: Solver, sums: Sums, settings: Settings) -> Model | None:
    """Solve, unless text that was taken for a category only names the rows."""
    for part in sums.design.parts:
        is_guessed = len(part.factors) == 1 and any(own.is_guessed for own in part.categories)
        is_learnt = settings.beta is None and None in settings.alphas[part.penalties]
        if is_guessed and is_learnt and part.size == sums.gram.count > 1:
            raise ValueError(
                f"Column {part.columns[0]!r} has a different value in every row, so its effects "
                "cannot be told from the noise. Leave it out, or give beta."
            )
    return solved(solve, sums, settings)


def _from_rows(sums: Sums, settings: Settings) -> Model | None:
    """Fit held rows in the dual form, unless they need the dense one."""
    if not is_wide(sums.design, sums.gram.count):
        return None
    solve = partial(solve_dual, has_rival=sums.design.width <= WIDEST_QUICK)
    return interruptible(lambda: _model(solve, sums, settings), sums.gram.count)


def _without_rows(sums: Sums) -> Sums:
    try:
        return as_sums(sums)
    except MemoryError as error:
        if not sums.gram.count:
            raise ValueError("There are no rows of weight above zero to fit.") from None
        raise MemoryError(
            f"{error} Wide rows need no such matrices if the flat coefficients are fewer than the "
            "rows and independent, so give the others a prior: a positive or learnt alpha."
        ) from None


def fitted(data: Training | Sums, settings: Settings) -> Model:
    """Fit as accurately as the data allow."""
    if isinstance(data, Training) and is_wide(data.design, count_to_hold(data.design, data.rows)):
        data = hold(data) or data
    if isinstance(data, Sums) and isinstance(data.gram, HeldRows):
        data.check_range()
        if (model := _from_rows(data, settings)) is not None:
            return model
        data = _without_rows(data)

    def stable(sums: Sums) -> Model:
        model = _model(solve_stable, sums, settings)
        assert model is not None
        return model

    return _by_best_route(data, lambda sums: _model(solve_fast, sums, settings), stable)


def summed(training: Training) -> Sums:
    """Return sums that keep their digits whatever prior they later meet."""
    return _by_best_route(training, lambda sums: sums if sums.is_accurate else None, lambda s: s)


def to_join(training: Training, old: Sums) -> Sums:
    """Return new rows in a form that can be added to the old."""
    count = old.gram.count + (training.rows.known_count or 0)
    if isinstance(old.gram, HeldRows) and is_wide(old.design, count):
        return hold(training) or replace(old, gram=old.gram.emptied(), n_dropped=0, shortfall=None)
    return summed(training)
