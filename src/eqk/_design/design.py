"""A basis tied to columns: from chunks to the blocks that kernels take."""

import itertools
import numbers
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eqk._design.features import Category, Features, column_name
from eqk._design.inputs import Inputs
from eqk._design.levels import Levels
from eqk._design.part import Part
from eqk._design.products import (
    Factors,
    alphas_of,
    margin,
    nonzeros_of,
    only_copies,
    op_of,
    size_of,
)
from eqk._design.response import Response
from eqk._engine import Work
from eqk._numerics.block import Array, Block, Kind, Op
from eqk._numerics.layout import Layout
from eqk._rows import Chunk, Column
from eqk._rows.derived import respelled
from eqk._rows.kinds import Kinds
from eqk._support.cached import cached_property
from eqk._support.errors import listing

_UNRECORDED = Kinds()


class Design(Inputs):
    """Terms, and where their features lie in z."""

    def __init__(
        self,
        terms: tuple[Factors, ...],
        columns: Sequence[Column],
        sparse: bool,
        kinds: Kinds = _UNRECORDED,
    ) -> None:
        super().__init__([factor for term in terms for factor in term], columns, kinds)
        self.terms = terms
        self.sparse = sparse  # whether the rows that it was made for were a sparse matrix
        self.layout = Layout(map(size_of, terms))  # with the one target of a block
        self.width = self.layout.width

    def with_terms(self, terms: Iterable[Factors]) -> "Design":
        """Return a design on the same columns."""
        return Design(tuple(terms), self.columns, self.sparse, self.kinds)

    def with_factors(self, factors: Iterable[Features]) -> "Design":
        """Return the design with these in place of its factors."""
        remaining = iter(factors)
        return self.with_terms(tuple(itertools.islice(remaining, len(t))) for t in self.terms)

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        """Each term, in its place."""
        parts, first = [], 0
        for place, (term, span) in enumerate(zip(self.terms, self.layout.spans, strict=True)):
            penalties = slice(first, first + len(alphas_of(term)))
            is_sparse = nonzeros_of(term, self.sparse) is not None
            categories = tuple([own.levels for own in term if isinstance(own, Category)])
            parts.append(Part(term, place, span, penalties, is_sparse, categories))
            first = penalties.stop
        return tuple(parts)

    @property
    def alphas(self) -> list[float | None]:
        """The α that the terms were given, for each penalty."""
        return [alpha for term in self.terms for alpha in alphas_of(term)]

    @cached_property
    def floored(self) -> dict[int, list[int]]:
        """The penalties of random effects that have a floor, if they are learnt."""
        parts = [part for part in self.parts if part.categories]
        return {entry: later for part in parts for entry, later in part.floored.items()}

    def names(self) -> list[str]:
        """Return the features' names."""
        return [name for part in self.parts for name in part.names()]

    def name_of(self, column: int) -> str:
        """Return the name of the feature in a column of z."""
        part = next(part for part in self.parts if column < part.span.stop)
        return part.name_of(column - part.span.start)

    def inputs_named(self, name: str) -> list[int]:
        """Return the columns of z whose features have this name."""
        name = respelled(name, self.derived, self.columns)
        return [p.span.start + j for p in self.parts for j in p.features_named(name)]

    def find(self, term: Any) -> Part:
        """Return a term by its place, by a column that it reads, or a product as "x:g"."""
        parts = self.parts
        if isinstance(term, str):
            term = respelled(term, self.derived, self.columns)
            found = [part for part in parts if term in map(column_name, part.columns)]
            plain = [part for part in found if len(part.factors) == 1]
            found = plain or found or [p for p in parts if term in (p.label, p.title)]
            found = found or [part for part in parts if term in self.columns_for(part)]
            if len(found) != 1:
                raise ValueError(
                    f"{len(found) or 'No'} terms read a column {term!r}. Give the position of one, "
                    "counted from 0, among "
                    f"{listing([part.title for part in parts])}."
                )
            return found[0]
        if not isinstance(term, numbers.Integral):
            raise TypeError(f"term must be an index or a column name, not {type(term).__name__}.")
        if not -len(parts) <= int(term) < len(parts):
            raise ValueError(f"term is {term}, but the basis has {len(parts)} terms.")
        return parts[int(term)]

    # Blocks.

    @cached_property
    def nonzeros(self) -> int:
        """About how many entries of z are not zero."""
        return 2 + sum(nonzeros_of(term, self.sparse) or size_of(term) for term in self.terms)

    def work(self, flops: float = 0, *, dense_passes: int = 0, **rest: Any) -> Work:
        """Return the cost of making a row's features and then spending `flops` on them."""
        per_row = 100 + 30 * self.nonzeros + 10 * dense_passes * self.width + flops
        held = sum(own.traits.temporaries for own in self.factors) + rest.pop("temporaries", 0)
        columns = min(len(self.columns), self.nonzeros) if self.sparse else len(self.columns)
        return Work(per_row + 100 * len(self.labelled), columns=columns, temporaries=held, **rest)

    @cached_property
    def _runs(self) -> list[tuple[Factors, int]]:
        """Each term and its offset in z. Neighbours that only copy columns are read as one."""
        runs: list[tuple[Factors, int]] = []
        for copies, group in itertools.groupby(self.parts, lambda part: only_copies(part.factors)):
            parts = list(group)
            if copies and len(parts) > 1 and not self.sparse:
                columns = tuple(column for part in parts for column in part.columns)
                runs.append(((parts[0].factors[0].on(columns),), parts[0].span.start))
            else:
                runs += [(part.factors, part.span.start) for part in parts]
        return runs

    def block(self, chunk: Chunk, shift: Array, *, drop: bool = False) -> Block:
        """Describe a chunk's rows to the kernels."""
        chunk.known = self.kinds
        if self._timed or (self.categories and not chunk.has_known_levels):
            self._check_values(chunk, drop)
        ops = []
        for term, offset in self._runs:
            if only_copies(term) and (csr := chunk.csr(term[0].columns)) is not None:
                ops.append(Op(Kind.CSR, offset, term[0].size, csr))  # so that rows stay sparse
            else:
                ops.append(op_of(term, chunk, offset))
        y, weights = Response.read(chunk)
        return Block(chunk.n, tuple(ops), shift, y, weights, drop=drop, stop=chunk.stop)

    # Levels.

    def are_flat(self, alphas: Any) -> list[bool]:
        """Return, for each category, whether its levels have no prior under these α."""
        return [flat for p in self.parts for flat in p.are_flat(alphas)]

    def used_levels(self, used: Array) -> list[Array]:
        """Turn a mask of z's columns into a mask of levels for each category."""
        return [margin(p.factors, used[p.span], i) > 0 for p in self.parts for i in p.level_axes]

    def with_categories(self, categories: Iterable[Levels]) -> "Design":
        """Return the design with other levels."""
        given = list(categories)
        if all(new is old for new, old in zip(given, self.categories, strict=True)):
            return self
        remaining = iter(given)
        return self.with_factors(
            replace(own, levels=next(remaining)) if isinstance(own, Category) else own
            for own in self.factors
        )

    def guessing(self, columns: Container[Column]) -> "Design":
        """Return the design, told which columns are categories only because they hold text."""
        return self.with_categories(
            replace(own, is_guessed=True) if own.column in columns else own
            for own in self.categories
        )

    def places_in(self, wider: "Design") -> Array:
        """Return where each input of z lies in a design that has all of this one's levels."""
        places = [np.zeros(1, dtype=np.intp)]
        for own, part in zip(self.parts, wider.parts, strict=True):
            places.append(part.span.start + own.places_in(part))
        return np.concatenate(places)
