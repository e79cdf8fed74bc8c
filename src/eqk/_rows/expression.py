"""The tree that text is read into, and its value on some rows."""

import enum
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eqk._numerics.block import Array
from eqk._rows.kinds import Holds
from eqk._support.cached import cached_property

# A node that is none of these has the sign of its operator, or the name of its function.
COLUMN, NUMBER, TEXT = "column", "number", "text"
CALL, KEYWORD, BRACKETS, LIST = "call", "keyword", "brackets", "list"
CROSS = ":"

FUNCTIONS = {"log": np.log, "log1p": np.log1p, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_LOGIC = {
    "&": lambda a, b: (a != 0) & (b != 0),
    "|": lambda a, b: (abs(a) > 0) | (abs(b) > 0),
    "!": lambda a: a == 0,
}
ARITHMETIC = {
    "+": operator.add,
    "-": operator.neg,  # a − b is a + (−b)
    "*": operator.mul,
    "/": operator.truediv,
    "^": lambda a, b: a ** (float(b[0]) if len(b) == 1 else b),  # NumPy squares quickly
}
_OPERATIONS: dict[str, Any] = FUNCTIONS | COMPARISONS | _LOGIC | ARITHMETIC

EXACT_BELOW = 2**53  # float64 holds every integer up to here
_SHOWN = 40  # characters on each side of a mistake


class Use(enum.Enum):
    """How an operation wants a column. A missing value is NaN in each."""

    FLOAT = enum.auto()
    EXACT = enum.auto()  # as floats too, unless they would round integers; then as Python's
    TEXT = enum.auto()  # as Python's strings


class NotFinite(Exception):
    """An operand's value in some row, of which the arithmetic can make nothing finite."""

    def __init__(self, operand: "Expr", value: float, row: int) -> None:
        self.operand, self.value, self.row = operand, value, row


@dataclass(frozen=True)
class Expr:
    """A node. A run of one operator, such as a + b + c, is one node."""

    function: str
    operands: tuple["Expr", ...] = ()
    value: Any = None  # a column's, call's or keyword's name; or the number, or the text
    source: str = field(default="", compare=False, repr=False)
    start: int = field(default=0, compare=False, repr=False)
    stop: int = field(default=0, compare=False, repr=False)

    @property
    def text(self) -> str:
        """What was written."""
        return self.source[self.start : self.stop]

    @cached_property
    def height(self) -> int:
        """How deep its operands nest."""
        return max((operand.height + 1 for operand in self.operands), default=0)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads, each once."""
        if self.function == COLUMN:
            return (self.value,)
        return tuple(dict.fromkeys(c for operand in self.operands for c in operand.columns))

    @property
    def holds(self) -> Holds:
        """What kind of value its operation gives."""
        if self.function in COMPARISONS or self.function in _LOGIC:
            return Holds.TRUTH
        return Holds.LABELS if self.function == CROSS else Holds.FLOAT64

    @property
    def sign(self) -> "Expr":
        """The operator between its first two operands, to point at."""
        between = self.source[self.operands[0].stop : self.operands[1].start]
        start = self.operands[1].start - len(between.lstrip())
        return replace(self, start=start, stop=start + len(between.strip()))

    def mistake(self, message: str) -> ValueError:
        """Return an error that shows the text, with this piece underlined."""
        text, start = self.source, self.start
        stop = min(self.stop, start + 2 * _SHOWN)
        before = text[:start] if start <= _SHOWN else "…" + text[start - _SHOWN : start]
        after = text[stop:] if len(text) - stop <= _SHOWN else text[stop : stop + _SHOWN] + "…"
        line = "".join(c if c.isprintable() else " " for c in before + text[start:stop] + after)
        return ValueError(f"{message}\n    {line}\n    {' ' * len(before)}{'^' * (stop - start)}")

    def _use_of_operands(self, kind: Callable[[str], Holds]) -> Use:
        if (
            self.function in ("==", "!=")
            and all(o.function in (COLUMN, TEXT) for o in self.operands)
            and any(o.function == TEXT or kind(o.value) == Holds.LABELS for o in self.operands)
        ):
            return Use.TEXT
        is_exact = self.function in ("+", "-") or self.function in COMPARISONS
        return Use.EXACT if is_exact else Use.FLOAT

    def uses(self, kind: Callable[[str], Holds], use: Use = Use.FLOAT) -> Iterator[tuple[str, Use]]:
        """Yield each column that it reads and how, given what `kind` of value each holds."""
        if self.function == COLUMN:
            yield self.value, use
        for operand in self.operands:
            yield from operand.uses(kind, self._use_of_operands(kind))

    def quoted(self, column: str) -> Iterator[str]:
        """Yield the texts that it compares a column with."""
        if any(own.function == COLUMN and own.value == column for own in self.operands):
            yield from (own.value for own in self.operands if own.function == TEXT)
        for operand in self.operands:
            yield from operand.quoted(column)

    def evaluate(
        self, read: Callable[[str, Use], Array], kind: Callable[[str], Holds], use: Use = Use.FLOAT
    ) -> Array:
        """Return a value for each row. A truth value is 0 or 1, and only a missing one NaN."""
        if self.function == COLUMN:
            return read(self.value, use)
        if self.function in (NUMBER, TEXT):
            is_object = use is Use.TEXT or (use is Use.EXACT and abs(self.value) >= EXACT_BELOW)
            return np.array([self.value], dtype=object if is_object else np.float64)
        inner = self._use_of_operands(kind)
        first, *others = self.operands
        values = first.evaluate(read, kind, inner)
        if not others:
            values = self._apply([values], first)
        for operand in others:
            culprit = first if self.function == "^" or not operand.columns else operand
            values = self._apply([values, operand.evaluate(read, kind, inner)], culprit)
        return values if use is Use.EXACT else values.astype(np.float64, copy=False)

    def _apply(self, operands: list[Array], culprit: "Expr") -> Array:
        """Apply the operation once. An error names the `culprit`, the first operand or the last."""
        with np.errstate(all="ignore"):
            if len({operand.dtype for operand in operands}) > 1:
                operands = list(map(_unrounded, operands))
            values: Array = _OPERATIONS[self.function](*operands)
            if values.dtype == float and all(np.isfinite(v).all() for v in (values, *operands)):
                return values
            absent = np.zeros(len(values), dtype=bool)
            for operand in operands:
                absent |= operand != operand
        if self.function in ("&", "|"):  # as in R, one operand may settle it without the other
            absent &= values == (self.function == "&")
        # A NaN that arithmetic made must not pass for a missing value, and be dropped.
        made = ~(np.isfinite(values.astype(np.float64, copy=False)) | absent)
        if made.any():
            row = int(np.argmax(made))
            own = operands[0 if culprit is self.operands[0] else -1]
            raise NotFinite(culprit, float(np.broadcast_to(own, made.shape)[row]), row)
        return np.where(absent, np.nan, values)  # NaN to the power 0 is 1


def _unrounded(values: Array) -> Array:
    """Return whole floats as Python's integers, which can be added to large ones exactly."""
    return np.array([int(v) if v % 1 == 0 else v for v in values.tolist()], dtype=object)
