"""Indicators of a column's levels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np

from eqk._design.features import LONGEST_SHOWN, Category, Features, Traits
from eqk._design.levels import Levels, book_of
from eqk._design.marginality import is_spanned
from eqk._design.prior import Context, Prior
from eqk._design.requests import Survey, SurveyRequest
from eqk._design.slopes import Slopes
from eqk._labels import Codebook, keys_of_levels
from eqk._labels.keys import CrossedKeys
from eqk._labels.values import as_level, is_missing
from eqk._numerics.block import Kind, Op
from eqk._rows import Chunk, Column
from eqk._rows.expression import CROSS
from eqk._rows.level_types import crossed_columns
from eqk._support.errors import flag
from eqk.basis._arguments import as_column, as_columns
from eqk.basis._basis import Term, features_of, term_of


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
    slopes : column or list of columns, optional
        Give each level a slope in these too, as lme4's `(x | g)` does. The covariance of a level's
        intercept and slopes is learnt, with an α for each of its axes; only the first has a floor.
    """

    def __init__(
        self,
        column: Any,
        *,
        levels: Any = None,
        reference: Any = None,
        alpha: float | None = None,
        floor: bool = True,
        slopes: Any = None,
    ) -> None:
        column = as_column(column)
        try:
            hash(reference)
        except TypeError:
            raise TypeError(f"reference must be one level, not {reference!r}.") from None
        is_listed = levels is not None
        book = book_of(_checked_levels(levels) if is_listed else ())
        reference = as_level(reference)
        own = Levels(column, book, is_known=is_listed, is_listed=is_listed, reference=reference)
        if is_listed:
            own.reference_place  # noqa: B018  (checks it)
        super().__init__(_Indicators((column,), own, flag("floor", floor)), alpha)
        if slopes is not None:
            vars(self).update(vars(with_slopes(self, as_columns(slopes), True)))

    @property
    def levels(self) -> tuple[Any, ...] | None:
        """The levels, once they are known."""
        levels = cast(Category, self._factors[-1]).levels
        return levels.values if levels.is_known else None


def with_slopes(term: Term, columns: Sequence[Column], has_constant: bool) -> Term:
    """Return a category whose levels have these slopes, and perhaps an intercept."""
    if term.alpha == 0:
        raise ValueError(
            "slopes share a prior, so alpha cannot be 0. For flat ones, add Linear(x, alpha=0) * "
            "Categorical(g, alpha=0), or write x:C(g)."
        )
    if len(set(columns)) < len(columns) or features_of(term).columns[0] in columns:
        raise ValueError("slopes must be distinct columns, and not the category's own.")
    return term_of((Slopes(tuple(columns), has_constant, kind=Slopes), features_of(term)))


class _Indicators(Category):
    traits = Traits(sums_to_one=True, nonzeros=1, temporaries=2)
    is_ridge = True

    def names(self) -> list[str]:
        return self._named(self.levels.values)

    def name_of(self, feature: int) -> str:
        return self._named([self.levels.book.level(feature)])[0]

    def _named(self, levels: Iterable[Any]) -> list[str]:
        """The levels of `re(a):re(b)` are named as the features of any other product."""
        if self.origin == "formula" and (parts := self._combined):
            return [CROSS.join(map("{}[{}]".format, parts, level)) for level in levels]
        return [f"{self.label}[{level}]" for level in levels]

    def features_named(self, name: str) -> list[int]:
        if self._combined:
            return super().features_named(name)
        opening = f"{self.label}["
        if not (name.startswith(opening) and name.endswith("]")):
            return []
        return self.levels.written_as(name[len(opening) : -1])

    def op(self, chunk: Chunk, offset: int) -> Op:
        return Op(Kind.INDICATOR, offset, self.size, (self.levels.codes(chunk),))

    def prior(self, context: Context) -> Prior:
        reference = self.levels.reference_place  # checks it, under any α
        if context.alphas[0] != 0:
            return super().prior(context)
        # In a formula, the first flat category stands in for an intercept that is left out.
        is_pinned = self.pinned or context.intercept
        if is_pinned or (self.origin != "basis" and is_spanned([], (self,), context)):
            kept = np.delete(np.arange(self.size), self._repeated(context) or reference)
            return Prior(np.ones((1, len(kept))), kept=kept)
        return super().prior(context)

    @property
    def _combined(self) -> tuple[str, ...]:
        """The columns whose combinations are its levels, if it reads the likes of `firm:year`."""
        if not (columns := crossed_columns(self.columns[0])):
            return ()
        has_tuples = all(isinstance(level, tuple) for level in self.levels.examples[:1])
        return columns if has_tuples else ()  # or else a column has that very name

    @property
    def _crossed(self) -> tuple[str, ...]:
        """Those columns, if it stands after a bar, where it holds each of them as a category."""
        return self._combined if self.origin == "bar" else ()

    def _repeated(self, context: Context) -> list[int]:
        """Return the levels to pin in `a:b + a:c`, where both make the levels of a: one in each."""
        if not (own := self._crossed):
            return []
        overlaps = (
            [i for i, column in enumerate(own) if column in other[0]._crossed]
            for other, theirs in context.others()
            if len(other) == 1
            and isinstance(other[0], _Indicators)
            and theirs.place < context.place
        )
        if not (shared := max(overlaps, key=len, default=None)):
            return []
        if not isinstance(keys := self.levels.book.keys(), CrossedKeys):
            columns = zip(*self.levels.values, strict=True)
            keys = CrossedKeys([keys_of_levels(own) for own in columns])
        codes = Codebook().add(CrossedKeys([keys.parts[i] for i in shared]))
        return np.unique(codes, return_index=True)[1].tolist()

    def holds(self, other: Features) -> bool:
        is_part = isinstance(other, _Indicators) and other.columns[0] in self._crossed
        return is_part or super().holds(other)

    def on(self, columns: Sequence[Column]) -> Self:
        return replace(self, columns=columns, levels=replace(self.levels, column=columns[0]))

    def request(self) -> SurveyRequest | None:
        return None if self.levels.is_known else SurveyRequest(self.columns, levels=True)

    def settle(self, found: Survey) -> Self:
        return replace(self, levels=self.levels.widened(found.levels.keys()))

    def agrees(self, other: Features) -> bool:
        if not isinstance(other, _Indicators) or other.kind is not self.kind:
            return False
        mine, theirs = ((f.columns[0], f.alpha, f.floor, f.levels.reference) for f in (self, other))
        return mine == theirs

    def arguments(self) -> dict[str, Any]:
        levels = self.levels.book if self.size > LONGEST_SHOWN else self.levels.values
        return {
            "column": self.columns[0],
            "levels": levels if self.levels.is_known else None,
            "reference": self.levels.reference,
            "alpha": self.alpha,
            "floor": self.floor,
        }


def _checked_levels(levels: Any) -> tuple[Any, ...]:
    if isinstance(levels, str) or not isinstance(levels, Iterable):
        raise TypeError(f"levels must be a sequence, not {type(levels).__name__}.")
    given = list(levels)
    values = tuple(map(as_level, given))
    if not given or len(set(values)) < len(given) or any(map(is_missing, given)):
        raise ValueError("levels must be distinct values, none of them missing.")
    return values
