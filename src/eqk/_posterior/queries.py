"""From whatever is given as `Xq` or as training rows to a factor of the equivalent kernel."""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eqk._block import Array, Block
from eqk._data import Chunk, Column, Rows, open_rows
from eqk._data.convert import is_table_row
from eqk._data.frame import ArrayFrame
from eqk._matrix.factor import Factor, Recipe
from eqk._moments.audit import Audit
from eqk._moments.sums import Sums
from eqk._solve.solution import Solution
from eqk.basis import Linear
from eqk.basis._design import Design
from eqk.basis._part import Part
from eqk.basis._survey import SurveyRequest, survey

_FEW = 1 << 16  # rows × columns²


class Reading(NamedTuple):
    """How a query's rows are read, and what their z stands for."""

    rows: Rows
    recipe: Recipe
    alphas: Array  # of the recipe's terms


class Query(ABC):
    """Linear functions of the coefficients, one for each row. It is accepted wherever `Xq` is.

    `Posterior.contrast` and `Posterior.term` make one.
    """

    _rows: Rows
    _is_noisy = False

    @abstractmethod
    def _read(self, solution: Solution, rows: Rows, drop: bool) -> Reading:
        """Match `_rows`, or a selection of them, to a solution."""

    @abstractmethod
    def _lift(self, solution: Solution, matrix: Array) -> Array:
        """Turn rows that go with the solution's z into rows that go with the query's own."""

    def _factor(self, solution: Solution, rows: Rows, drop: bool) -> Factor:
        rows, recipe, _ = self._read(solution, rows, drop)
        return Factor(rows, recipe, self._lift(solution, solution.root))

    def _covered(self, solution: Solution, rows: Rows, drop: bool) -> Solution:
        """Return the solution with the levels that only these rows have."""
        rows, recipe, alphas = self._read(solution, rows, drop)
        own = recipe.design
        requests = [
            None if is_flat else SurveyRequest([levels.column], levels=True)
            for levels, is_flat in zip(own.categories, own.are_flat(alphas), strict=True)
        ]
        if not any(requests):
            return solution
        findings = zip(own.categories, survey(rows, own, requests, drop), strict=True)
        wider = {id(levels): levels.widened(found.levels) for levels, found in findings if found}
        design = solution.design
        return solution.covering(
            design.with_categories(wider.get(id(c), c) for c in design.categories)
        )


def _reading(rows: Rows, design: Design, shift: Array, alphas: Array, drop: bool) -> Reading:
    closed = tuple(j for j, is_flat in enumerate(design.are_flat(alphas)) if is_flat)
    return Reading(rows, Recipe(design, shift, drop, closed=closed), alphas)


class Points(Query):
    """Plain rows."""

    _is_noisy = True

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def _read(self, solution: Solution, rows: Rows, drop: bool) -> Reading:
        design = solution.design
        return _reading(design.match(rows), design, solution.shift, solution.alphas, drop)

    def _lift(self, solution: Solution, matrix: Array) -> Array:
        return matrix


class TermCurve(Query):
    """One term's part of the prediction."""

    def __init__(self, part: Part, Xq: Any) -> None:
        self._index, self._part = part.place, part
        self._rows = open_points(Xq, "Xq", part.columns)

    def __repr__(self) -> str:
        return f"<query: the curve of {self._part.title}>"

    def _read(self, solution: Solution, rows: Rows, drop: bool) -> Reading:
        parts = solution.design.parts
        if self._index >= len(parts) or not parts[self._index].agrees(self._part):
            raise ValueError("This query was made for a model with another basis.")
        part, every = parts[self._index], solution.design.columns
        by_name = rows.schema.named and not isinstance(every, range)
        columns = part.columns if by_name or len(rows.schema.columns) != len(every) else every
        if isinstance(every, range) and columns is not every:  # positions, but not all of them
            rows = rows.matched(range(len(columns)))
            own = rows.schema.columns
            rows = dataclasses.replace(rows, aliases=dict(zip(columns, own, strict=False)))
        else:
            rows = rows.matched(columns)
        design = Design((part.term,), columns, solution.design.sparse, solution.design.kinds)
        alphas = solution.alphas[part.penalties]
        return _reading(design.checked(rows), design, np.zeros(design.width + 2), alphas, drop)

    def _lift(self, solution: Solution, matrix: Array) -> Array:
        own = matrix[solution.design.parts[self._index].span]
        return np.concatenate([np.zeros((1, *own.shape[1:])), own])


class Contrast(Query):
    """One linear function, z·coefficients. As rows it is the single number 1."""

    def __init__(self, solution: Solution, z: Array, label: str) -> None:
        self._design, self._shift, self._z, self._label = solution.design, solution.shift, z, label
        self._rows = open_rows(np.ones((1, 1)), "the contrast")

    def __repr__(self) -> str:
        return f"<query: {self._label}>"

    def _read(self, solution: Solution, rows: Rows, drop: bool) -> Reading:
        if solution.design is not self._design:
            self._refuse_unseen(solution)
        design = Design((Linear(0),), range(1), False)
        return _reading(rows, design, np.zeros(3), np.zeros(1), drop)

    def _refuse_unseen(self, solution: Solution) -> None:
        """Raise if it was made by another model, and needs a fixed effect that this one lacks."""
        solution.design.union(self._design)  # checks that only the levels differ
        design, own = solution.design, self._design
        used, are_flat = own.used_levels(self._z != 0), design.are_flat(solution.alphas)
        for known, levels, mask, is_flat in zip(
            design.categories, own.categories, used, are_flat, strict=True
        ):
            if is_flat and (new := known.unknown(itertools.compress(levels.values, mask))):
                raise ValueError(
                    f"The contrast has {new[0]!r} in column {levels.column!r}, a level that the "
                    "fit did not see. With alpha=0 it has no prior."
                )

    def _lift(self, solution: Solution, matrix: Array) -> Array:
        both = solution.design.union(self._design)
        z, shift = np.zeros((2, both.width + 2))
        places = np.append(self._design.places_in(both), -1)
        z[places[:-1]], shift[places] = self._z, self._shift
        places = np.append(solution.design.places_in(both), -1)
        row = (z[places] + z[0] * (shift[places] - solution.shift))[:-1] @ matrix
        return np.stack([np.zeros_like(row), row])

    def _covered(self, solution: Solution, rows: Rows, drop: bool) -> Solution:
        design = solution.design
        choices = zip(
            design.categories,
            self._design.categories,
            design.are_flat(solution.alphas),
            strict=True,
        )
        return solution.covering(
            design.with_categories(known if is_flat else own for known, own, is_flat in choices)
        )


def open_points(Xq: Any, name: str, columns: Sequence[Column]) -> Rows:
    """Open a query's rows. A 1-D array is one point, if the model has that many columns."""
    if is_table_row(Xq, columns):
        return open_rows(Xq.to_frame().T, name)
    rows = open_rows(Xq, name)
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
    if not 0 < len(Xq) * (design.width + 2) ** 2 <= _FEW:
        return None
    return Chunk(ArrayFrame(Xq), {}, 0, range(len(Xq)), "Xq")


def as_query(Xq: Any, solution: Solution, name: str = "Xq") -> Query:
    """Wrap rows as a query. Rows in memory have their columns checked now."""
    query = Xq
    if not isinstance(Xq, Query):
        query = Points(open_points(Xq, name, solution.design.columns))
    if query._rows.in_memory:
        query._read(solution, query._rows, False)
    return query


def covering(solution: Solution, asked: Sequence[tuple[Query, Rows]], drop: bool) -> Solution:
    """Return the solution with every level that some queries share."""
    for query, rows in asked:
        solution = query._covered(solution, rows, drop)
    return solution


def _weights(chunk: Chunk, block: Block) -> Array | None:
    return block.weights


def training_factor(solution: Solution, sums: Sums, rows: Rows, drop: bool) -> Factor:
    """Return the smoother's right factor: whitened training rows, times their weights."""
    audit = Audit(sums)
    rows = solution.design.match(rows)
    audit.check_arguments(rows)
    scale = _weights if rows.has("weights") else None
    return Factor(
        rows, Recipe(solution.design, solution.shift, drop, scale, (), audit), solution.root
    )
