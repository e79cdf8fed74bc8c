"""Making contrasts."""

import numbers
from typing import Any

import numpy as np

from eqk._errors import listing
from eqk._matrix.factor import Factor
from eqk._posterior.queries import as_question
from eqk._posterior.questions import Contrast, covering
from eqk._solve.solution import Solution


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
        mean = sums / sums[0]
        z += sign * (mean if question.is_noisy else mean @ question.lift(solution, np.eye(len(z))))
    label = " less ".join(f"the mean over {name}" for _, name, _ in given)
    return Contrast(solution, z, label if Xa is not None else f"minus {label}")


def of_coefficient(solution: Solution, names: list[str], coef: Any) -> Contrast:
    """Return one coefficient, given by name or index."""
    if isinstance(coef, str):
        if coef == "intercept" and solution.intercept and coef not in names:
            return Contrast(solution, solution.intercept_row, "the intercept")
        if names.count(coef) != 1:
            raise ValueError(
                f"coef is {coef!r}, which names {names.count(coef) or 'none'} of the features "
                f"{listing(names)}."
            )
        coef = names.index(coef)
    elif isinstance(coef, bool) or not isinstance(coef, numbers.Integral):
        raise TypeError(f"coef must be a name or an index, not {type(coef).__name__}.")
    elif not -len(names) <= int(coef) < len(names):
        raise ValueError(f"coef is {coef}, but there are {len(names):,} coefficients.")
    index = int(coef) % len(names)
    if index + 1 in solution.dependent:
        raise ValueError(f"The coefficient of {names[index]!r} is undetermined: others explain it.")
    z = np.zeros(len(names) + 1)
    z[index + 1] = 1
    return Contrast(solution, z, f"the coefficient of {names[index]!r}")
