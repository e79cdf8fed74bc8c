"""Terms, their products and their sums, and the ways from those to a design and back."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from eqk._design.binding import bound, is_settled, settled
from eqk._design.design import Design
from eqk._design.features import Features
from eqk._design.products import Factors, alphas_of, repr_of
from eqk._design.slopes import Slopes, slopes_of
from eqk._engine import Output, map_rows
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk._sources import Rows, open_rows
from eqk._support.errors import positive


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
        if not isinstance(other, Basis):
            return NotImplemented
        terms = [Interaction(a._factors + b._factors) for a in self.terms for b in other.terms]
        return terms[0] if len(terms) == 1 else Basis(terms)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Basis):
            return NotImplemented
        return factors_of(self) == factors_of(other)

    def __hash__(self) -> int:
        return hash(tuple(type(term) for term in self.terms))

    def __repr__(self) -> str:
        return " + ".join(map(repr_of, factors_of(self)))

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature of a settled basis."""
        design = self._design or unbound(self)
        _require_settled(design)
        return design.names()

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
        design, rows = bind(self, open_rows(X, weights=weights))
        return basis_of(settled(design, rows, drop=True, levels=True)[0])

    def __call__(self, X: Any) -> Array:
        """Return the dense features of some rows, shape (rows, M), without an intercept."""
        design, rows = bind(self, open_rows(X))
        _require_settled(design)
        shift = np.zeros(design.layout.order)

        def task(chunk: Chunk, out: Array) -> None:
            design.check(kernels().features(design.block(chunk, shift), out), chunk, drop=False)

        work = design.work(dense_passes=1)
        return map_rows(rows, task, [Output(design.width)], work)[0]


class Term(Basis):
    """One kind of feature, with its prior. Terms are immutable.

    Attributes
    ----------
    alpha : float or None
        Its prior precision: 0 for a flat prior, or None to leave it to `fit`.
    """

    _factors: Factors  # all of its state

    def __init__(self, features: Features, alpha: float | None) -> None:
        alpha = None if alpha is None else positive("alpha", alpha, or_zero=True)
        self._factors = (replace(features, kind=type(self), alpha=alpha),)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or not name.startswith("_"):
            raise AttributeError(f"A term cannot be changed. Make a new {type(self).__name__}.")
        super().__setattr__(name, value)

    @property
    def terms(self) -> tuple["Term", ...]:
        return (self,)

    @property
    def alpha(self) -> float | None:
        return self._factors[-1].alpha


class Interaction(Term):
    """All products of one feature from each factor, the last factor's varying fastest."""

    def __init__(self, factors: Factors) -> None:
        for factor in factors:
            if isinstance(factor, Slopes):
                raise ValueError("A category with slopes cannot be a factor. Add to its slopes.")
            if factor.arguments().get("standardize") and factor.alpha != 0:
                raise ValueError(
                    f"{factor!r} cannot be a factor, since a product's moments do not hold its "
                    "columns' variances. Scale the columns yourself."
                )
        self._factors = factors

    @property
    def alpha(self) -> Any:
        """The α of its penalty, or a tuple of them if it has several."""
        alphas = alphas_of(self._factors)
        return alphas[0] if len(alphas) == 1 else alphas


def _require_settled(design: Design) -> None:
    for term in design.terms:
        if not is_settled(term):
            raise ValueError(
                f"{repr_of(term)} has not seen data yet. Use basis.settle(X), or post.basis."
            )


def factors_of(basis: Basis) -> tuple[Factors, ...]:
    """Return each term as a design holds it."""
    return tuple([term._factors for term in basis.terms])


def features_of(term: Term) -> Any:
    """Return the `Features` of a term that is no product."""
    (features,) = term._factors
    return features


def term_of(factors: Factors) -> Term:
    """Return a design's term as users see it."""
    is_plain = len(factors) == 1 or slopes_of(factors)
    term: Term = object.__new__(factors[-1].kind if is_plain else Interaction)
    term._factors = factors
    return term


def basis_of(design: Design) -> Basis:
    """Return a design as users see it."""
    terms = list(map(term_of, design.terms))
    basis = terms[0] if len(terms) == 1 else Basis(terms)
    basis._design = design
    return basis


def unbound(basis: Basis) -> Design:
    """Return a design of the terms as they stand, tied to no rows."""
    return Design(factors_of(basis), (), sparse=False)


def bind(basis: Basis, rows: Rows) -> tuple[Design, Rows]:
    """Tie a basis to columns of these rows. One that is settled keeps its own."""
    if basis._design is None:
        return bound(factors_of(basis), rows)
    return basis._design, basis._design.match(rows)
