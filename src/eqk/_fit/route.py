"""The choice between the fast route and the stable one."""

from collections.abc import Callable
from typing import TypeVar

from eqk._moments.gather import Training, gather, gather_again
from eqk._moments.gram import Route
from eqk._moments.sums import Sums
from eqk._posterior.model import Model
from eqk._solve.problem import Settings
from eqk._solve.solve import solve_fast, solve_stable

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


def fitted(data: Training | Sums, settings: Settings) -> Model:
    """Fit as accurately as the data allow."""

    def fast(sums: Sums) -> Model | None:
        solution = solve_fast(sums, settings)
        return None if solution is None else Model(solution, sums, settings)

    def stable(sums: Sums) -> Model:
        return Model(solve_stable(sums, settings), sums, settings)

    return _by_best_route(data, fast, stable)


def summed(training: Training) -> Sums:
    """Return sums that keep their digits whatever prior they later meet."""
    return _by_best_route(training, lambda sums: sums if sums.is_accurate else None, lambda s: s)
