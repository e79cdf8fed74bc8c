"""Refusing to learn the α of a term that flat terms explain, since the evidence is level in it."""

from collections.abc import Callable

import numpy as np

from eqk._design.part import Part
from eqk._design.slopes import slopes_of
from eqk._forms.null import N_PROBES, irregular
from eqk._forms.problem import Found, Problem, Settings

_FEW = 10  # degrees of freedom; more are no error of an iteration's estimate

# Shares of a prior variance that the rows have removed.
_UNUSED = 1e-8  # in a fit: the term has shrunk away, or else there was nothing to shrink
_NONE = 1e-10  # in a trial, whose priors let every term show: it is only rounding
_WEAK = 1e-8  # of the rows' own precision; a prior under which a column shows its last digits
_ALMOST_FLAT = 1e-5  # a ratio α/β, in units of a middling level's weight


def _suspects(problem: Problem, found: Found) -> dict[int, Part]:
    """Return the learnt penalties with few degrees of freedom, and their terms.

    A constant is left to the intercept, since later rows may yet tell the two apart. A term that
    has flat directions beside its penalty, as a spline has, is meant to hold its columns' line.
    """
    parts, alphas, coordinates = problem.design.parts, problem.settings.alphas, problem.coordinates
    if 0 not in alphas or None not in alphas or problem.n - problem.n_flat < 1:
        return {}
    suspects = {}
    for part in parts:
        for entry in range(part.penalties.start, part.penalties.stop):
            reached = np.count_nonzero(coordinates.penalties[entry])
            least_dof = found.dofs[part.place + 1] - (part.size - reached)
            if alphas[entry] is None and reached and least_dof < _FEW:
                suspects[entry] = part
    if not suspects:
        return {}
    has_flat = set(coordinates.term[coordinates.flat()].tolist())
    splines = [part for part in parts if part.place in has_flat and 0 not in alphas[part.penalties]]
    held = {column for part in splines for column in part.columns}
    return {
        entry: part
        for entry, part in suspects.items()
        if held.isdisjoint(part.columns) and problem.context.spread.variances[part.span].any()
    }


def _unseen(problem: Problem, found: Found, entries: list[int], least: float) -> list[int]:
    """Return the penalties whose coordinates, in irregular sums, keep their prior variance."""
    penalties = problem.coordinates.penalties
    precisions = found.alphas[:, 0] / found.betas[0] @ penalties
    mixes = np.where(penalties[entries, None] > 0, irregular(len(precisions)).T, 0.0)
    mixes /= np.linalg.norm(mixes, axis=2, keepdims=True)
    mixes = mixes.reshape(-1, len(precisions)) * np.sqrt(precisions)
    rows = np.ascontiguousarray(mixes @ problem.coordinates.matrix(inverse=True).T)
    left = found.covariance.root.row_variances(rows).reshape(-1, N_PROBES).min(axis=1)
    return [entry for entry, own in zip(entries, left, strict=True) if 1 - own < least]


def _for_trial(problem: Problem, is_stable: bool) -> Settings:
    """Return settings under which each prior weighs as much as its term's rows, or far less."""
    alphas, penalties = list(problem.settings.alphas), problem.coordinates.penalties
    for part in problem.design.parts:
        precision = float(problem.gram.diagonal[part.span].sum()) or 1.0
        if is_stable and not part.is_sparse:
            precision *= _WEAK
        for entry in range(part.penalties.start, part.penalties.stop):
            if penalties[entry].any():
                alphas[entry] = precision / float(penalties[entry].sum())
    return Settings(alphas, 1.0, problem.settings.intercept)


def _refusal(part: Part, *, is_whole: bool) -> ValueError:
    what, remedy = "all", "Leave it out"
    if not is_whole:
        what = "a part"
        remedy = "Leave that out: (0 + x | g) has no intercept, and (1 | g) no slope"
    return ValueError(
        f"The terms with a flat prior explain {what} of {part.title}, so the rows cannot show how "
        f"large its effects are. {remedy}. Or give the term an alpha, or the flat terms a prior, "
        "as re() does."
    )


def _is_floor_out_of_reach(problem: Problem, found: Found, part: Part) -> bool:
    """Return whether random slopes have turned their first axis to where flat terms explain it."""
    first = part.penalties.start
    if not slopes_of(part.factors) or first not in found.floored:
        return False
    squares = problem.gram.raw_squares()[part.span][: len(part.categories[0])]
    share = np.quantile(squares[squares > 0], 0.5, method="lower") / squares.sum()
    return bool(
        found.alphas[first, 0] / found.betas[0] < _ALMOST_FLAT * share * problem.gram.weight
    )


def refuse_explained(
    problem: Problem,
    found: Found,
    under: Callable[[Settings], Problem],
    *,
    has_rival: bool,
    has_start: bool,
) -> None:
    """Raise if the rows say nothing of a learnt term, in the fit and `under` other settings."""
    for part in problem.design.parts:
        if _is_floor_out_of_reach(problem, found, part):
            raise _refusal(part, is_whole=False)
    if has_start and problem.rules.kept is not None:
        return  # the rows did show its size, and it keeps the α that they gave before they faded
    suspects = _suspects(problem, found)
    if not suspects or not (unused := _unseen(problem, found, list(suspects), _UNUSED)):
        return
    trial = under(_for_trial(problem, found.stable))
    tried = trial.attempt(None, has_rival=has_rival)
    if tried is None or not (explained := _unseen(trial, tried, unused, _NONE)):
        return
    part = suspects[explained[0]]
    entries = range(part.penalties.start, part.penalties.stop)
    raise _refusal(part, is_whole=set(entries) <= set(explained))
