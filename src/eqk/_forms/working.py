"""A likelihood near some coefficients, as a weighted Gaussian model of working targets."""

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eqk._design.design import Design
from eqk._design.response import Response
from eqk._forms.cone import Cone
from eqk._forms.null import exceeds_rounding
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Kind, Link, LinkTotals
from eqk._rows import Chunk
from eqk.family._family import Generalised


class Seen(NamedTuple):
    """What a pass under a family saw of the rows that count."""

    totals: LinkTotals = LinkTotals()
    checksum: float = 0.0  # the sum of all the targets, by which to tell other rows
    # The rest are found only by a pass that surveys the targets.
    n_rows: int = 0
    least: float = math.inf  # of those above 0
    log_weight: float = 0.0  # Σ log ω, of the weights that were given
    saturated: float = 0.0  # the log likelihood, if each mean were its target

    def joined(self, other: "Seen") -> "Seen":
        """Return that of both sets of rows."""
        return Seen(
            self.totals.joined(other.totals),
            self.checksum + other.checksum,
            self.n_rows + other.n_rows,
            min(self.least, other.least),
            self.log_weight + other.log_weight,
            self.saturated + other.saturated,
        )


class Functions(NamedTuple):
    """Linear functions of the inputs: ([1, φ] − origin)·columns."""

    origin: Array
    columns: Array  # a vector, for one

    def at(self, origin: Array) -> Array:
        """Return the columns of the same functions about another origin."""
        columns = self.columns.copy()
        columns[0] += (origin - self.origin) @ self.columns
        return columns


class Limit(NamedTuple):
    """Rows that are fitted only as some flat coefficients grow without bound."""

    # An η that has gone far on that way, and then any probes of what the other rows leave open.
    functions: Functions
    low: float  # the η below which an open row's limit is the least mean
    high: float


def _products(block: Block, functions: Functions) -> Array | None:
    """Return the functions' values, or None if a row is faulty."""
    origin, columns = functions
    if columns.shape[1] == 1 and not (columns[0].any() or origin.any()):
        ops = [op for op in block.ops if columns[op.offset : op.offset + op.size].any()]
        if all(op.kind == Kind.INDICATOR and op.inputs[0].min(initial=0) >= 0 for op in ops):
            # Levels at a bound are common, and a look-up costs far less than a pass.
            looked_up = [columns[op.offset :, 0].take(op.inputs[0]) for op in ops]
            return functools.reduce(operator.iadd, looked_up or [np.zeros(block.n)])[:, None]
    products = np.empty((block.n, columns.shape[1]))
    outcome = kernels().project(block, functions.at(block.shift[:-1]), products, np.nan)
    return None if outcome.status else products


def limit_signs(limits: Sequence[Limit], block: Block, offset: Array | None) -> Array:
    """Return −1 or 1 for each training row whose η tends to that infinity, and else 0."""
    signs, block = np.zeros(block.n, np.int8), block.plain()._replace(y=None)
    for functions, low, high in limits:
        if (products := _products(block, functions)) is None:
            break  # the pass itself reports the fault
        eta = products[:, 0] if offset is None else products[:, 0] + offset
        is_new = signs == 0
        if products.shape[1] > 1:
            is_new &= exceeds_rounding(products[:, 1:])
        signs += is_new & (eta > high)
        signs -= is_new & (eta < low)
    return signs


class WorkingRows(NamedTuple):
    """A value for each row of a chunk; NaN if it is missing."""

    eta: Array
    target: Array
    weight: Array
    deviance: Array


@dataclass(frozen=True, eq=False)
class Recast(ABC):
    """What a pass of a fit under a family sums in the place of the rows' own response."""

    family: Generalised
    design: Design
    beta: float = 1.0
    surveys: bool = False  # whether the pass checks the targets, and finds all of `Seen`

    @abstractmethod
    def on(self, chunk: Chunk, drop: bool) -> tuple[Chunk, LinkTotals]:
        """Return the chunk with that response."""

    def whole_block(self, chunk: Chunk, drop: bool) -> Block | None:
        """Return any block from which the kernel can find that response as it sums."""
        return None

    def survey(self, chunk: Chunk, drop: bool) -> Seen:
        """Refuse a target that the family cannot have, and describe the others."""
        y, weights = Response.targets_of(chunk), Response.weights_of(chunk)
        assert y is not None
        with np.errstate(all="ignore"):
            checksum = float(
                y.sum(dtype=np.float64) if not drop else np.nansum(y, dtype=np.float64)
            )
        if not self.surveys:
            return Seen(checksum=checksum)
        if (is_outside := self.family.are_outside(y) & np.isfinite(y)).any():
            row = int(is_outside.argmax())
            raise ValueError(
                f"y has {y[row]:.15g} in {chunk.place(row)}, but the targets of the "
                f"{self.family.name} family must be {self.family.targets}."
            )
        if (counted := self.design.counted(chunk, drop)) is not None:
            y, weights = y[counted], None if weights is None else weights[counted]
        y, weights = y.astype(float, copy=False), None if weights is None else weights.astype(float)
        with np.errstate(all="ignore"):  # the kernel reports what is not finite
            return Seen(
                checksum=checksum,
                n_rows=len(y),
                least=float(np.where(y > 0, y, np.inf).min(initial=np.inf)),
                log_weight=0.0 if weights is None else float(np.log(weights).sum()),
                saturated=self.family.saturated(y, weights, self.beta),
            )


@dataclass(frozen=True, eq=False, kw_only=True)
class Guess(Recast):
    """A first step, which needs no coefficients and so finds the levels."""

    unit: float  # a small target
    is_plain: bool = False  # whether the weights stay as they were given

    @np.errstate(all="ignore")
    def on(self, chunk: Chunk, drop: bool) -> tuple[Chunk, LinkTotals]:
        y, given = Response.targets_of(chunk), Response.weights_of(chunk)
        assert y is not None
        target, weights = self.family.first_guess(y.astype(np.float64, copy=False), self.unit)
        if (offset := Response.offset_of(chunk)) is not None:
            target = target - offset
        if not np.isfinite(target).all():
            chunk.check(self.design.numeric, self.design.labelled, drop)
        if weights is not None and not self.is_plain:
            given = np.broadcast_to(weights, chunk.n) if given is None else weights * given
        return chunk.with_response(target, given), LinkTotals()


@dataclass(frozen=True, eq=False, kw_only=True)
class Working(Recast):
    """The model of a Newton step from some coefficients. At the mode, it is the posterior's."""

    point: Functions  # η less the offset
    step: Array  # by which its columns last moved
    depths: tuple[float, float] = (-math.inf, math.inf)
    observed: bool = True
    limits: tuple[Limit, ...] = ()  # whose rows do not count
    drops_deep: bool = False  # whether no deep row counts either

    def linked(self, chunk: Chunk, block: Block) -> Block:
        """Give a block the rows' own response, and the link."""
        offset, weights = Response.offset_of(chunk), Response.weights_of(chunk)
        if self.limits:
            counts = limit_signs(self.limits, block, offset) == 0
            weights = counts if weights is None else np.where(counts, weights, 0.0)
        family, (origin, coefficients) = self.family, self.point
        own = family.likelihood, family.excess, self.observed, origin, coefficients, self.step
        link = Link(*own, *self.depths, offset)
        return block._replace(y=Response.targets_of(chunk), weights=weights, link=link)

    def block(self, chunk: Chunk, drop: bool) -> Block:
        """Return a chunk's linked block, whose inputs are shifted to the origin."""
        shift = np.append(self.point.origin, 0)
        return self.linked(chunk, self.design.block(chunk, shift, drop=drop))

    def whole_block(self, chunk: Chunk, drop: bool) -> Block | None:
        return None if self.drops_deep else self.block(chunk, drop)

    def rows(self, chunk: Chunk, linked: Block) -> tuple[WorkingRows, LinkTotals]:
        """Work out each row of a linked block."""
        outcome = kernels().working(linked, out := np.empty((4, chunk.n)), None)
        self.design.check(outcome, chunk, drop=linked.drop)
        return WorkingRows(*out), outcome.totals

    def on(self, chunk: Chunk, drop: bool) -> tuple[Chunk, LinkTotals]:
        block = self.block(chunk, drop)
        (eta, target, weight, _), totals = self.rows(chunk, block)
        if self.drops_deep:
            low, high = self.depths
            weight[((block.y == 0) & (eta < low)) | ((block.y == 1) & (eta > high))] = 0
        return chunk.with_response(target, weight), totals

    def on_block(self, chunk: Chunk, block: Block) -> Block:
        """Give training rows the working weights and, if they have y, the working targets."""
        linked = self.linked(chunk, block)
        rows, _ = self.rows(chunk, linked)
        return block._replace(y=None if linked.y is None else rows.target, weights=rows.weight)


class Mode(NamedTuple):
    """What a fit under a family keeps beside the sums of its working model."""

    working: Working
    deviance: float
    n_separated: int
    typical_weight: float  # the geometric mean of the weights that were given
    cone: Cone | None  # of the separated rows, if there are any
