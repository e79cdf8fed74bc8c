"""The target, the weights and the offset: how they are read, and what a model remembers of them."""

import numbers
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk._rows.derived import is_readable
from eqk._rows.targets import Targets
from eqk._sources import Rows
from eqk._sources.beside import held_by_index

_ONE_TARGET = Targets()


class Read(NamedTuple):
    """A chunk's response, as a block takes it."""

    targets: Array | None  # less the offset; of a query, which has none, the offset itself
    weights: Array | None


_NOTHING = Read(None, None)


@dataclass(frozen=True)
class Response:
    """What they were in a fit. Those that had names are found by them in later rows."""

    targets: Targets = _ONE_TARGET
    has_weights: bool = False
    weights_column: str | None = None
    has_offset: bool = False
    offset_column: str | None = None
    lacks_targets: bool = False  # whether rows were dropped for a missing target or offset
    outcomes: tuple[Hashable, ...] = ()  # the two labels that y held for 0 and 1, if it was text

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Describe that of some training rows."""
        weights, offset = (rows.sides.get(side) for side in ("weights", "offset"))
        return cls(
            rows.targets,
            rows.has("weights"),
            weights if isinstance(weights, str) else None,
            rows.has("offset"),
            offset if isinstance(offset, str) else None,
            outcomes=rows.outcomes,
        )

    @staticmethod
    def read(chunk: Chunk) -> Read:
        """Return what the kernels fit under Gaussian noise, where it does not depend on the fit."""
        if not chunk.sides:
            return _NOTHING
        y, weights, offset = chunk.side("y"), chunk.side("weights"), Response.offset_of(chunk)
        if offset is None or y is None:
            return Read(offset if y is None else y, weights)
        offset = offset.reshape(-1, *(1,) * (y.ndim - 1))
        with np.errstate(all="ignore"):
            targets = np.subtract(y, offset, dtype=np.float64)
        targets[np.isinf(y) | np.isinf(offset)] = np.inf  # ∞ − ∞ must not pass for a missing value
        return Read(targets, weights)

    @staticmethod
    def targets_of(chunk: Chunk) -> Array | None:
        return chunk.side("y")

    @staticmethod
    def weights_of(chunk: Chunk) -> Array | None:
        return chunk.side("weights")

    @staticmethod
    def offset_of(chunk: Chunk) -> Array | None:
        if (offset := chunk.side("offset")) is not None and offset.ndim > 1:
            raise ValueError("offset must have one column, which all the targets share.")
        return offset

    def only(self, j: int) -> Self:
        """Return that of one target."""
        return replace(self, targets=self.targets.only(j))

    def joined(self, other: "Response") -> "Response":
        """Return that of both sets of rows. Of two columns' names, a later call must give one."""

        def shared(*names: str | None) -> str | None:
            given = set(names) - {None}
            return given.pop() if len(given) == 1 else None

        return Response(
            self.targets,
            self.has_weights or other.has_weights,
            shared(self.weights_column, other.weights_column),
            self.has_offset or other.has_offset,
            shared(self.offset_column, other.offset_column),
            self.lacks_targets or other.lacks_targets,
            self.outcomes,
        )

    # Later rows.

    def with_targets(self, rows: Rows) -> Rows:
        """Give rows without targets those that the fit named, if they have those columns."""
        is_there = self.targets.by_name and all(_has(rows, name) for name in self.targets.labels)
        return rows.beside(y=self.targets.as_y) if is_there and not rows.has("y") else rows

    def weighted(self, rows: Rows) -> Rows:
        """Do the same for the weights."""
        return _by_name(rows, "weights", self.weights_column)

    def with_offset(self, rows: Rows, offset: Any = None, *, is_needed: bool = True) -> Rows:
        """Give rows the offset that is given, or else the one that the fit named."""
        rows = _by_name(beside_offset(rows, offset), "offset", self.offset_column)
        if rows.has("offset") and not self.has_offset:
            raise ValueError("An offset was given, but the model was fitted without one.")
        if is_needed and self.has_offset and not rows.has("offset"):
            column = self.offset_column
            way = "Pass it" if column is None else f"Give the rows {column!r}, or pass it"
            raise ValueError(
                f"The model was fitted with an offset, and {rows.name} has none. {way} as offset. "
                "For a query beside the training rows, that is an argument of post.contrast, or "
                "query_offset of jackknife_plus."
            )
        return rows


def _has(rows: Rows, column: str) -> bool:
    """A column in the index counts too, so that it is pointed out and not passed over."""
    return is_readable(column, rows.source.schema.names) or bool(held_by_index(rows.source, column))


def _by_name(rows: Rows, side: str, column: str | None) -> Rows:
    if column is None or rows.has(side) or not _has(rows, column):
        return rows
    return rows.beside(**{side: column})


def beside_offset(rows: Rows, offset: Any) -> Rows:
    """Add the argument of that name. A number that names no column stands for every row's."""
    if offset is None:
        return rows
    if isinstance(offset, numbers.Real) and str(offset) not in rows.source.schema.columns:
        offset = np.broadcast_to(float(offset), rows.count())
    return rows.beside(offset=offset)
