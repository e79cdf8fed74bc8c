"""Making contrasts."""

import numbers
import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eqk._forms.solution import Solution
from eqk._matrix.row_pass import Pass
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block
from eqk._posterior.hypotheses import first_names, is_combination, of_text
from eqk._posterior.model import Model, row_weights
from eqk._posterior.outlook import Outlook
from eqk._posterior.queries import as_question
from eqk._posterior.questions import Contrast, covering, unit_of
from eqk._rows import Chunk
from eqk._rows.derived import underlying
from eqk._sources import Rows


def with_weights(model: Model, rows: Rows, weights: Any) -> Rows:
    """Weigh rows for a mean. Weights made of a feature would change with it, and confound it."""
    if weights is not None:
        return rows.beside(weights=weights)
    column, design = model.response.weights_column, model.sums.design
    origins = () if column is None else underlying([column], rows.source.schema.names)
    is_confounded = any(origin in design.columns for origin in origins)
    return rows if is_confounded else model.response.weighted(rows)


def between(
    model: Model, Xa: Any, Xb: Any, weights: Any, offset: Any, outlook: Outlook | None
) -> Contrast:
    """Return the mean prediction over some rows less that over others."""
    given = [(sign, name, X) for sign, name, X in ((1, "Xa", Xa), (-1, "Xb", Xb)) if X is not None]
    questions = [
        as_question(X, model.solution, name).with_offset(model.response, offset)
        for _, name, X in given
    ]
    sides = [with_weights(model, question.rows, weights) for question in questions]
    if len({rows.has("weights") for rows in sides if rows.known_count != 1}) > 1:
        raise ValueError(
            f"Only one of Xa and Xb has the weights' column {model.response.weights_column!r}, so "
            "their means would not compare. Give it to both, or to neither."
        )
    drop = model.sums.drop
    if outlook is not None and (outlook.on_link or not all(q.is_noisy for q in questions)):
        outlook = None
    solution = covering(model.solution, [(q, q.rows) for q in questions], drop)
    z, constant = np.zeros(solution.design.layout.depth), 0.0
    for (sign, name, _), question, rows in zip(given, questions, sides, strict=True):
        rows, recipe, _ = question.read(solution, rows, drop)
        weighted = Pass(rows, replace(recipe, scale=row_weights))
        if outlook is None:
            sums = weighted.weighted_sums(1)[0]
            total = sums[0]
        else:
            sums = _tangent(weighted, solution, outlook)
            total = sums[-2]
        if not total:
            raise ValueError(f"{name} has no rows of weight above zero to take a mean over.")
        z += sign * question.as_inputs(solution, sums[: recipe.design.layout.depth] / total)
        constant += sign * sums[-1] / total
    label = " less ".join(f"the mean over {name}" for _, name, _ in given)
    contrast = Contrast(solution, z, label if Xa is not None else f"minus {label}", constant)
    if outlook is not None:
        contrast.exactly = partial(_value_in, Xa=Xa, Xb=Xb, weights=weights, offset=offset)
    return contrast


def _value_in(model: Model, **arguments: Any) -> float:
    contrast, solution = between(model, outlook=Outlook.of(model.mode), **arguments), model.solution
    inputs = contrast.inputs(solution, False)
    return float((inputs @ solution.predictors[:, 0] + contrast.offsets(solution, False))[0])


def _tangent(weighted: Pass, solution: Solution, outlook: Outlook) -> Array:
    """Return the sums of the delta method: Σ ω·μ′·z, Σ ω, and what Σ ω·μ has beyond the first."""
    recipe, family, order = weighted.recipe, outlook.family, solution.design.layout.order
    predictors = np.ascontiguousarray(solution.predictors)

    def task(chunk: Chunk, block: Block) -> tuple[Array, None]:
        plain, linear, sums = block.plain(), np.empty((chunk.n, 1)), np.zeros((1, order))
        recipe.check(kernels().project(plain, predictors, linear, np.nan), chunk)
        eta = linear + (0 if block.y is None else block.y[:, None])
        rows = np.flatnonzero(signs := outlook.signs(chunk, ~np.isnan(eta[:, 0])))
        eta[rows, 0] = np.inf * signs[rows]
        weights = np.where(np.isnan(linear[:, 0]), 0, 1 if block.weights is None else block.weights)
        means, slopes = np.nan_to_num([family.mean(eta), family.slope(eta)])
        recipe.check(kernels().weighted_sums(plain, weights[:, None] * slopes, sums), chunk)
        rest = weights @ (means - slopes * np.nan_to_num(linear))
        return np.concatenate([sums[0, :-1], [weights.sum()], rest]), None

    found = weighted.fold(task, operator.add, weighted.work(2, temporaries=8))
    return np.zeros(order + 1) if found is None else found


def of_coefficient(solution: Solution, coef: Any) -> Contrast:
    """Return one coefficient, given by name or index, or a combination of them as text."""
    design, count = solution.design, solution.design.width
    if isinstance(coef, str):
        found = design.inputs_named(coef)
        if coef == "intercept" and solution.intercept and not found:
            return Contrast(solution, solution.intercept_row, "the intercept")
        if not found and is_combination(coef):
            return of_text(solution, coef, "coef")
        if len(found) != 1:
            raise ValueError(
                f"coef is {coef!r}, which names {len(found) or 'none'} of the features "
                f"{first_names(design)}."
            )
        coef = found[0] - 1
    elif isinstance(coef, bool) or not isinstance(coef, numbers.Integral):
        raise TypeError(f"coef must be a name or an index, not {type(coef).__name__}.")
    elif not -count <= int(coef) < count:
        raise ValueError(f"coef is {coef}, but there are {count:,} coefficients.")
    column = 1 + int(coef) % count
    name = design.name_of(column)
    z = np.zeros(design.layout.depth)
    z[column] = 1
    return Contrast(solution, z, f"the coefficient of {name!r}", unit=unit_of(solution, z))
