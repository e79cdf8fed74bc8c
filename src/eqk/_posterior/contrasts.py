"""Making contrasts."""

import numbers
from dataclasses import replace
from typing import Any

import numpy as np

from eqk._forms.solution import Solution
from eqk._matrix.row_pass import Pass
from eqk._posterior.model import Model, row_weights
from eqk._posterior.queries import as_question
from eqk._posterior.questions import Contrast, covering
from eqk._rows.derived import underlying
from eqk._sources import Rows
from eqk._support.errors import listing

_NAMES_SHOWN = 8


def _with_weights(model: Model, rows: Rows, weights: Any) -> Rows:
    """Weights that are made of a feature would change with it, and confound its effect."""
    if weights is not None:
        return rows.beside(weights=weights)
    column, design = model.response.weights_column, model.sums.design
    origins = () if column is None else underlying([column], rows.source.schema.names)
    is_confounded = any(origin in design.columns for origin in origins)
    return rows if is_confounded else model.response.weighted(rows)


def between(model: Model, Xa: Any, Xb: Any, weights: Any, offset: Any) -> Contrast:
    """Return the mean prediction over some rows less that over others."""
    given = [(sign, name, X) for sign, name, X in ((1, "Xa", Xa), (-1, "Xb", Xb)) if X is not None]
    questions = [
        as_question(X, model.solution, name).with_offset(model.response, offset)
        for _, name, X in given
    ]
    sides = [_with_weights(model, question.rows, weights) for question in questions]
    if len({rows.has("weights") for rows in sides if rows.known_count != 1}) > 1:
        raise ValueError(
            f"Only one of Xa and Xb has the weights' column {model.response.weights_column!r}, so "
            "their means would not compare. Give it to both, or to neither."
        )
    drop = model.sums.drop
    solution = covering(model.solution, [(q, q.rows) for q in questions], drop)
    z, constant = np.zeros(solution.design.layout.depth), 0.0
    for (sign, name, _), question, rows in zip(given, questions, sides, strict=True):
        rows, recipe, _ = question.read(solution, rows, drop)
        weighted = Pass(rows, replace(recipe, scale=row_weights))
        sums = weighted.weighted_sums(1)[0]
        if not sums[0]:
            raise ValueError(f"{name} has no rows of weight above zero to take a mean over.")
        z += sign * question.as_inputs(solution, sums[:-1] / sums[0])
        constant += sign * sums[-1] / sums[0]
    label = " less ".join(f"the mean over {name}" for _, name, _ in given)
    return Contrast(solution, z, label if Xa is not None else f"minus {label}", constant)


def of_coefficient(solution: Solution, coef: Any) -> Contrast:
    """Return one coefficient, given by name or index."""
    design, count = solution.design, solution.design.width
    if isinstance(coef, str):
        found = design.inputs_named(coef)
        if coef == "intercept" and solution.intercept and not found:
            return Contrast(solution, solution.intercept_row, "the intercept")
        if len(found) != 1:
            first = [design.name_of(1 + j) for j in range(min(count, _NAMES_SHOWN))]
            more = f" and {count - len(first):,} more" if count > len(first) else ""
            raise ValueError(
                f"coef is {coef!r}, which names {len(found) or 'none'} of the features "
                f"{listing(first, _NAMES_SHOWN)}{more}."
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
    return Contrast(solution, z, f"the coefficient of {name!r}")
