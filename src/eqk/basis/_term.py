"""What terms have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from eqk._design.codec import Decoder, Encoder, Json
from eqk._design.levels import Levels
from eqk._design.prior import Context, Prior
from eqk._design.survey import Survey, SurveyRequest
from eqk._design.walk import Walk
from eqk._labels import Codebook
from eqk._numerics.block import Array, Op
from eqk._rows import Chunk, Column
from eqk._rows.derived import hint, is_readable
from eqk._sources import Rows
from eqk._sources.naming import index_hint
from eqk._support.errors import listing, positive
from eqk.basis._arguments import column_name
from eqk.basis._basis import Basis

_CACHES = ("_params", "_design")  # they describe one term, so a changed copy must not inherit them

_TRUE_BY_DEFAULT = ("floor",)  # a repr leaves out a flag that has its default

LONGEST_SHOWN = 8  # items of a sequence in a repr


class Term(Basis, ABC):
    """One kind of feature, with its prior. Terms are immutable.

    Attributes
    ----------
    alpha : float or None
        Its prior precision: 0 for a flat prior, or None to leave it to `fit`.
    """

    # The hooks below have underscores because the class is public. Other packages reach them
    # through `Part`.

    # `_options` are what a saved file may hold of a term, beside α. Unless it writes and reads them
    # itself, they are its keyword arguments, each kept as `_<name>`.
    _options: ClassVar[tuple[str, ...]] = ()
    _takes_many: ClassVar[bool] = False  # columns
    _only_copies: ClassVar[bool] = False  # whether its features are its columns

    def __init__(self, columns: Sequence[Column] | None, alpha: float | None) -> None:
        self._columns = columns
        self._alpha = None if alpha is None else positive("alpha", alpha, or_zero=True)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or not name.startswith("_"):
            raise AttributeError(f"A term cannot be changed. Make a new {type(self).__name__}.")
        super().__setattr__(name, value)

    def _with(self, **changes: Any) -> Self:
        """Return a copy with other attributes."""
        term = object.__new__(type(self))
        vars(term).update((k, v) for k, v in vars(self).items() if k not in _CACHES)
        vars(term).update((f"_{name}", value) for name, value in changes.items())
        return term

    @property
    def terms(self) -> tuple["Term", ...]:
        return (self,)

    @property
    def alpha(self) -> float | None:
        return self._alpha

    @property
    def _factors(self) -> tuple["Term", ...]:
        """The terms that it is the product of."""
        return (self,)

    def _with_factors(self, factors: Iterator["Term"]) -> "Term":
        """Return the term with the next of these in place of each of its factors."""
        return next(factors)

    # Features.

    @property
    @abstractmethod
    def _size(self) -> int:
        """The number of features."""

    @abstractmethod
    def _names(self) -> list[str]:
        """Return the features' names."""

    def _name_of(self, feature: int) -> str:
        """Return one feature's name. A term that may have millions need not list them all."""
        return self._names()[feature]

    def _features_named(self, name: str) -> list[int]:
        """Return the features that have this name."""
        return [feature for feature, own in enumerate(self._names()) if own == name]

    @abstractmethod
    def _op(self, chunk: Chunk, offset: int) -> Op:
        """Return the recipe for a chunk's features."""

    def _csr_op(self, chunk: Chunk, offset: int) -> Op | None:
        """Return a recipe that keeps the rows of a sparse matrix sparse, if there is one."""
        return None

    def _nonzeros(self, sparse_rows: bool) -> int | None:
        """Return about how many features of a row are not zero, if most are."""
        return None

    @property
    def _temporaries(self) -> int:
        """How many numbers `_op` holds for each row."""
        return 0

    @property
    def _sums_to_one(self) -> bool:
        """Whether the features do, in every row."""
        return False

    @property
    def _is_smooth(self) -> bool:
        """Whether the features are bounded bumps or waves, whose coefficients say little alone."""
        return False

    @property
    def _is_absorbed(self) -> bool:
        """Whether it is a category after a formula's bar, whose own effects are of no interest."""
        return False

    # The prior.

    @property
    def _alphas(self) -> tuple[float | None, ...]:
        """The α that it was given, for each of its penalties."""
        return (self._alpha,)

    def _prior(self, context: Context) -> Prior:
        return Prior(np.ones((1, self._size)))

    def _factor_alphas(self, alphas: Sequence[float | None]) -> Sequence[float | None]:
        """Turn an α for each penalty into one for each factor."""
        return alphas

    @property
    def _is_ridge(self) -> bool:
        """Whether its one penalty is the identity."""
        return type(self)._prior is Term._prior

    @property
    def _floored(self) -> tuple[int, ...]:
        """Those of its penalties that are a random effect's with a floor, if they are learnt."""
        return ()

    def _has_flat_constant(self, alphas: Sequence[float | None]) -> bool:
        """Return whether, with no constraint, it can make a constant at no cost under its prior."""
        return self._sums_to_one and (alphas[0] == 0 or not self._is_ridge)

    def _doubt(self, context: Context) -> None:
        """Refuse training rows that the term, as it was settled, cannot follow."""

    # Columns.

    @property
    def _inputs(self) -> Sequence[Column]:
        return self._columns or ()

    @property
    def _numeric(self) -> Sequence[Column]:
        """The columns that it reads as numbers."""
        return self._inputs

    def _on(self, columns: Sequence[Column]) -> Self:
        """Return the term tied to columns."""
        return self._with(columns=columns)

    def _choose(self, free: Sequence[Column], rows: Rows) -> Sequence[Column]:
        """Return its columns when none were given, from those that no term reads as labels."""
        if not free:
            raise ValueError(
                f"{rows.name} has no columns to use as features. Add some, or fit a mean alone "
                'with a formula such as "y ~ 1".'
            )
        return free

    def _find(self, rows: Rows) -> Sequence[Column]:
        """Return its columns as these rows know them."""
        found: list[Column] = []
        inputs = rows.schema.expanded(self._inputs)
        if len(inputs) > len(self._inputs) and not self._takes_many:
            raise ValueError(
                f"{type(self).__name__} reads one column, but {self._inputs[0]!r} is a list of "
                f"{len(inputs):,}. Name one of its items, such as {inputs[0]!r}."
            )
        for column in inputs:
            if isinstance(column, str):
                if not is_readable(column, rows.source.schema.names):
                    advice = index_hint(rows.source, column) or hint(
                        column, rows.source.schema.columns
                    )
                    if rows.schema.named:
                        advice += f" Its columns are {listing(rows.schema.columns)}."
                    else:
                        advice += " It is not a table; use positions."
                    raise ValueError(f"{rows.name} has no column {column!r}.{advice}")
                found.append(column)
            elif -len(rows.schema.columns) <= column < len(rows.schema.columns):
                found.append(rows.schema.columns[column])
            else:
                raise ValueError(
                    f"{rows.name} has no column {column}: it has {len(rows.schema.columns):,}."
                )
        return tuple(found)

    # What it learns from the rows.

    @property
    def _is_settled(self) -> bool:
        return self._columns is not None and self._request() is None

    def _request(self) -> SurveyRequest | None:
        """Return what the term has yet to learn from the rows."""
        return None

    def _settle(self, found: Survey) -> Self:
        """Return the term once it has learnt that."""
        raise NotImplementedError

    @property
    def _extent(self) -> tuple[float, float] | None:
        """The range of its column that it covers, if it has one."""
        return None

    @property
    def _is_cyclic(self) -> bool:
        """Whether its curve repeats beyond its extent."""
        return False

    # The variance beyond its extent, which a query adds as further features.

    _walk: Walk | None = None

    @property
    def _can_walk(self) -> bool:
        return False

    def _distances(self, chunk: Chunk) -> Array:
        """Return how far each row lies beyond its extent."""
        raise NotImplementedError

    # Levels, which differ between sets of rows that share a term.

    @property
    def _categories(self) -> tuple[Levels, ...]:
        """The levels of each column that it reads as labels."""
        return ()

    def _with_categories(self, categories: Iterator[Levels]) -> Self:
        """Return the term with the next of these in place of each of its own."""
        return self

    def _are_flat(self, alphas: Sequence[float | None]) -> tuple[bool, ...]:
        """Return, for each category, whether its levels have no prior."""
        return ()

    def _used_levels(self, used: Array) -> tuple[Array, ...]:
        """Turn a mask of features into a mask of levels for each category."""
        return ()

    def _places_in(self, wider: Self) -> Array:
        """Return where each feature lies in the same term with more levels."""
        return np.arange(self._size)

    def _holds(self, other: "Term") -> bool:
        """Return whether, as a factor, it stands for another in the rule of marginality."""
        return type(other) is type(self) and tuple(other._inputs) == tuple(self._inputs)

    def _agrees(self, other: "Term") -> bool:
        """Return whether another term is the same, but for its levels."""
        return self._equals(other)

    # As text and as values.

    @property
    def _label(self) -> str:
        """Its columns, for names and messages."""
        names = [column_name(column) for column in self._inputs[:4]]
        return ", ".join(names) + (", …" if len(self._inputs) > 4 else "")

    @property
    def _title(self) -> str:
        return f"{type(self).__name__}({self._label})"

    def _arguments(self) -> dict[str, Any]:
        """Return the keyword arguments that make this term again."""
        arguments: dict[str, Any] = {}
        if self._takes_many:
            arguments["columns"] = None if self._columns is None else list(self._columns)
        elif self._columns:
            arguments["column"] = self._columns[0]
        arguments.update({name: getattr(self, f"_{name}") for name in self._options})
        return {**arguments, "alpha": self._alpha}

    def _to_json(self, codec: Encoder) -> dict[str, Json]:
        """Return its `_options` and α, for a saved model."""
        names = (*self._options, "alpha")
        return {name: codec.value(getattr(self, f"_{name}")) for name in names}

    @classmethod
    def _from_json(
        cls, options: dict[str, Json], columns: Sequence[Column], codec: Decoder
    ) -> Self:
        """Undo `_to_json`. It may change `options`. One that the file lacks takes its default."""
        arguments = {name: codec.value(entry) for name, entry in options.items()}
        if cls._takes_many:
            arguments["columns"] = columns
        elif columns:
            (arguments["column"],) = columns
        term = cls(**arguments)
        if len(term._inputs) != len(columns):
            raise ValueError(f"a {cls.__name__} term has no column")
        return term._on(columns)

    def _equals(self, other: "Term") -> bool:
        if type(self) is not type(other):
            return False
        pairs = zip(self._arguments().values(), other._arguments().values(), strict=True)
        return all(
            np.array_equal(a, b) if np.ndarray in (type(a), type(b)) else a == b for a, b in pairs
        )

    def __repr__(self) -> str:
        words = []
        for name, value in self._arguments().items():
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
        return f"{type(self).__name__}({', '.join(words)})"
