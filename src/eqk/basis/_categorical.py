"""Indicators of a column's levels."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from eqk._design.codec import Decoder, Encoder, Json
from eqk._design.levels import Levels, book_of
from eqk._design.prior import Context, Prior
from eqk._design.survey import Survey, SurveyRequest
from eqk._labels.values import as_level, is_missing
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk, Column
from eqk._rows.expression import CROSS
from eqk._rows.level_types import crossed_columns
from eqk._support.errors import flag, one_of
from eqk.basis._arguments import as_column
from eqk.basis._marginality import is_spanned
from eqk.basis._term import LONGEST_SHOWN, Term


class Categorical(Term):
    """One indicator for each level, shrunk towards zero by the term's α: a random effect.

    A level that the fit did not see has mean 0 and variance 1/α, which its rows share. With
    `alpha=0` the effects are fixed: an unseen level is an error, and beside an intercept the first
    level is pinned to 0.

    Parameters
    ----------
    column : column
        A position, or a name in a table.
    levels : sequence, optional
        The levels in order; `fit` then refuses any other. By default those found, sorted.
    reference : level, optional
        The level that is pinned to 0, in place of the first. The order stays as it is.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    floor : bool
        Whether a learnt α must leave the term √(k/2) degrees of freedom, of the k that it would
        have if flat. Without that it is plain REML, which for few levels often finds no variance
        at all, and then gives intervals of no width.
    """

    _options = ("levels", "reference", "declared", "origin", "pinned", "floor")
    _sums_to_one = True
    _is_ridge = True
    _temporaries = 2
    _origin = "basis"  # or "formula", or "bar" for one that follows a formula's bar
    _pinned = False  # whether its reference is 0 even where nothing else would stand for it

    def __init__(
        self,
        column: Any,
        *,
        levels: Any = None,
        reference: Any = None,
        alpha: float | None = None,
        floor: bool = True,
    ) -> None:
        super().__init__((as_column(column),), alpha)
        self._floor = flag("floor", floor)
        try:
            hash(reference)
        except TypeError:
            raise TypeError(f"reference must be one level, not {reference!r}.") from None
        is_listed = levels is not None
        book = book_of(_checked_levels(levels) if is_listed else ())
        self._levels = Levels(
            self._inputs[0],
            book,
            is_known=is_listed,
            is_listed=is_listed,
            reference=as_level(reference),
        )
        if is_listed:
            self._levels.reference_place  # noqa: B018  (checks it)

    @property
    def levels(self) -> tuple[Any, ...] | None:
        """The levels, once they are known."""
        return self._levels.values if self._levels.is_known else None

    @property
    def _size(self) -> int:
        return len(self._levels)

    def _names(self) -> list[str]:
        return self._named(self._levels.values)

    def _name_of(self, feature: int) -> str:
        return self._named([self._levels.book.level(feature)])[0]

    def _named(self, levels: Iterable[Any]) -> list[str]:
        """The levels of `re(a):re(b)` are named as the features of any other product."""
        if self._origin == "formula" and (parts := self._combined):
            return [CROSS.join(map("{}[{}]".format, parts, level)) for level in levels]
        return [f"{self._label}[{level}]" for level in levels]

    def _features_named(self, name: str) -> list[int]:
        if self._combined:
            return super()._features_named(name)
        opening = f"{self._label}["
        if not (name.startswith(opening) and name.endswith("]")):
            return []
        return self._levels.written_as(name[len(opening) : -1])

    def _op(self, chunk: Chunk, offset: int) -> Op:
        return Op(Kind.INDICATOR, offset, self._size, (self._levels.codes(chunk),))

    def _nonzeros(self, sparse_rows: bool) -> int:
        return 1

    def _prior(self, context: Context) -> Prior:
        reference = self._levels.reference_place
        if context.alphas[0] != 0:
            return super()._prior(context)
        # In a formula, the first flat category stands in for an intercept that is left out.
        is_pinned = self._pinned or context.intercept
        if is_pinned or (self._origin != "basis" and is_spanned([], self, context)):
            kept = np.delete(np.arange(self._size), self._repeated(context) or reference)
            return Prior(np.ones((1, len(kept))), kept=kept)
        return super()._prior(context)

    @property
    def _floored(self) -> tuple[int, ...]:
        return (0,) if self._floor else ()

    def _has_flat_constant(self, alphas: Sequence[float | None]) -> bool:
        return not self._pinned and super()._has_flat_constant(alphas)

    @property
    def _is_absorbed(self) -> bool:
        return self._origin == "bar"

    @property
    def _combined(self) -> tuple[str, ...]:
        """The columns whose combinations are its levels, if it reads the likes of `firm:year`."""
        if not (columns := crossed_columns(self._inputs[0])):
            return ()
        has_tuples = all(isinstance(level, tuple) for level in self._levels.examples[:1])
        return columns if has_tuples else ()  # or else a column has that very name

    @property
    def _crossed(self) -> tuple[str, ...]:
        """Those columns, if it stands after a bar, where it holds each of them as a category."""
        return self._combined if self._origin == "bar" else ()

    def _repeated(self, context: Context) -> list[int]:
        """Return the levels to pin in `a:b + a:c`, where both make the levels of a: one in each."""
        if not (own := self._crossed):
            return []
        overlaps = (
            [i for i, column in enumerate(own) if column in other._crossed]
            for other, theirs in context.others()
            if isinstance(other, Categorical) and theirs.place < context.place
        )
        if not (shared := max(overlaps, key=len, default=None)):
            return []
        firsts: dict[tuple[Any, ...], int] = {}
        for place, level in enumerate(self._levels.values):
            firsts.setdefault(tuple(level[i] for i in shared), place)
        return list(firsts.values())

    def _holds(self, other: Term) -> bool:
        is_part = isinstance(other, Categorical) and other._inputs[0] in self._crossed
        return is_part or super()._holds(other)

    @property
    def _numeric(self) -> Sequence[Column]:
        return ()

    def _on(self, columns: Sequence[Column]) -> Self:
        return self._with(columns=columns, levels=replace(self._levels, column=columns[0]))

    def _request(self) -> SurveyRequest | None:
        return None if self._levels.is_known else SurveyRequest(self._inputs, levels=True)

    def _settle(self, found: Survey) -> Self:
        return self._with(levels=self._levels.widened(found.levels.keys()))

    @property
    def _categories(self) -> tuple[Levels, ...]:
        return (self._levels,)

    def _with_categories(self, categories: Iterator[Levels]) -> Self:
        return self._with(levels=next(categories))

    def _are_flat(self, alphas: Sequence[float | None]) -> tuple[bool, ...]:
        return (alphas[0] == 0,)

    def _used_levels(self, used: Array) -> tuple[Array, ...]:
        return (used,)

    def _places_in(self, wider: Self) -> Array:
        return self._levels.places_in(wider._levels)

    def _agrees(self, other: Term) -> bool:
        is_alike = type(other) is type(self) and self._alpha == other._alpha
        if not is_alike or (self._inputs[0], self._floored) != (other._inputs[0], other._floored):
            return False
        return bool(self._levels.reference == other._categories[0].reference)

    def _arguments(self) -> dict[str, Any]:
        return {
            "column": self._inputs[0],
            "levels": self._levels.book if self._size > LONGEST_SHOWN else self.levels,
            "reference": self._levels.reference,
            "alpha": self._alpha,
            "floor": self._floor,
        }

    def _to_json(self, codec: Encoder) -> dict[str, Json]:
        levels = self._levels
        options = {"levels": codec.levels(levels), "origin": self._origin, "alpha": self._alpha}
        if levels.reference is not None:
            options["reference"] = codec.levels(Levels(levels.column, book_of([levels.reference])))
        if self._pinned:
            options["pinned"] = True
        if not self._floor:
            options["floor"] = False
        if levels.declared:
            options["declared"] = codec.levels(Levels(levels.column, levels.declared))
        return options

    @classmethod
    def _from_json(
        cls, options: dict[str, Json], columns: Sequence[Column], codec: Decoder
    ) -> Self:
        (column,) = columns
        reference, declared = (
            codec.levels(options[name], column).book if name in options else None
            for name in ("reference", "declared")
        )
        levels = codec.levels(options["levels"], column)
        levels = replace(
            levels, reference=reference.level(0) if reference else None, declared=declared
        )
        origin = one_of("origin", options.get("origin", "basis"), ("basis", "formula", "bar"))
        pinned = flag("pinned", options.get("pinned", False))
        term = cls(column, alpha=options["alpha"], floor=options.get("floor", True))
        return term._with(levels=levels, origin=origin, pinned=pinned)


def formula_category(
    column: Column,
    *,
    alpha: float | None = 0,
    reference: Any = None,
    floor: bool = True,
    declared: Iterable[Any] | None = None,
    absorbed: bool = False,
) -> Categorical:
    """Return a formula's category, whose levels keep a `declared` order. A bar's are absorbed."""
    term = Categorical(column, reference=reference, alpha=alpha, floor=floor)
    levels = replace(term._levels, declared=None if declared is None else book_of(list(declared)))
    return term._with(levels=levels, origin="bar" if absorbed else "formula")


def with_reference_pinned(term: Categorical) -> Categorical:
    """Return a category as a formula takes it: a reference that is written out is always 0."""
    return term if term._levels.reference is None else term._with(pinned=True)


def _checked_levels(levels: Any) -> tuple[Any, ...]:
    if isinstance(levels, str) or not isinstance(levels, Iterable):
        raise TypeError(f"levels must be a sequence, not {type(levels).__name__}.")
    given = list(levels)
    values = tuple(map(as_level, given))
    if not given or len(set(values)) < len(given) or any(map(is_missing, given)):
        raise ValueError("levels must be distinct values, none of them missing.")
    return values
