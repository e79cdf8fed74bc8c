"""How many targets there are, and what they are called."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

from eqk._rows.derived import parse, pieces
from eqk._rows.frame import Schema
from eqk._support.errors import listing

_NAMELESS = ("", "0")  # what a series without a name is called, once it is a table


@dataclass(frozen=True)
class Targets:
    """What y was."""

    count: int = 1
    has_axis: bool = False  # whether results have a last axis for them
    names: tuple[str, ...] | None = None
    by_name: bool = False  # whether y named columns of X
    derived: frozenset[str] = frozenset()  # their names and `pieces` that were no column

    @property
    def labels(self) -> list[str]:
        """Their names; an array's are y0, y1 and so on."""
        if self.names is not None:
            return list(self.names)
        return [f"y{j}" for j in range(self.count)] if self.has_axis else ["y"]

    @property
    def as_y(self) -> str | list[str]:
        """The y that names their columns."""
        return self.labels if self.has_axis else self.labels[0]

    def shaped(self, values: Any) -> Any:
        """Return an array whose last axis is the targets', without it if y had none."""
        if self.has_axis:
            return values
        return float(values[0]) if values.ndim == 1 else values[..., 0]

    def find(self, target: Any) -> int:
        """Return the position of a target that is given by position or by name."""
        if isinstance(target, str):
            if target not in self.labels:
                raise ValueError(f"There is no target {target!r} among {listing(self.labels)}.")
            return self.labels.index(target)
        if isinstance(target, bool) or not isinstance(target, numbers.Integral):
            raise TypeError(f"A target is a position or a name, not {type(target).__name__}.")
        if not -self.count <= int(target) < self.count:
            raise ValueError(f"There is no target {target}: the model has {self.count:,}.")
        return int(target) % self.count

    def only(self, j: int) -> "Targets":
        """Return one of them, with no axis."""
        names = None if self.names is None else (self.names[j],)
        derived = self.derived.intersection(pieces(names[0]) if names else ())
        return replace(self, count=1, has_axis=False, names=names, derived=derived)

    def in_order(self, y: Any) -> Any:
        """Return a y that lists these targets, or is a table of them, in their own order."""
        names = y if isinstance(y, list | tuple) else getattr(y, "columns", ())
        if self.names is None or self.count < 2 or len(names) != self.count:
            return y
        if not all(isinstance(name, str) for name in names) or set(names) != set(self.names):
            return y
        return self.labels if names is y else y[self.labels]

    def check_same(self, other: "Targets", where: str) -> None:
        """Raise unless later rows have as many targets, and no other names for several."""
        if other.count != self.count:
            raise ValueError(
                f"The number of targets is {other.count:,} in {where}, but {self.count:,} in the "
                "model. Give them all, or take one with post.target(j)."
            )
        if self.count > 1 and self.names and other.names and self.names != other.names:
            raise ValueError(
                f"The targets are {listing(other.names)} in {where}, but {listing(self.names)} in "
                "the model. Give the same ones, in that order."
            )
        if self.by_name and other.by_name and (self.derived or other.derived):
            for mine, theirs in zip(self.labels, other.labels, strict=True):
                self._check_form(mine, other, theirs, where)

    @property
    def meanings(self) -> list[Any]:
        """Their names, with a derived one as it reads, however it is spelt."""
        return [parse(name) if name in self.derived else name for name in self.labels]

    def check_same_names(self, other: "Targets", where: str) -> None:
        """Raise if new rows name another target. Unlike the fit's own, no sums can vouch for it."""
        self.check_same(other, where)
        if self.names and other.names and self.meanings != other.meanings:
            raise ValueError(
                f"The target is {listing(other.names)} in {where}, but {listing(self.names)} in "
                "the model. If they are the same thing, rename it, or pass y as an array."
            )

    def _check_form(self, mine: str, other: "Targets", theirs: str, where: str) -> None:
        """Raise if a later target has the name or the column of this one, but another form."""
        old = parse(mine) if mine in self.derived else None
        new = parse(theirs) if theirs in other.derived else None
        if mine == theirs and (differing := pieces(mine) & (self.derived ^ other.derived)):
            forms = ["a column of that very name", "derived"]
            now, before = forms if differing & self.derived else reversed(forms)
            raise ValueError(
                f"The target {mine!r} is {now} in {where}, but {before} in the model, and the two "
                "may differ. Give the table the columns that the fit had, or pass y as an array."
            )
        columns = old.columns if old else (mine,)
        if old != new and columns == (new.columns if new else (theirs,)):
            raise ValueError(
                f"The target is {theirs!r} in {where}, but {mine!r} in the model. Give {mine!r}."
            )


def targets_in(y: Schema) -> Targets:
    """Describe targets that come in an array or a table of their own."""
    if len(y.columns) == 1:
        is_named = y.named and y.columns[0] not in _NAMELESS
        return Targets(names=(str(y.columns[0]),) if is_named else None)
    return Targets(len(y.columns), True, tuple(map(str, y.columns)) if y.named else None)
