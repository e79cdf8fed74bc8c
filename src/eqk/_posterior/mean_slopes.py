"""The mean derivative of the prediction in a column, as a contrast."""

import numbers
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from eqk._design.design import Design
from eqk._design.features import column_name
from eqk._design.products import only_copies
from eqk._design.quotients import quotient
from eqk._design.walk import Walk
from eqk._forms.solution import Solution
from eqk._matrix.row_pass import Pass, Recipe
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, dense_block
from eqk._posterior.contrasts import with_weights
from eqk._posterior.model import Model
from eqk._posterior.outlook import Outlook, on_scale
from eqk._posterior.queries import Query, as_question
from eqk._posterior.questions import Contrast, covering, unit_of
from eqk._rows import Chunk, Column
from eqk._rows.derivatives import moves_with
from eqk._rows.derived import nearest, recipe, underlying
from eqk._rows.kinds import Holds
from eqk._sources import Rows
from eqk._support.errors import listing

_ERROR = 1e-7  # of a quotient of differences
_ETA_STEP = 1e-5
_WALK_STEP = 1e-4  # in pieces of a spline


def mean_slope(
    model: Model, column: Any, X: Any, weights: Any, offset: Any, scale: str
) -> Contrast:
    """Return the mean over some rows. On a family's own scale it is a tangent."""
    if isinstance(X, Query):
        raise TypeError("X must be rows, not a query.")
    question = as_question(X, model.solution, "X").with_offset(model.response, offset)
    rows, drop = with_weights(model, question.rows, weights), model.sums.drop
    own, moving, moving_offset = _moving(model.solution.design, rows, column)
    outlook = on_scale(Outlook.of(model.mode), scale)
    outlook = None if outlook is None or outlook.on_link else outlook
    solution = covering(model.solution, [(question, question.rows)], drop)
    solution = _with_room_for_steps(solution, moving)
    rows, reader, _ = question.read(solution, rows, drop)
    predictors = np.ascontiguousarray(solution.predictors[:, :1])
    task = _Task(reader, own, moving, moving_offset, predictors, outlook)
    points, depth = Pass(rows, reader), len(predictors)
    work = points.work(30, temporaries=40, per_task=50 * depth, memory=40 * depth)
    sums = points.fold(task, operator.add, work)
    if sums is None or not sums[-2]:
        raise ValueError("X has no rows of weight above zero to take a mean over.")
    z, constant = sums[:-2] / sums[-2], sums[-1] / sums[-2]
    if outlook is not None:
        constant -= z @ predictors[:, 0]
    label = f"the mean slope in {column_name(own)}"
    slope = Contrast(solution, z, label, constant, unit_of(solution, z))
    slope.error = _ERROR
    if outlook is not None:
        slope.exactly = partial(_value_in, column=column, X=X, weights=weights, offset=offset)
    return slope


def _value_in(model: Model, **arguments: Any) -> float:
    tangent = mean_slope(model, scale="target", **arguments)
    tangent.exactly = None
    return tangent.value_in(model)


def _moving(design: Design, rows: Rows, column: Any) -> tuple[Column, list[Column], str | None]:
    """Return the model's name for a column; and the terms' columns and offset that move with it."""
    if isinstance(column, bool) or not isinstance(column, str | numbers.Integral):
        raise TypeError(f"column must be a name or a position, not {type(column).__name__}.")
    offset, present = rows.sides.get("offset"), set(design.columns)
    offsets, names = [offset] if isinstance(offset, str) else [], rows.source.schema.names
    read = underlying([*design.numeric, *design.labelled], present) + underlying(offsets, names)
    by_name = {column_name(own): own for own in read}
    own: Any = by_name.get(column if isinstance(column, str) else f"x{column}", column)
    own = str(own) if str(own) in read else own
    if own not in read:
        close = nearest(str(column), by_name)
        raise ValueError(
            f"The model does not read a column {column!r}. It reads {listing(list(by_name))}."
            + ("" if close is None else f" Did you mean {close!r}?")
        )

    def moves(name: Column, among: Any) -> bool:
        found = recipe(name, among)
        return name == own if found is None else moves_with(found, own)

    moving = [name for name in design.numeric if moves(name, present)]
    offsets = [name for name in offsets if moves(name, names)]
    is_label = any(moves(name, present) for name in design.labelled)
    if is_label or design.kinds[own] == Holds.TRUTH or not (moving or offsets):
        raise ValueError(
            f"The model reads {column!r} as a category or in steps, so it has no slope. Compare "
            "rows that differ in it with post.contrast(Xa, Xb)."
        )
    return own, moving, offsets[0] if offsets else None


def _with_room_for_steps(solution: Solution, moving: list[Column]) -> Solution:
    """Beyond a spline's range, the slope's variance needs the walk on both sides of each row."""
    if not any(part.walks for part in solution.design.parts):
        return solution
    terms = []
    for part in solution.design.parts:
        walks = {}
        for axis, walk in part.walks.items():
            if part.factors[axis].columns[0] in moving:
                points = np.add.outer(np.append(walk.points, 0), [-_WALK_STEP, _WALK_STEP])
                walks[axis] = Walk(np.setdiff1d(points, 0), is_thinned=True)
        terms.append(part.with_walks(walks))
    return solution.covering(solution.design.with_terms(terms))


@dataclass(frozen=True, eq=False)
class _Task:
    """Sums ω times the slope's gradient in the coefficients, then ω, and then ω times a value.

    The slope is μ′·η̇, where a dot is the derivative in the column, so its gradient is
    μ′·ż + μ″·η̇·z. The value is the slope itself under an outlook, and else the offset's part.
    """

    reader: Recipe
    column: Column
    moving: list[Column]
    offset: str | None
    predictors: Array
    outlook: Outlook | None

    def __call__(self, chunk: Chunk, block: Block) -> tuple[Array, None]:
        plain, sums = block.plain(), np.zeros(len(self.predictors))
        eta = self._project(chunk, plain, self.predictors) + (0 if block.y is None else block.y)
        weights = np.where(np.isnan(eta), 0, 1.0 if block.weights is None else block.weights)
        first, second = self._of_link(chunk, eta, weights)
        counts = first != 0
        rates = np.zeros(chunk.n) if self.offset is None else self._rate(chunk, self.offset, counts)
        for span, own, factors in self._pieces(chunk, counts):
            sums[span] += self._sum(chunk, own, first * factors)[1:]
            if self.outlook is not None:
                matrix = np.pad(self.predictors[span], ((1, 0), (0, 0)))
                rates = rates + factors * np.nan_to_num(self._project(chunk, own, matrix))
        if self.outlook is not None:
            sums += self._sum(chunk, plain, second * rates)
        return np.append(sums, [weights.sum(), first @ rates]), None

    def _of_link(self, chunk: Chunk, eta: Array, weights: Array) -> tuple[Array, Array]:
        """Return ω·μ′ and ω·μ″. A separated row's mean is at its limit, and does not move."""
        if self.outlook is None:
            return weights, 0 * weights
        slope, signs = self.outlook.family.slope, self.outlook.signs(chunk, weights != 0)
        eta = np.where(signs != 0, np.copysign(np.inf, signs), eta)
        at, above, below = (
            weights * np.where(weights != 0, slope(eta + step), 0)
            for step in (0, _ETA_STEP, -_ETA_STEP)
        )
        self._require_finite(chunk, above, "The mean")
        return at, (above - below) / (2 * _ETA_STEP)

    def _pieces(self, chunk: Chunk, counts: Array) -> Iterator[tuple[slice, Block, Array]]:
        """Yield some of z's columns and blocks whose rows, times their factors, add up to ż."""
        for name in self.moving:
            rate = self._rate(chunk, name, counts)
            for part in (part for part in self.reader.design.parts if name in part.columns):
                if only_copies(part.factors):
                    first = part.span.start + part.columns.index(name)
                    yield slice(first, first + 1), dense_block(np.ones((chunk.n, 1))), rate
                    continue
                above, below, widths = quotient(part.factors, chunk, name)
                factors = np.where(counts, rate / widths, 0)
                yield from ((part.span, above, factors), (part.span, below, -factors))

    def _rate(self, chunk: Chunk, name: Column, counts: Array) -> Array:
        rate = np.where(counts, chunk.derivative(name, self.column), 0)
        self._require_finite(chunk, rate, repr(name))
        return rate

    def _require_finite(self, chunk: Chunk, values: Array, what: str) -> None:
        if not (is_finite := np.isfinite(values)).all():
            raise ValueError(
                f"{what} has no finite slope in {chunk.place(int(is_finite.argmin()))} of "
                f"{chunk.name}. Leave out such rows."
            )

    def _project(self, chunk: Chunk, block: Block, matrix: Array) -> Array:
        out = np.empty((chunk.n, 1))
        self.reader.check(kernels().project(block, matrix, out, np.nan), chunk)
        return out[:, 0]

    def _sum(self, chunk: Chunk, block: Block, weights: Array) -> Array:
        sums = np.zeros((1, len(block.shift)))
        self.reader.check(kernels().weighted_sums(block, weights[:, None], sums), chunk)
        return sums[0, :-1]
