"""The choice between the raw prior and the standardized one, for a fit with no basis.

One α on raw coefficients shrinks a column of small spread away. But where the columns share a unit,
as pixels do, that is just what is wanted. The sums serve both priors, so the evidence can decide.
"""

from collections.abc import Callable

import numpy as np

from eqk._design.design import Design
from eqk._evidence.deviance import Start
from eqk._forms.problem import Settings
from eqk._forms.solution import Solution
from eqk._forms.sums import Sums
from eqk._posterior.model import Model
from eqk.basis._linear import as_given, differ_in_units, is_default, is_standardized, with_prior

Solver = Callable[..., Solution | None]  # of sums and a `start`

_LEAST_GAIN = 1e-3  # in log evidence, so that rounding never breaks a tie


def in_best_units(
    solve: Solver, sums: Sums, settings: Settings, start: Start | None
) -> Model | None:
    """Return the model of greater evidence, or None if `solve` gives up.

    The start is for the prior that the sums have. In the other's units it may be far off.
    """
    starts: tuple[Start | None, Start | None] = start, None
    part = next((part for part in sums.design.parts if is_default(part.factors)), None)
    if part is not None and is_standardized(part.factors):
        sums, starts = _under(sums, part.place, standardize=False), (None, start)
    if (solution := solve(sums, start=starts[0])) is None:
        return None
    is_open = part is not None and None in settings.alphas[part.penalties]
    if part is not None and is_open and differ_in_units(solution.spread.of(part.span)):
        other_sums = _under(sums, part.place, standardize=True)
        if (other := solve(other_sums, start=starts[1])) is None:
            return None
        gain = np.delete(other.log_evidence - solution.log_evidence, solution.ignored).sum()
        if gain > _LEAST_GAIN:
            solution, sums = other, other_sums
    return Model(solution, sums, settings)


def _under(sums: Sums, place: int, *, standardize: bool) -> Sums:
    terms = list(sums.design.terms)
    terms[place] = with_prior(terms[place], standardize=standardize)
    return sums.with_design(sums.design.with_terms(terms))


def as_shown(design: Design) -> Design:
    """Return a design in which a standardized prior stays, as when `post.basis` is given again."""
    chosen = [is_default(term) and is_standardized(term) for term in design.terms]
    if not any(chosen):
        return design
    pairs = zip(design.terms, chosen, strict=True)
    return design.with_terms(as_given(term) if is_chosen else term for term, is_chosen in pairs)
