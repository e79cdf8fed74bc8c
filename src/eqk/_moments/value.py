"""The public, immutable face of some rows' sums."""

import numbers
from dataclasses import replace

from eqk._errors import positive
from eqk._moments.level_checks import check_joined_levels
from eqk._moments.merging import added
from eqk._moments.sums import Sums
from eqk.basis import Basis
from eqk.basis._basis import basis_of


class Moments:
    """All that a fit needs to know about some rows, from `accumulate`.

    Its size does not grow with the rows. `a + b` gives the moments of both sets of
    rows, in any order and without losing digits, and `eqk.fit(moments)` fits them. It pickles.
    The `moments` of a posterior of wide rows are those rows, until they outnumber the features.

    `c * moments`, for c > 0, raises the rows' likelihood to the power c, so that `2 * m` fits like
    `m + m`. Below 1 it discounts them, and leaves the estimate of the noise right.

    Attributes
    ----------
    n_rows : int
        The rows that count: those with a positive weight and no missing value.
    effective_rows : float
        Their count after any discounts: the N of the evidence.
    basis : Basis
        The settled basis, with every level that these rows have.
    """

    __array_ufunc__ = None  # so that NumPy leaves `c * moments` to us

    def __init__(self, sums: Sums) -> None:
        self._sums = sums

    @property
    def n_rows(self) -> int:
        return self._sums.gram.count

    @property
    def effective_rows(self) -> float:
        return self._sums.gram.effective

    @property
    def basis(self) -> Basis:
        return basis_of(self._sums.design)

    def target(self, j: int | str) -> "Moments":
        """Return the moments of one of several targets, by position or by name."""
        return Moments(self._sums.target(self._sums.targets.find(j)))

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        self._sums.targets.check_same_names(other._sums.targets, "the added moments")
        total = added(self._sums, other._sums, "the added moments")
        check_joined_levels(total.design, self._sums.design, other._sums.design)
        return Moments(total)

    def __radd__(self, other: int) -> "Moments":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, c: float) -> "Moments":
        if isinstance(c, bool) or not isinstance(c, numbers.Real):
            return NotImplemented
        scaled = replace(self._sums, gram=self._sums.gram.scaled(positive("The factor", c)))
        return Moments(scaled)

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"<Moments of {self.n_rows:,} rows: {self.basis!r}>"


def sums_of(moments: Moments) -> Sums:
    """Return what lies behind the public class."""
    return moments._sums  # noqa: SLF001
