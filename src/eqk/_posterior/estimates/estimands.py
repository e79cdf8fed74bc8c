"""What `of` asks for, as linear functions of the coefficients."""

import numbers
from typing import Any, NamedTuple

import numpy as np

from eqk._design.part import Part
from eqk._forms.solution import Solution
from eqk._numerics.block import Array
from eqk._posterior.estimates.priors import is_random, penalised
from eqk._posterior.hypotheses import is_combination, of_text
from eqk._posterior.model import Model
from eqk._posterior.queries import Query, as_question
from eqk._posterior.questions import Question, TermCurve, covering
from eqk._support.errors import listing
from eqk._support.machine import require_memory

_MOST_LEVELS = 100  # a category with more is taken for a nuisance
_MOST_SHRUNK = 0.1
_INTERCEPT = 0  # its input


class _Rows(NamedTuple):
    names: list[str]
    inputs: Array
    coefficients: Array
    term: Part | None
    offsets: Array | float = 0.0
    units: Array | float = 1.0


class Estimands(NamedTuple):
    """Rows of inputs c, whose products with the coefficients are to be estimated."""

    names: list[str]
    inputs: Array  # (estimates, depth); zero for one that is missing
    is_missing: Array
    coefficients: Array  # the input of each that is one coefficient; −1 for any other
    term: Part | None  # if they are all of one term's coefficients, or points of its curve
    gains: Array  # (depth, estimates): β·S·c, whose products with a row are its smoother weights
    kernel: Array  # β times their covariance under the model
    unseen: dict[int, Array]  # the part of that from what the fit did not see, by the term's place
    has_new_levels: bool
    offsets: Array  # the part of each estimate that no coefficient gives
    units: Array  # the size of each one's inputs, as a multiple of a typical row's


def _estimands(solution: Solution, rows: _Rows, wider: Solution) -> Estimands:
    """The rows' inputs may be those of a `wider` solution, which has what the fit did not see."""
    names, inputs, coefficients, term, offsets, units = rows
    unseen, has_new_levels = {}, False
    if (is_missing := np.isnan(inputs.sum(axis=1) + offsets)).any():
        inputs = np.where(is_missing[:, None], 0, inputs)
    if wider is not solution:
        places, others = solution.design.places_in(wider.design), inputs.copy()
        inputs, others[:, places] = inputs[:, places], 0
        for known, part in zip(solution.design.parts, wider.design.parts, strict=True):
            if (own := others[:, part.span]).any():
                whitened = wider.root.whiten(own, np.arange(others.shape[1])[part.span])
                unseen[part.place] = whitened @ whitened.T
                has_new_levels |= sum(map(len, part.categories)) > sum(map(len, known.categories))
    gains, kernel = solution.root.among(inputs)
    kernel = kernel + sum(unseen.values())
    return Estimands(
        names,
        inputs,
        is_missing,
        coefficients,
        term,
        gains,
        kernel,
        unseen,
        has_new_levels,
        np.broadcast_to(offsets, len(inputs)),
        np.broadcast_to(units, len(inputs)),
    )


def _is_nuisance(solution: Solution, part: Part) -> bool:
    return any(len(own) > _MOST_LEVELS for own in part.categories) or solution.is_absorbed(part)


def free_inputs(solution: Solution, part: Part) -> list[int]:
    """Return a term's inputs, less those that a constraint pins to 0."""
    kept = part.prior(solution.context).kept
    return (part.span.start + (np.arange(part.size) if kept is None else kept)).tolist()


def usual_inputs(solution: Solution) -> list[list[int]]:
    """Return the coefficients that a report shows: the intercept's input, and each term's."""
    has_intercept, chosen = solution.intercept, []
    for part in solution.design.parts:
        are_flat = part.are_flat(solution.ratios)
        if _is_nuisance(solution, part):
            has_intercept = has_intercept and not (part.sums_to_one and all(are_flat))
        elif all(are_flat) and not part.is_smooth:
            chosen.append(free_inputs(solution, part))
    return [[_INTERCEPT], *chosen] if has_intercept else chosen


def _named(solution: Solution, name: str) -> _Rows:
    """Return the coefficient of that name, or a term's coefficients, or else a combination."""
    found = solution.design.inputs_named(name)
    if len(found) > 1:
        raise ValueError(f"of is {name!r}, which names {len(found)} features. Use post.contrast.")
    if found:
        return _of_coefficients(solution, found)
    if name == "intercept":
        if not solution.intercept:
            raise ValueError('of is "intercept", but the model has none.')
        return _of_coefficients(solution, [_INTERCEPT])
    try:
        part = solution.design.find(name)
    except ValueError as error:
        if is_combination(name):
            own = of_text(solution, name, "of")
            return _Rows([name], own.z, np.array([-1]), None, own.offset, own.unit)
        raise ValueError(f"of is {name!r}, which is no coefficient's name. {error}") from None
    return _of_coefficients(solution, free_inputs(solution, part), part)


def _require_room(count: int, solution: Solution) -> None:
    size = 8 * count * (4 * solution.design.layout.depth + 3 * count * solution.n_targets)
    require_memory(size, f"{count:,} estimates with their covariance", "Ask for fewer at a time.")


def _of_coefficients(solution: Solution, chosen: list[int], term: Part | None = None) -> _Rows:
    _require_room(len(chosen), solution)
    inputs = np.zeros((len(chosen), solution.design.layout.depth))
    inputs[np.arange(len(chosen)), chosen] = 1
    if _INTERCEPT in chosen:
        inputs[np.equal(chosen, _INTERCEPT)] = solution.intercept_row
    names = ["intercept" if j == _INTERCEPT else solution.design.name_of(j) for j in chosen]
    return _Rows(names, inputs, np.array(chosen), term)


def _question(model: Model, query: Any) -> Question:
    question = as_question(query, model.solution, "of").with_offset(model.response)
    if question.rows.source.replayable:
        _require_room(question.rows.count(), model.solution)
    return question


def _rows_of(model: Model, wider: Solution, item: str | Question) -> _Rows:
    """Return what a name or a query stands for, with the inputs of the wider solution."""
    known = model.solution
    if isinstance(item, Question):
        inputs = item.inputs(wider, model.sums.drop)
        term = item.parts(known)[0] if isinstance(item, TermCurve) else None
        offsets = item.offsets(known, model.sums.drop)
        names, coefficients = item.names(len(inputs)), np.full(len(inputs), -1)
        return _Rows(names, inputs, coefficients, term, offsets, item.unit)
    rows = _named(known, item)
    if wider is known:
        return rows
    inputs = np.zeros((len(rows.names), wider.design.layout.depth))
    inputs[:, known.design.places_in(wider.design)] = rows.inputs
    return rows._replace(inputs=inputs)


def _joined(parts: list[_Rows]) -> _Rows:
    if len(parts) == 1:
        return parts[0]
    inputs = np.vstack([part.inputs for part in parts])
    coefficients = np.concatenate([part.coefficients for part in parts])
    offsets = np.concatenate([np.broadcast_to(p.offsets, len(p.inputs)) for p in parts])
    units = np.concatenate([np.broadcast_to(p.units, len(p.inputs)) for p in parts])
    names = [name for part in parts for name in part.names]
    return _Rows(names, inputs, coefficients, None, offsets, units)


def of_coefficients(solution: Solution, chosen: list[int], term: Part | None = None) -> Estimands:
    """Return some coefficients, by their inputs. They may be all the free ones of a `term`."""
    return _estimands(solution, _of_coefficients(solution, chosen, term), solution)


def estimands_of(model: Model, of: Any) -> Estimands:
    """Resolve the argument of that name."""
    solution = model.solution
    if of is None:
        if not (chosen := [j for inputs in usual_inputs(solution) for j in inputs]):
            raise ValueError(
                "The model has no coefficient to report by default. Name some with of=."
            )
        return of_coefficients(solution, chosen)
    if isinstance(of, numbers.Integral):
        raise TypeError(f"of takes names, not a position. Use post.contrast(coef={of}).")
    is_list = isinstance(of, list | tuple) and all(isinstance(item, str | Query) for item in of)
    items = of if is_list else [of]
    if not items:
        raise ValueError("of is empty.")
    items = [item if isinstance(item, str) else _question(model, item) for item in items]
    asked = [(item, item.rows) for item in items if isinstance(item, Question)]
    wider = covering(solution, asked, model.sums.drop)
    return _estimands(solution, _joined([_rows_of(model, wider, item) for item in items]), wider)


def shrinkage(solution: Solution, estimands: Estimands) -> str | None:
    """Name the slopes that a prior has pulled far towards 0. Random effects are meant to be."""
    variances = estimands.kernel.diagonal()
    shrunk = np.zeros(len(variances))
    for part in penalised(solution):
        offsets = estimands.coefficients - part.span.start
        own = (offsets >= 0) & (offsets < part.size)
        if own.any() and not (is_random(solution, part) or part.is_smooth):
            prior = part.prior(solution.context)
            if prior.rotation is None:
                precision = np.zeros(part.size)
                kept = slice(None) if prior.kept is None else prior.kept
                precision[kept] = solution.ratios[part.penalties] @ prior.penalties
                shrunk[own] = precision[offsets[own]] * variances[own]
    if not (names := [estimands.names[j] for j in np.flatnonzero(shrunk > _MOST_SHRUNK)]):
        return None
    return (
        f"The prior has shrunk {listing(names)} towards 0, by up to {shrunk.max():.0%}, so the "
        "estimates are biased and their tests are not the usual ones. Fit with alpha=0."
    )
