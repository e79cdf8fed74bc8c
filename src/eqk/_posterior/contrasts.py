"""Making contrasts."""

import numbers
from typing import Any

import numpy as np

from eqk._errors import listing
from eqk._matrix.factor import Factor
from eqk._posterior.queries import as_question
from eqk._posterior.questions import Contrast, covering
from eqk._solve.solution import Solution

_NAMES_SHOWN = 8


def between(solution: Solution, Xa: Any, Xb: Any, drop: bool) -> Contrast:
    """Return the mean prediction over some rows less that over others."""
    given = [(sign, name, X) for sign, name, X in ((1, "Xa", Xa), (-1, "Xb", Xb)) if X is not None]
    questions = [as_question(X, solution, name) for _, name, X in given]
    solution = covering(solution, [(question, question.rows) for question in questions], drop)
    z = np.zeros(solution.design.layout.depth)
    for (sign, name, _), question in zip(given, questions, strict=True):
        rows, recipe, _ = question.read(solution, question.rows, drop)
        sums = Factor(rows, recipe).weighted_sums(1)[0, recipe.design.layout.inputs]
        if not sums[0]:
            raise ValueError(f"{name} has no rows to take a mean over.")
        z += sign * question.as_inputs(solution, sums / sums[0])
    label = " less ".join(f"the mean over {name}" for _, name, _ in given)
    return Contrast(solution, z, label if Xa is not None else f"minus {label}")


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
    if column in solution.dependent:
        raise ValueError(f"The coefficient of {name!r} is undetermined: others explain it.")
    z = np.zeros(design.layout.depth)
    z[column] = 1
    return Contrast(solution, z, f"the coefficient of {name!r}")
