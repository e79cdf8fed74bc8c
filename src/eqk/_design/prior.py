"""A term's prior, and what the term may consult to give it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from eqk._numerics.block import Array


class Prior(NamedTuple):
    """Coordinates u in which a term's constraint is gone and its penalties are diagonal.

    The coefficients of the `kept` features are rotation·u, and the others are 0. The precision of
    u is the diagonal Σ αᵢ·penalties[i], so a coordinate that no penalty reaches is flat.
    """

    penalties: Array  # (penalties, coordinates)
    rotation: Any = None  # None for the identity; sparse with a category; its flat volume is 1
    kept: Array | None = None  # None for all
    uncentred: Any = None  # `back`, if flat directions were mixed in or the axes are oblique

    @property
    def back(self) -> Any:
        """Columns whose products with the coefficients are u, wherever that is penalised."""
        return self.rotation if self.uncentred is None else self.uncentred


class Spread(NamedTuple):
    """Weighted statistics of some features, over the training rows."""

    sums: Array  # only for terms that are sparse: the others are shifted first
    variances: Array  # 0 where lost in rounding
    mean_squares: Array

    def of(self, span: slice) -> "Spread":
        """Return those of some of the features."""
        return Spread(self.sums[span], self.variances[span], self.mean_squares[span])


class Context(NamedTuple):
    """A model's α and spread; or a term's own, with the model around it."""

    alphas: Sequence[float | None]  # by penalty; None is to be learnt
    intercept: bool
    spread: Spread
    parts: Sequence[Any] = ()  # the model's, each a `Part`
    model: "Context | None" = None  # None for the model's own
    place: int = 0  # the term's, in the model
    n_rows: int = 0  # that count

    def of(self, part: Any) -> "Context":
        """Turn the model's context into that of one of its terms."""
        alphas, spread = self.alphas[part.penalties], self.spread.of(part.span)
        return Context(alphas, self.intercept, spread, self.parts, self, part.place, self.n_rows)

    def others(self) -> list[tuple[Any, "Context"]]:
        """Return the factors of each of a term's fellow terms, and its context."""
        if (model := self.model) is None:
            return []
        return [(part.factors, model.of(part)) for part in self.parts if part.place != self.place]
