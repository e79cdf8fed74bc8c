"""The public, immutable face of some rows' sums."""

from eqk._moments.doubts import doubt_levels
from eqk._moments.sums import Sums
from eqk.basis import Basis
from eqk.basis._basis import basis_of


class Moments:
    """All that a fit needs to know about some rows, from `accumulate`.

    Its size depends on the number of features alone. `a + b` gives the moments of both sets of
    rows, in any order and without losing digits, and `eqk.fit(moments)` fits them. It pickles.

    Attributes
    ----------
    n_rows : int
        The rows that count: those with a positive weight and no missing value.
    basis : Basis
        The settled basis, with every level that these rows have.
    """

    def __init__(self, sums: Sums) -> None:
        self._sums = sums

    @property
    def n_rows(self) -> int:
        return self._sums.gram.count

    @property
    def basis(self) -> Basis:
        return basis_of(self._sums.design)

    def target(self, j: int | str) -> "Moments":
        """Return the moments of one of several targets, by position or by name."""
        return Moments(self._sums.target(self._sums.targets.find(j)))

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        total = self._sums.copy().absorb_foreign(other._sums.copy(), "the added moments")
        doubt_levels(total.design, self._sums.design)
        return Moments(total)

    def __radd__(self, other: int) -> "Moments":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __repr__(self) -> str:
        return f"<Moments of {self.n_rows:,} rows: {self.basis!r}>"


def sums_of(moments: Moments) -> Sums:
    """Return what lies behind the public class."""
    return moments._sums
