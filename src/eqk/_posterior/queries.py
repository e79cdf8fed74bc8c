"""From whatever is given as `Xq` to a question."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eqk._forms.solution import Solution
from eqk._posterior import arithmetic
from eqk._posterior.questions import Contrast, Points, Question
from eqk._rows import Column
from eqk._rows.convert import is_table_row, table_if_empty
from eqk._sources import Rows, open_rows
from eqk._support.cached import cached_property


class Query:
    """Linear functions of the coefficients, one for each row. It is accepted wherever `Xq` is.

    `Posterior.contrast`, `Posterior.slope` and `Posterior.term` make one. Those of one model add
    and subtract, row by row, and take numbers as factors and constants: `(qa - qb) / 2 - 1`.
    """

    __array_ufunc__ = None  # so that NumPy's numbers leave the arithmetic to it

    def __init__(self, question: Question, held: Callable[[], Contrast] | None = None) -> None:
        self._question = question
        self._held = held  # makes a contrast of a question that is none

    def __repr__(self) -> str:
        return f"<query: {self._question.label}>"

    def named(self, name: str) -> "Query":
        """Return it under the name that `infer` is to show. It must have one row."""
        return Query(arithmetic.renamed(self._contrast, name))

    def __add__(self, other: "Query | float") -> "Query":
        return self._plus(1, other)

    def __sub__(self, other: "Query | float") -> "Query":
        return self._plus(-1, other)

    def __radd__(self, other: float) -> "Query":
        return self._plus(1, other)

    def __rsub__(self, other: float) -> "Query":
        return (-self)._plus(1, other)

    def __neg__(self) -> "Query":
        return self * -1

    def __mul__(self, factor: float) -> "Query":
        return Query(arithmetic.scaled(self._contrast, factor))

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> "Query":
        return Query(arithmetic.divided(self._contrast, divisor))

    def _plus(self, sign: int, other: "Query | float") -> "Query":
        if isinstance(other, Query):
            return Query(arithmetic.added(self._contrast, sign, other._contrast))  # noqa: SLF001
        return Query(arithmetic.moved(self._contrast, sign, other))

    @cached_property
    def _contrast(self) -> Contrast:
        if isinstance(self._question, Contrast):
            return self._question
        assert self._held is not None
        return self._held()


def _is_one_list(key: Any, value: Any, columns: Sequence[Column]) -> bool:
    """Return whether a dict's value is one row's list of numbers, and so not a column."""
    is_list = not isinstance(columns, range) and f"{key}[0]" in columns
    return is_list and np.iterable(value) and isinstance(next(iter(value), None), numbers.Real)


def open_points(Xq: Any, name: str, columns: Sequence[Column]) -> Rows:
    """Open a query's rows. A 1-D array is one point, if the model has that many columns."""
    if is_table_row(Xq, columns):
        return open_rows(Xq.to_frame().T, name)
    if isinstance(Xq, Mapping) and any(_is_one_list(*item, columns) for item in Xq.items()):
        Xq = [Xq]
    rows = open_rows(table_if_empty(Xq, columns), name)
    return rows.as_point() if rows.is_vector and 1 < len(columns) == rows.source.n_rows else rows


def as_question(Xq: Any, solution: Solution, name: str = "Xq") -> Question:
    """Return what rows or a query stand for. Rows in memory have their columns checked now."""
    if isinstance(Xq, Query):
        question = Xq._question  # noqa: SLF001
    else:
        question = Points(open_points(Xq, name, solution.design.columns))
    if question.rows.in_memory:
        question.read(solution, question.rows, False)
    return question
