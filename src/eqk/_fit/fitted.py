"""From training rows or their sums to a model. Every warning of a fit is given here."""

from collections.abc import Iterable
from functools import partial

from eqk._evidence.deviance import Start
from eqk._fit.frames import with_frames
from eqk._fit.units import in_best_units
from eqk._forms.attempts import Attempt, attempts
from eqk._forms.problem import Settings
from eqk._forms.sums import Sums
from eqk._forms.training import Training
from eqk._posterior.model import Model
from eqk._support.errors import warn


def _refuse_row_names(sums: Sums, settings: Settings) -> None:
    """Raise if text that was taken for a category only names the rows."""
    for part in sums.design.parts:
        is_guessed = len(part.factors) == 1 and any(own.is_guessed for own in part.categories)
        is_learnt = settings.beta is None and None in settings.alphas[part.penalties]
        if is_guessed and is_learnt and part.size == sums.gram.count > 1:
            raise ValueError(
                f"Column {part.columns[0]!r} has a different value in every row, so its effects "
                "cannot be told from the noise. Leave it out, or give beta."
            )


def solved(tries: Iterable[Attempt], settings: Settings, start: Start | None = None) -> Model:
    """Return the model of the first attempt that keeps its digits."""
    for sums, has_rival in tries:
        _refuse_row_names(sums, settings)
        solver = partial(with_frames, settings=settings, has_rival=has_rival)
        if start is not None and start.tilt is not None:  # which holds for one prior only
            solution = solver(sums, start=start)
            model = None if solution is None else Model(solution, sums, settings)
        else:
            model = in_best_units(solver, sums, settings, start)
        if model is not None:
            break
    assert model is not None
    return model._replace(sums=model.sums.with_design(model.solution.design))


def announced(model: Model) -> Model:
    """Warn of a model's doubts, and return it."""
    for doubt in model.solution.doubts:
        warn(*doubt)
    return model


def fitted(data: Training | Sums, settings: Settings, start: Start | None = None) -> Model:
    """Fit under Gaussian noise, as accurately as the data allow."""
    return announced(solved(attempts(data), settings, start))
