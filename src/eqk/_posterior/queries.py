"""From whatever is given as `Xq` to a question."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eqk._design.design import Design
from eqk._forms.solution import Solution
from eqk._posterior.questions import Points, Question
from eqk._rows import Chunk, Column
from eqk._rows.convert import is_table_row, table_if_empty
from eqk._rows.frame import ArrayFrame
from eqk._sources import Rows, open_rows

_FEW = 1 << 16  # rows × columns²


class Query:
    """Linear functions of the coefficients, one for each row. It is accepted wherever `Xq` is.

    `Posterior.contrast` and `Posterior.term` make one.
    """

    def __init__(self, question: Question) -> None:
        self._question = question

    def __repr__(self) -> str:
        return repr(self._question)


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


def few_rows(Xq: Any, design: Design) -> Chunk | None:
    """Return an array as one chunk, if a pass would cost more than its arithmetic.

    BLAS runs products this small on one thread of its own accord.
    """
    if type(Xq) is not np.ndarray or type(design.columns) is not range:
        return None
    width = len(design.columns)
    if Xq.ndim == 1:
        Xq = Xq[:, None] if width == 1 else Xq[None]
    if Xq.ndim != 2 or Xq.shape[1] != width or Xq.dtype.kind not in "biuf":
        return None
    if not 0 < len(Xq) * design.layout.order**2 <= _FEW:
        return None
    return Chunk(ArrayFrame(Xq), {}, 0, range(len(Xq)), "Xq")


def as_question(Xq: Any, solution: Solution, name: str = "Xq") -> Question:
    """Return what rows or a query stand for. Rows in memory have their columns checked now."""
    if isinstance(Xq, Query):
        question = Xq._question  # noqa: SLF001
    else:
        question = Points(open_points(Xq, name, solution.design.columns))
    if question.rows.in_memory:
        question.read(solution, question.rows, False)
    return question
