"""Sums of terms, and how they are tied to the columns of some rows."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from eqk._design.design import Design
from eqk._design.survey import survey
from eqk._engine import Output, map_rows
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk._rows.derived import underlying
from eqk._sources import Rows, open_rows

if TYPE_CHECKING:
    from eqk.basis._term import Term


class Basis:
    """A sum of terms, made with `+`. A single term is a basis too.

    `a * b` has all products of one of a's features with one of b's, and distributes over `+`.

    Attributes
    ----------
    terms : tuple of Term
        The terms, in the order of their features.
    """

    _design: Design | None = None  # once settled

    def __init__(self, terms: Iterable["Term"]) -> None:
        self._terms = tuple(terms)

    @property
    def terms(self) -> tuple["Term", ...]:
        return self._terms

    def __add__(self, other: "Basis") -> "Basis":
        if not isinstance(other, Basis):
            return NotImplemented
        return Basis(self.terms + other.terms)

    def __radd__(self, other: Any) -> "Basis":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, other: "Basis") -> "Basis":
        from eqk.basis._interaction import Interaction  # which is itself a basis

        if not isinstance(other, Basis):
            return NotImplemented
        terms = [Interaction(a._factors + b._factors) for a in self.terms for b in other.terms]
        return terms[0] if len(terms) == 1 else Basis(terms)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Basis):
            return NotImplemented
        mine, theirs = self.terms, other.terms
        return len(mine) == len(theirs) and all(
            a._equals(b) for a, b in zip(mine, theirs, strict=True)
        )

    def __hash__(self) -> int:
        return hash(tuple(type(term) for term in self.terms))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature of a settled basis."""
        self._require_settled()
        return [name for term in self.terms for name in term._names()]

    def _require_settled(self) -> None:
        for term in self.terms:
            if not term._is_settled:
                raise ValueError(
                    f"{term!r} has not seen data yet. Use basis.settle(X), or post.basis."
                )

    def settle(self, X: Any, *, weights: Any = None) -> "Basis":
        """Fix what the terms learn from the rows that count: ranges, centres and levels.

        `fit` does this when it has to. Shards that are to be merged must share one settled basis.

        Parameters
        ----------
        X : rows
            The training rows, or a sample that spans them. A term that names no columns takes
            them all, so for such a term leave the target's column out.
        weights : array or column name, optional
            Rows of weight 0 do not count, nor do rows with a missing value.

        Returns
        -------
        Basis
        """
        design, _ = settle(self, open_rows(X, weights=weights), drop=True, levels=True)
        return basis_of(design)

    def __call__(self, X: Any) -> Array:
        """Return the dense features of some rows, shape (rows, M), without an intercept."""
        design, rows = bind(self, open_rows(X))
        Basis(design.terms)._require_settled()
        shift = np.zeros(design.layout.order)

        def task(chunk: Chunk, out: Array) -> None:
            design.check(kernels().features(design.block(chunk, shift), out), chunk, drop=False)

        work = design.work(dense_passes=1)
        return map_rows(rows, task, [Output(design.width)], work)[0]


def basis_of(design: Design) -> Basis:
    """Return a design as users see it."""
    basis = design.terms[0]._with() if len(design.terms) == 1 else Basis(design.terms)
    basis._design = design
    return basis


def factors_of(terms: Iterable["Term"]) -> list["Term"]:
    """Return the terms, with a product's factors in its place."""
    return [factor for term in terms for factor in term._factors]


def with_factors(terms: Iterable["Term"], factors: Iterable["Term"]) -> tuple["Term", ...]:
    """Return the terms, made of these factors instead."""
    remaining = iter(factors)
    return tuple(term._with_factors(remaining) for term in terms)


def reads_labels(basis: Basis) -> bool:
    """Return whether any term takes a column as categories."""
    return any(term._categories for term in basis.terms)


def bind(basis: Basis, rows: Rows) -> tuple[Design, Rows]:
    """Tie each term to columns of these rows."""
    if basis._design is not None:
        return basis._design, basis._design.match(rows)
    schema = rows.schema
    given = factors_of(basis.terms)
    claimed = {c for term in given if term._categories for c in term._find(rows)}
    claimed = set(underlying(claimed, rows.source.schema.names))
    free = tuple(c for c in schema.columns if c not in claimed) if claimed else schema.columns
    bound = [
        term._on(term._choose(free, rows) if term._columns is None else term._find(rows))
        for term in given
    ]
    terms = with_factors(basis.terms, bound)
    columns = schema.columns
    if schema.named:
        used = {column for term in terms for column in term._inputs}
        used = set(underlying(used, rows.source.schema.names))
        columns = tuple(column for column in rows.source.schema.columns if column in used)
    design = Design(terms, columns, schema.sparse, schema.kinds.of(columns))
    return design, rows.matched(columns)


def settle(basis: Basis, rows: Rows, *, drop: bool, levels: bool) -> tuple[Design, Rows]:
    """Bind a basis, and let it learn from the rows. A fit finds the `levels` in its own pass."""
    design, rows = bind(basis, rows)
    factors = factors_of(design.terms)
    requests = [term._request() for term in factors]
    requests = [r if r and (levels or not r.levels) else None for r in requests]
    if not any(requests):
        return design, rows
    if not levels and not rows.source.replayable:
        raise ValueError(
            f"{rows.name} is an iterator, which gives one pass, but the basis needs one of its "
            "own to find its range. Pass a function that returns a fresh iterator, or a basis "
            "from basis.settle(sample)."
        )
    rows = rows if levels else rows.watched()
    findings = survey(rows, design, requests, drop)
    settled = [
        term if found is None else term._settle(found)
        for term, found in zip(factors, findings, strict=True)
    ]
    return design.with_terms(with_factors(design.terms, settled)), rows
