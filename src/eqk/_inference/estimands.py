"""What `of` asks for, as linear functions of the coefficients."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from eqk._block import Array
from eqk._errors import EvidenceWarning, listing, warn
from eqk._machine import require_memory
from eqk._posterior.model import Model
from eqk._posterior.queries import Query, as_question
from eqk._solve.solution import Solution
from eqk.basis._part import Part

_MOST_LEVELS = 100  # a category with more is taken for a nuisance
_MOST_SHRUNK = 0.1
_INTERCEPT = 0  # its input


class Estimands(NamedTuple):
    """Rows of inputs, whose products with the coefficients are to be estimated."""

    names: list[str]
    inputs: Array  # (estimates, depth)
    coefficients: Array  # the input of each that is one coefficient; −1 for any other
    unseen: Array  # (estimates, any): the whitened features of levels that the fit did not see


def _is_nuisance(part: Part) -> bool:
    return part.is_absorbed or any(len(levels) > _MOST_LEVELS for levels in part.categories)


def _free_inputs(solution: Solution, part: Part) -> list[int]:
    """Return a term's inputs, less those that a constraint pins to 0."""
    kept = part.prior(solution.context).kept
    return (part.span.start + (np.arange(part.size) if kept is None else kept)).tolist()


def _usual(solution: Solution) -> list[int]:
    """Return the coefficients that a report would show."""
    has_intercept, chosen = solution.intercept, []
    for part in solution.design.parts:
        are_flat = part.are_flat(solution.ratios)
        if _is_nuisance(part):
            has_intercept = has_intercept and not (part.sums_to_one and all(are_flat))
        elif all(are_flat) and not part.is_smooth:
            chosen += _free_inputs(solution, part)
    if not chosen and not has_intercept:
        raise ValueError("The model has no coefficient to report by default. Name some with of=.")
    return [_INTERCEPT, *chosen] if has_intercept else chosen


def _named(solution: Solution, name: str) -> list[int]:
    """Return the coefficient of that name, or else those of the term that reads that column."""
    found = solution.design.inputs_named(name)
    if len(found) > 1:
        raise ValueError(f"of is {name!r}, which names {len(found)} features. Use post.contrast.")
    if found:
        return found
    if name == "intercept":
        if not solution.intercept:
            raise ValueError('of is "intercept", but the model has none.')
        return [_INTERCEPT]
    try:
        return _free_inputs(solution, solution.design.find(name))
    except ValueError as error:
        raise ValueError(f"of is {name!r}, which is no coefficient's name. {error}") from None


def _require_room(count: int, solution: Solution) -> None:
    size = 8 * count * (4 * solution.design.layout.depth + 3 * count * solution.n_targets)
    require_memory(size, f"{count:,} estimates with their covariance", "Ask for fewer at a time.")


def _of_coefficients(solution: Solution, chosen: list[int]) -> Estimands:
    _require_room(len(chosen), solution)
    inputs = np.zeros((len(chosen), solution.design.layout.depth))
    inputs[np.arange(len(chosen)), chosen] = 1
    if _INTERCEPT in chosen:
        inputs[np.equal(chosen, _INTERCEPT)] = solution.intercept_row
    names = ["intercept" if j == _INTERCEPT else solution.design.name_of(j) for j in chosen]
    return Estimands(names, inputs, np.array(chosen), inputs[:, :0])


def _of_query(model: Model, query: Any) -> Estimands:
    known, drop = model.solution, model.sums.drop
    question = as_question(query, known, "of")
    if question.rows.source.replayable:
        _require_room(question.rows.count(), known)
    solution = question.covered(known, question.rows, drop)
    inputs = question.inputs(solution, drop)
    unseen = inputs[:, :0]
    if solution.design is not known.design:
        places = known.design.places_in(solution.design)
        others = inputs.copy()
        others[:, places] = 0
        inputs, unseen = inputs[:, places], solution.covariance.whiten(others)
    return Estimands(question.names(len(inputs)), inputs, np.full(len(inputs), -1), unseen)


def _joined(parts: list[Estimands]) -> Estimands:
    if len(parts) == 1:
        return parts[0]
    if any(part.unseen.size for part in parts):
        raise ValueError("A query with unseen levels cannot be listed with others in of.")
    inputs = np.vstack([part.inputs for part in parts])
    coefficients = np.concatenate([part.coefficients for part in parts])
    return Estimands([n for part in parts for n in part.names], inputs, coefficients, inputs[:, :0])


def estimands_of(model: Model, of: Any) -> Estimands:
    """Resolve the argument of that name."""
    solution = model.solution
    if of is None:
        return _of_coefficients(solution, _usual(solution))
    if isinstance(of, numbers.Integral):
        raise TypeError(f"of takes names, not a position. Use post.contrast(coef={of}).")
    items = [of] if isinstance(of, str) else of
    if not isinstance(items, list | tuple) or not all(isinstance(i, str | Query) for i in items):
        return _of_query(model, of)
    if not items:
        raise ValueError("of is empty.")
    return _joined(
        [
            _of_coefficients(solution, _named(solution, item))
            if isinstance(item, str)
            else _of_query(model, item)
            for item in items
        ]
    )


def doubt_shrinkage(solution: Solution, estimands: Estimands, variances: Array) -> None:
    """Warn of coefficients that the prior has pulled far towards 0, given β times each variance."""
    shrunk = np.zeros(len(variances))
    for part in solution.design.parts:
        offsets = estimands.coefficients - part.span.start
        own = (offsets >= 0) & (offsets < part.size)
        if own.any() and solution.ratios[part.penalties].any():
            prior = part.prior(solution.context)
            if prior.rotation is None:
                precision = np.zeros(part.size)
                kept = slice(None) if prior.kept is None else prior.kept
                precision[kept] = solution.ratios[part.penalties] @ prior.penalties
                shrunk[own] = precision[offsets[own]] * variances[own]
    if names := [estimands.names[j] for j in np.flatnonzero(shrunk > _MOST_SHRUNK)]:
        warn(
            f"The prior has shrunk {listing(names)} towards 0, by up to {shrunk.max():.0%}, so the "
            "estimates are biased and their tests are not the usual ones. Fit with alpha=0.",
            EvidenceWarning,
        )
