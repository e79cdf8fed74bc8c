"""The public, immutable face of some rows' sums."""

import numbers

from eqk._design.new_levels import check_joined_levels
from eqk._design.unions import are_alike
from eqk._forms.merging import added
from eqk._forms.sums import Sums
from eqk._support.errors import positive
from eqk.basis import Basis
from eqk.basis._basis import basis_of

_LEAST_WAITED_ON = 1000  # features; fewer are quick to copy
_WAITS_FOR = 2  # times its own features, that a part must be short of for it to wait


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

    def __init__(self, *parts: Sums) -> None:
        # To add a few levels to very many copies them all, so small parts wait for one another.
        self._parts = parts

    @property
    def _sums(self) -> Sums:
        parts = self._parts
        while len(parts) > 1:
            parts = (*parts[:-2], together(*parts[-2:]))
        self._parts = parts
        return parts[0]

    @property
    def n_rows(self) -> int:
        return sum(part.gram.count for part in self._parts)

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
        parts, new = list(self._parts), other._sums
        is_large = parts[0].design.width > _LEAST_WAITED_ON
        if not (is_large and all(_can_wait(part, new) for part in parts)):
            parts = [self._sums]
        elif parts[-1].design.width > _WAITS_FOR * new.design.width:
            return Moments(*parts, new)
        for one, another in ((parts[-1], new), (new, parts[-1])):
            if (
                (column := one.response.weights_column)
                and another.gram.count
                and not another.response.has_weights
            ):
                raise ValueError(
                    f"Some of these moments have weights={column!r}, and others have "
                    "none. Give those weights too; or an array of ones, if that is what you mean."
                )
        new = together(parts.pop(), new)
        while parts and parts[-1].design.width <= _WAITS_FOR * new.design.width:
            new = together(parts.pop(), new)
        return Moments(*parts, new)

    def __radd__(self, other: int) -> "Moments":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __mul__(self, c: float) -> "Moments":
        if isinstance(c, bool) or not isinstance(c, numbers.Real):
            return NotImplemented
        return Moments(self._sums.scaled(positive("The factor", c)))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return f"<Moments of {self.n_rows:,} rows: {self.basis!r}>"


def _can_wait(old: Sums, new: Sums) -> bool:
    """Return whether two are so alike that adding them later can neither fail nor rename."""
    return new.gram.count > 0 and old.response == new.response and are_alike(old.design, new.design)


def together(old: Sums, new: Sums) -> Sums:
    """Return the sum of two that must have the same targets, and levels that go together."""
    old.targets.check_same_names(new.targets, "the added moments")
    if old.gram.count and new.gram.count and old.response.has_offset != new.response.has_offset:
        raise ValueError(
            "Some of these rows have an offset, and others have none. Give those an offset too; or "
            "offset=0, if that is what you mean."
        )
    total = added(old, new, "the added moments")
    check_joined_levels(total.design, old.design, new.design)
    return total


def sums_of(moments: Moments) -> Sums:
    """Return what lies behind the public class."""
    return moments._sums  # noqa: SLF001
