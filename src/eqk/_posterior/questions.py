"""Linear functions of the coefficients, one for each row: plain rows, a term, or a contrast."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.part import Part
from eqk._design.requests import SurveyRequest
from eqk._design.response import Response
from eqk._design.survey import survey
from eqk._design.unions import union
from eqk._forms.choose import root_of_rows
from eqk._forms.covariance import Root
from eqk._forms.null import N_PROBES
from eqk._forms.solution import Solution
from eqk._matrix.factor import Factor
from eqk._matrix.row_pass import Recipe
from eqk._numerics.block import Array
from eqk._posterior.outlook import Outlook
from eqk._posterior.undetermined import masked
from eqk._posterior.unseen import with_walks_for
from eqk._rows.derived import refuse_literal
from eqk._sources import Rows, open_rows
from eqk._support.machine import require_memory
from eqk.basis import Linear
from eqk.basis._basis import factors_of


class Reading(NamedTuple):
    """How a query's rows are read, and what their z stands for."""

    rows: Rows
    recipe: Recipe
    ratios: Array  # α/β, of the recipe's penalties


class Question(ABC):
    """What `Xq` stands for. `Query` is the public face of those that are not plain rows."""

    rows: Rows
    label = "rows"
    is_noisy = False
    unit = 1.0  # the size of what its inputs are sums of, as a multiple of a typical row's

    @abstractmethod
    def read(self, solution: Solution, rows: Rows, drop: bool) -> Reading:
        """Match `rows`, or a selection of them, to a solution."""

    @abstractmethod
    def lift(self, solution: Solution, matrix: Array) -> Array:
        """Turn rows that go with the solution's z into rows that go with the question's own."""

    @abstractmethod
    def root(self, solution: Solution) -> Root:
        """Return the root that goes with the question's own z."""

    def parts(self, solution: Solution) -> tuple[Part, ...]:
        """Return the solution's terms that the rows are read by."""
        return ()

    @abstractmethod
    def inputs(self, solution: Solution, drop: bool) -> Array:
        """Return a row of the solution's inputs for each of its own rows."""

    @abstractmethod
    def as_inputs(self, solution: Solution, row: Array) -> Array:
        """Return the solution's inputs for a row of those that it reads: `lift`, transposed."""

    def with_offset(self, response: Response, offset: Any = None) -> "Question":
        """Return it for a call that gives means, which hold the offset of plain rows."""
        if offset is not None:
            raise ValueError("offset goes with rows, and not with a contrast or a term's curve.")
        return self

    def predictors(self, solution: Solution, coefficients: Array) -> Array:
        """Return what turns its rows into their means under some columns of coefficients."""
        return adding_offset(self.rows, self.lift(solution, coefficients))

    def offsets(self, solution: Solution, drop: bool) -> Array | float:
        """Return the part of each row's mean that no coefficient gives."""
        if not self.rows.has("offset"):
            return 0.0
        rows, recipe, _ = self.read(solution, self.rows, drop)
        nothing = self.predictors(solution, np.zeros((solution.design.layout.depth, 1)))
        return Factor(rows, recipe).project(nothing[:, 0], lazy=False)

    def names(self, count: int) -> list[str]:
        """Return a name for each of that many rows."""
        return [f"row {row}" for row in range(count)]

    def _features(self, solution: Solution, drop: bool) -> Array:
        rows, recipe, _ = self.read(solution, self.rows, drop)
        return Factor(rows, recipe).held()

    def probes(self, solution: Solution) -> Array:
        """Return the probes of the solution's null space, for the question's own z."""
        return self.lift(solution, solution.null.probes)

    def answered(
        self, solution: Solution, rows: Rows, drop: bool, outlook: Outlook | None = None
    ) -> Reading:
        """Read rows so that those which the data do not determine give NaN."""
        reading = self.read(solution, rows, drop)
        probes = np.empty(0) if solution.null.is_empty else self.probes(solution)
        recipe = masked(reading.recipe, probes, outlook if self.is_noisy else None)
        return reading._replace(recipe=recipe)

    def factor(self, solution: Solution, rows: Rows, drop: bool) -> Factor:
        rows, recipe, _ = self.answered(solution, rows, drop)
        return Factor(rows, recipe, self.root(solution))

    def needs(self, solution: Solution, rows: Rows, drop: bool) -> Design:
        """Return the solution's design with the levels and the walks that only these rows have."""
        rows, recipe, ratios = self.read(solution, rows, drop)
        own, design = recipe.design, with_walks_for(rows, solution, self.parts(solution))
        requests = [
            None if is_flat else SurveyRequest([levels.column], levels=True)
            for levels, is_flat in zip(own.categories, own.are_flat(ratios), strict=True)
        ]
        if not any(requests):
            return design
        findings = zip(own.categories, survey(rows, own, requests, drop), strict=True)
        wider = {
            id(levels): levels.widened(found.levels.keys()) for levels, found in findings if found
        }
        return design.with_categories(wider.get(id(c), c) for c in design.categories)


def adding_offset(rows: Rows, matrix: Array) -> Array:
    """Add a row of ones if a query has an offset, which lies in z where a target would."""
    return np.pad(matrix, ((0, 1), (0, 0)), constant_values=1) if rows.has("offset") else matrix


def recipe_of(design: Design, shift: Array, ratios: Array, drop: bool) -> Recipe:
    closed = tuple(j for j, is_flat in enumerate(design.are_flat(ratios)) if is_flat)
    return Recipe(design, shift, drop, closed=closed)


def reading_of(rows: Rows, design: Design, shift: Array, ratios: Array, drop: bool) -> Reading:
    return Reading(rows, recipe_of(design, shift, ratios, drop), ratios)


class Points(Question):
    """Plain rows."""

    is_noisy = True

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def read(self, solution: Solution, rows: Rows, drop: bool) -> Reading:
        design, shift = solution.design, solution.query_shift
        return reading_of(design.match(rows), design, shift, solution.ratios, drop)

    def with_offset(self, response: Response, offset: Any = None) -> Question:
        rows = response.with_offset(self.rows, offset)
        return self if rows is self.rows else Points(rows)

    def lift(self, solution: Solution, matrix: Array) -> Array:
        return matrix

    def as_inputs(self, solution: Solution, row: Array) -> Array:
        return row

    def inputs(self, solution: Solution, drop: bool) -> Array:
        return np.pad(self._features(solution, drop), ((0, 0), (1, 0)), constant_values=1)

    def parts(self, solution: Solution) -> tuple[Part, ...]:
        return solution.design.parts

    def root(self, solution: Solution) -> Root:
        return solution.root


class TermCurve(Question):
    """One term's part of the prediction."""

    def __init__(self, part: Part, rows: Rows) -> None:
        self._index, self._part = part.place, part
        self.rows, self.label = rows, f"the curve of {part.title}"

    def read(self, solution: Solution, rows: Rows, drop: bool) -> Reading:
        parts = solution.design.parts
        if self._index >= len(parts) or not parts[self._index].agrees(self._part):
            raise ValueError("This query was made for a model with another basis.")
        part, every = parts[self._index], solution.design.columns
        rows = rows.expecting(solution.design.kinds)
        by_name = rows.schema.named and not isinstance(every, range)
        needed = solution.design.columns_for(part)
        derived = set(part.columns).difference(needed)
        refuse_literal(rows.name, derived, rows.source.schema.names, every)
        has_every = not by_name and len(rows.schema.columns) == len(every)
        columns = every if has_every else needed
        if isinstance(every, range) and columns is not every:  # positions, but not all of them
            rows = rows.matched(range(len(columns)))
            own = rows.schema.columns
            rows = dataclasses.replace(rows, aliases=dict(zip(columns, own, strict=False)))
        else:
            rows = rows.matched(columns)
        design = Design((part.factors,), columns, solution.design.sparse, solution.design.kinds)
        ratios = solution.ratios[part.penalties]
        return reading_of(design.checked(rows), design, np.zeros(design.layout.order), ratios, drop)

    def lift(self, solution: Solution, matrix: Array) -> Array:
        own = matrix[solution.design.parts[self._index].span]
        return np.concatenate([np.zeros((1, *own.shape[1:])), own])

    def as_inputs(self, solution: Solution, row: Array) -> Array:
        span = solution.design.parts[self._index].span
        return np.pad(row[1:], (span.start, solution.design.layout.depth - span.stop))

    def inputs(self, solution: Solution, drop: bool) -> Array:
        span, depth = solution.design.parts[self._index].span, solution.design.layout.depth
        return np.pad(self._features(solution, drop), ((0, 0), (span.start, depth - span.stop)))

    def parts(self, solution: Solution) -> tuple[Part, ...]:
        return (solution.design.parts[self._index],)

    def root(self, solution: Solution) -> Root:
        return solution.root.of_term(solution.design.parts[self._index].span)


class Origin(NamedTuple):
    """What a contrast keeps of the solution that made it."""

    design: Design
    shift: Array
    stamp: bytes  # tells one fit from another

    @classmethod
    def of(cls, solution: Solution) -> "Origin":
        stamp = np.concatenate([solution.mean[0], solution.betas, solution.log_evidence])
        return cls(solution.design, solution.shift, stamp.tobytes())


def unit_of(solution: Solution, z: Array) -> float:
    """Return the size of some inputs that are no mean of rows, as a multiple of a typical row's."""
    sizes = np.sqrt(solution.spread.mean_squares[: len(z)])
    return float(np.max(np.abs(z) / np.where(sizes > 0, sizes, 1))) or 1.0


class Contrast(Question):
    """Linear functions z·coefficients + offset, most often one. As rows they are the identity."""

    # Under a family it may be a tangent. Then this gives the value that it stands for, in a model.
    exactly: Callable[[Any], float] | None = None
    error = 1e-13  # the relative error of z

    def __init__(
        self,
        solution: "Solution | Origin",
        z: Array,
        label: str,
        offset: Array | float = 0.0,
        unit: float = 1.0,
    ) -> None:
        self.origin = solution if isinstance(solution, Origin) else Origin.of(solution)
        self.z, self.label, self.unit = np.atleast_2d(z), label, unit
        self.offset = np.broadcast_to(offset, len(self.z))  # NaN for a row that is missing
        identity = np.ones((1, 1)) if len(self.z) == 1 else sparse.eye_array(len(self.z)).tocsr()
        offsets = np.array(self.offset) if self.offset.any() else None
        self.rows = open_rows(identity, "the contrast", offset=offsets)

    @classmethod
    def of(cls, question: Question, solution: Solution, drop: bool) -> "Contrast":
        """Return another question, with its rows read and held."""
        rows = question.rows
        solution = covering(solution, [(question, rows)], drop)
        if rows.source.replayable:
            size = 32 * rows.count() * solution.design.layout.depth
            require_memory(size, "A sum of queries", "Give them fewer rows.")
        inputs = question.inputs(solution, drop)
        if not len(inputs):
            raise ValueError("A query that has no rows cannot be added or scaled.")
        offsets = np.where(np.isnan(inputs).any(axis=1), np.nan, 0)
        return cls(solution, np.nan_to_num(inputs), question.label, offsets)

    def read(self, solution: Solution, rows: Rows, drop: bool) -> Reading:
        if solution.design is not self.origin.design:
            self._refuse_unseen(solution)
        columns = range(len(self.z))
        design = Design(factors_of(Linear(list(columns))), columns, len(columns) != 1)
        return reading_of(rows, design, np.zeros(design.layout.order), np.zeros(1), drop)

    def _refuse_unseen(self, solution: Solution) -> None:
        """Raise if it was made by another model, and needs a fixed effect that this one lacks."""
        design, own = solution.design, self.origin.design
        union(design, own)  # checks that only the levels differ
        used = own.used_levels(np.count_nonzero(self.z, axis=0) > 0)
        are_flat = design.are_flat(solution.ratios)
        for known, levels, mask, is_flat in zip(
            design.categories, own.categories, used, are_flat, strict=True
        ):
            if is_flat and (new := known.unknown(levels.book.keys()[mask])):
                raise ValueError(
                    f"The contrast has {new.level(0)!r} in column {levels.column!r}, a level "
                    "that the fit did not see. With alpha=0 it has no prior."
                )

    def names(self, count: int) -> list[str]:
        return [self.label] if count == 1 else super().names(count)

    def inputs(self, solution: Solution, drop: bool) -> Array:
        self._refuse_unseen(solution)
        return self.z_for(solution)

    def as_inputs(self, solution: Solution, row: Array) -> Array:
        return row[1:] @ self.z_for(solution)

    def z_for(self, other: "Solution | Origin") -> Array:
        """Return z for a solution, which may have other levels and another shift."""
        both = union(other.design, self.origin.design)
        z, shift = np.zeros((len(self.z), both.layout.depth)), np.zeros(both.layout.depth)
        places = self.origin.design.places_in(both)
        z[:, places], shift[places] = self.z, self.origin.shift
        places = other.design.places_in(both)
        return z[:, places] + z[:, :1] * (shift[places] - other.shift)

    def value_in(self, model: Any) -> float:
        """Return what its first row stands for, for a model's first target."""
        if self.exactly is not None:
            return self.exactly(model)
        z = self.z_for(model.solution)[0]
        if model.solution.undetermined(z[None] / self.unit)[0]:
            return np.nan
        return float(z @ model.solution.predictors[:, 0] + self.offset[0])

    def lift(self, solution: Solution, matrix: Array) -> Array:
        rows = self.z_for(solution) @ matrix
        return np.concatenate([np.zeros((1, *rows.shape[1:])), rows])

    def probes(self, solution: Solution) -> Array:
        # Its rows are judged here, since a single coefficient is exact whatever its units.
        probes = np.zeros((1 + len(self.z), 2 * N_PROBES))
        probes[1:, 0] = 2 * solution.undetermined(self.z_for(solution) / self.unit)
        return probes

    def root(self, solution: Solution) -> Root:
        return root_of_rows(solution.root, np.pad(self.z_for(solution), ((1, 0), (0, 0))))

    def needs(self, solution: Solution, rows: Rows, drop: bool) -> Design:
        design, mine, ratios = solution.design, self.origin.design, solution.ratios
        union(design, mine)  # checks that the terms are the same
        design = design.with_terms(
            part.with_walks({i: w for i, w in own.walks.items() if i in part.walkers(ratios)})
            for part, own in zip(design.parts, mine.parts, strict=True)
        )
        choices = zip(design.categories, mine.categories, design.are_flat(ratios), strict=True)
        return design.with_categories(known if is_flat else own for known, own, is_flat in choices)


def covering(solution: Solution, asked: Sequence[tuple[Question, Rows]], drop: bool) -> Solution:
    """Return the solution with all that some queries share, and that the fit did not see."""
    designs = (question.needs(solution, rows, drop) for question, rows in asked)
    return solution.covering(functools.reduce(union, designs, solution.design))
