"""A term in its place in a design: what the rest of eqk may ask of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from eqk._data import Column
from eqk.basis._levels import Levels
from eqk.basis._prior import Context, Prior

if TYPE_CHECKING:
    from eqk.basis._term import Term


class Part(NamedTuple):
    """One term of a design."""

    term: "Term"
    place: int  # among the terms
    span: slice  # its columns of z
    penalties: slice  # its entries of α
    is_sparse: bool  # whether most of its features are zero in any row

    @property
    def title(self) -> str:
        return self.term._title

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start

    @property
    def columns(self) -> Sequence[Column]:
        return self.term._inputs

    @property
    def categories(self) -> tuple[Levels, ...]:
        """The levels of each column that it reads as labels."""
        return self.term._categories

    @property
    def extent(self) -> tuple[float, float] | None:
        """The range of its column that it covers, if it has one."""
        return self.term._extent

    @property
    def sums_to_one(self) -> bool:
        """Whether its features do, in every row."""
        return self.term._sums_to_one

    @property
    def is_smooth(self) -> bool:
        """Whether its features are bounded bumps or waves, whose coefficients say little alone."""
        return self.term._is_smooth

    def names(self) -> list[str]:
        """Return the features' names."""
        return self.term._names()

    def agrees(self, other: "Part") -> bool:
        """Return whether another has the same term, but for its levels."""
        return self.term._agrees(other.term)

    def prior(self, model: Context) -> Prior:
        """Return its prior, given the α and the spread of the whole model."""
        return self.term._prior(self._own(model))

    def doubt(self, model: Context) -> None:
        """Warn if the term seems not to suit the rows that it was fitted to."""
        self.term._doubt(self._own(model))

    def _own(self, model: Context) -> Context:
        return Context(model.alphas[self.penalties], model.intercept, model.spread.of(self.span))
