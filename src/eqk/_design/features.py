"""What a design asks of each kind of term."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import numpy as np

from eqk._design.levels import Levels
from eqk._design.prior import Context, Prior
from eqk._design.requests import Survey, SurveyRequest
from eqk._design.walk import Walk
from eqk._labels import Codebook
from eqk._numerics.block import Array, Op
from eqk._rows import Chunk, Column

_TRUE_BY_DEFAULT = ("floor",)  # a repr leaves out a flag that has its default

LONGEST_SHOWN = 8  # items of a sequence in a repr


def column_name(column: Column) -> str:
    """Return a column's name; an array's are x0, x1 and so on."""
    return column if isinstance(column, str) else f"x{column}"


class Traits(NamedTuple):
    """Plain facts about some features."""

    takes_many: bool = False  # columns; until it has some, it stands for all
    skips_text: bool = False  # whether "all" leaves out the columns of text
    only_copies: bool = False  # whether the features are the columns
    sums_to_one: bool = False  # in every row
    is_smooth: bool = False  # bounded bumps or waves, whose coefficients say little alone
    is_cyclic: bool = False  # whether the curve repeats, from 0 on
    extent: tuple[float, float] | None = None  # the range of its column that it covers
    nonzeros: int | None = None  # in a row, if most features are zero
    temporaries: int = 0  # numbers that `op` holds for each row


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
class _Frozen:
    """Makes each subclass a frozen dataclass that inherits its == and its repr."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Features(_Frozen):
    """One kind of feature of some columns, with its prior: the state of a plain public term.

    A subclass lists its fields, as a dataclass does, and must give `size`, `names` and `op`.
    """

    columns: Sequence[Column]
    alpha: float | None = field(default=None, kw_only=True)
    kind: type[Any] = field(default=object, kw_only=True)  # the public class that made it

    options: ClassVar[tuple[str, ...]] = ()  # the attributes that are keyword arguments of that

    @property
    def traits(self) -> Traits:
        return Traits()

    # Features.

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of features."""

    @abstractmethod
    def names(self) -> list[str]:
        """Return the features' names."""

    @abstractmethod
    def op(self, chunk: Chunk, offset: int) -> Op:
        """Return the recipe for a chunk's features."""

    def name_of(self, feature: int) -> str:
        """Return one feature's name. A term that may have millions need not list them all."""
        return self.names()[feature]

    def features_named(self, name: str) -> list[int]:
        """Return the features that have this name."""
        return [feature for feature, own in enumerate(self.names()) if own == name]

    # The prior.

    @property
    def alphas(self) -> tuple[float | None, ...]:
        """The α that it was given, for each of its penalties."""
        return (self.alpha,)

    def prior(self, context: Context) -> Prior:
        return Prior(np.ones((1, self.size)))

    @property
    def is_ridge(self) -> bool:
        """Whether its one penalty is the identity."""
        return type(self).prior is Features.prior

    # What it learns from the rows.

    def on(self, columns: Sequence[Column]) -> Self:
        """Return it tied to columns."""
        return replace(self, columns=columns)

    def request(self) -> SurveyRequest | None:
        """Return what it has yet to learn from the rows."""
        return None

    def settle(self, found: Survey) -> Self:
        """Return it once it has learnt that."""
        raise NotImplementedError

    # Beside others.

    def holds(self, other: "Features") -> bool:
        """Return whether, as a factor, it stands for another in the rule of marginality."""
        return other.kind is self.kind and tuple(other.columns) == tuple(self.columns)

    def agrees(self, other: "Features") -> bool:
        """Return whether another is the same, but for its levels."""
        return self == other

    # As text and as values.

    @property
    def label(self) -> str:
        """Its columns, for names and messages."""
        names = [column_name(column) for column in self.columns[:4]]
        return ", ".join(names) + (", …" if len(self.columns) > 4 else "")

    @property
    def title(self) -> str:
        return f"{self.kind.__name__}({self.label})"

    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments that make its term again."""
        arguments: dict[str, Any] = {}
        if self.traits.takes_many:
            arguments["columns"] = list(self.columns) or None
        elif self.columns:
            arguments["column"] = self.columns[0]
        arguments.update({name: getattr(self, name) for name in self.options})
        return {**arguments, "alpha": self.alpha}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Features) or self.kind is not other.kind:
            return False
        pairs = zip(self.arguments().values(), other.arguments().values(), strict=True)
        return all(
            np.array_equal(a, b) if np.ndarray in (type(a), type(b)) else a == b for a, b in pairs
        )

    def __repr__(self) -> str:
        words = []
        for name, value in self.arguments().items():
            if value is None or value is (name in _TRUE_BY_DEFAULT):
                continue
            if isinstance(value, np.ndarray) or (
                isinstance(value, list | tuple | Codebook) and len(value) > LONGEST_SHOWN
            ):
                words.append(f"{name}=<{len(value):,} {name}>")
            else:
                text = f"{value:.6g}" if isinstance(value, float) else repr(value)
                is_positional = name in ("column", "columns") and not words
                words.append(text if is_positional else f"{name}={text}")
        return f"{self.kind.__name__}({', '.join(words)})"


class Category(Features):
    """One feature for each level. The levels differ between sets of rows that share the term."""

    levels: Levels
    floor: bool = True  # whether a learnt α has one
    origin: str = "basis"  # or "formula", or "bar" for one that follows a formula's bar
    pinned: bool = False  # whether its reference is 0 even where nothing else would stand for it

    @property
    def size(self) -> int:
        return len(self.levels)


class Curve(Features):
    """Features over a range, beyond which a query adds the variance of a walk as further ones."""

    walk: Walk | None = field(default=None, kw_only=True)

    @abstractmethod
    def distances(self, chunk: Chunk) -> Array:
        """Return how far each row lies beyond the range."""

    @abstractmethod
    def doubt(self, sums: Array, mean_squares: Array, n_rows: int) -> None:
        """Refuse training rows that the range does not cover, to judge by their features."""
