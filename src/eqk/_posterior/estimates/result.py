"""The result of `infer`."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from eqk._numerics.block import Array
from eqk._posterior.estimates.along import Along
from eqk._posterior.estimates.joint import Hypothesis
from eqk._posterior.estimates.publishing import Publishable
from eqk._posterior.goodness import Goodness
from eqk._posterior.predictive import frozen, student_quantile
from eqk._rows.targets import Targets
from eqk._support.cached import cached_property
from eqk._support.errors import RankWarning, listing, warn
from eqk._support.exporting import make_frame
from eqk._support.printing import MOST_ROWS, Printed, Section, Table, figures, more

_COLUMNS = ("estimate", "std", "t", "p", "low", "high")
_LEAST_P = 1e-16  # printed as a bound, since no error is known well enough for such a tail
_SHARED = 1e-6  # degrees of freedom that differ by less, relatively, are one number


class Report(NamedTuple):
    """What was estimated, and how."""

    names: list[str]
    along: Along | None  # if the estimates are a category's levels
    targets: Targets
    errors: str
    level: float
    n_clusters: tuple[int, ...]
    goodness: Goodness


class Estimate(NamedTuple):
    """One row of `Estimates`."""

    name: str
    estimate: Any
    std: Any
    t: Any
    p: Any
    low: Any
    high: Any
    df: float


class Wald(NamedTuple):
    """An F test that several estimates are all 0."""

    statistic: Any
    p: Any
    df1: float
    df2: float


class Estimates(Printed, Publishable):
    """Estimates with their errors and tests, from `infer`. It prints as a table.

    With several targets, each array has a last axis for them. What the data cannot determine is
    NaN. `est["x"]` is one row, with `.estimate`, `.std`, `.t`, `.p`, `.low`, `.high` and `.df`.
    The library maketables takes it as a model.

    Attributes
    ----------
    names : list of str
    estimate, std : ndarray
    df : float or ndarray
        The degrees of freedom of the t distribution; infinite for the normal one. Beside random
        effects each estimate has its own, and this is one number only if all agree.
    t, p : ndarray
        estimate / std, and the two-sided chance of one as large if the truth is 0. The first
        is printed as z if `df` is infinite.
    low, high : ndarray
        The intervals.
    covariance : ndarray, shape (estimates, estimates)
    target : str
        The target's name; a list of names for several.
    n_rows : int
        The rows that count in the fit.
    r2, adjusted_r2, within_r2 : float
        1 − RSS/TSS; that with RSS over N − K and TSS over N − 1; and that with the TSS that the
        categories after a formula's bar leave, or NaN without any. All are NaN under a family.
    """

    def __init__(
        self, estimate: Array, covariance: Array, hypothesis: Hypothesis, report: Report
    ) -> None:
        self._estimate, self._covariance = estimate, covariance
        self._hypothesis, self._report = hypothesis, report

    def _shaped(self, values: Array) -> Any:
        return frozen(self._report.targets.shaped(values))

    def __contains__(self, name: object) -> bool:
        return name in self._report.names

    def __getitem__(self, name: str) -> Estimate:
        names, targets = self._report.names, self._report.targets
        if not isinstance(name, str):
            raise TypeError(f"An estimate goes by name, one of {listing(names)}, not by {name!r}.")
        if (found := names.count(name)) != 1:
            raise KeyError(f"{name!r} names {found or 'none'} of the estimates {listing(names)}.")
        j, columns = names.index(name), self._columns
        values = (self._shaped(columns[key].reshape(-1, targets.count)[j]) for key in _COLUMNS)
        return Estimate._make([name, *values, float(self.df[j] if np.ndim(self.df) else self.df)])

    @property
    def target(self) -> str | list[str]:
        labels = self._report.goodness.labels
        return list(labels) if self._report.targets.has_axis else labels[0]

    @property
    def n_rows(self) -> int:
        return self._report.goodness.n_rows

    @property
    def r2(self) -> Any:
        return self._shaped(self._report.goodness.shares[0])

    @property
    def adjusted_r2(self) -> Any:
        return self._shaped(self._report.goodness.shares[1])

    @property
    def within_r2(self) -> Any:
        return self._shaped(self._report.goodness.shares[2])

    @property
    def names(self) -> list[str]:
        return list(self._report.names)

    @property
    def estimate(self) -> Array:
        return self._shaped(self._estimate)

    @property
    def covariance(self) -> Array:
        return self._shaped(self._covariance)

    @property
    def std(self) -> Array:
        return self._shaped(np.sqrt(self._covariance.diagonal().T))

    @cached_property
    def df(self) -> Any:
        each = np.atleast_1d(self._hypothesis.freedom.each())
        if np.allclose(each, each[:1], _SHARED, 0):
            return float(each.min(initial=math.inf))
        return frozen(each)

    @property
    def _df(self) -> Any:
        """In a shape that goes with the estimates."""
        return self.df[:, None] if np.ndim(self.df) and self._report.targets.has_axis else self.df

    @property
    def t(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.estimate / self.std

    @property
    def p(self) -> Array:
        return 2 * special.stdtr(self._df, -np.abs(self.t))

    @property
    def _reach(self) -> Array:
        tail = (1 - self._report.level) / 2
        return -student_quantile(self._df, tail) * self.std

    @property
    def low(self) -> Array:
        return self.estimate - self._reach

    @property
    def high(self) -> Array:
        return self.estimate + self._reach

    @property
    def _columns(self) -> dict[str, Array]:
        """Each figure, for one estimate after another; `df` among them if they differ in it."""
        columns = {name: np.ravel(getattr(self, name)) for name in _COLUMNS}
        if np.ndim(self.df):
            columns["df"] = np.repeat(self.df, self._report.targets.count)
        return columns

    def _sections(self) -> list[Section]:
        report, targets, columns = self._report, self._report.targets, self._columns
        labels = itertools.product(report.names, *([targets.labels] if targets.has_axis else []))
        values = zip(*(column[:MOST_ROWS] for column in columns.values()), strict=True)
        rows = [[*label, *cells(*own)] for label, own in zip(labels, values, strict=False)]
        header = ["name", "target"] if targets.has_axis else ["name"]
        names = [statistic_name(self.df) if name == "t" else name for name in columns]
        table = Table([*header, *names], rows + more(self._estimate.size - MOST_ROWS), len(header))
        return [_method(report, self.df), [table]]

    def to_frame(self) -> Any:
        """Return a table with a row for each estimate, and for each target if there are several."""
        targets, labels = self._report.targets, {"name": np.array(self.names)}
        if targets.has_axis:
            labels["name"] = np.repeat(labels["name"], targets.count)
            labels["target"] = np.tile(targets.labels, len(self._estimate))
        return make_frame(**labels, **self._columns)

    def wald(self) -> Wald:
        """Test that all the estimates are 0: `.statistic`, an F, with `.p`, `.df1` and `.df2`.

        Estimates that repeat others count once, and of those that the data do not determine, the
        combinations that they do are tested. A smooth term, or points of its curve, is tested at
        the rank of its degrees of freedom, which need not be whole. A random effect gets the F of
        an analysis of variance.
        """
        statistic, p, rank, df = self._hypothesis.tested()
        if np.isnan(statistic).any():
            warn(
                "The joint test is NaN: the data determine none of the estimates, an error is NaN, "
                f"or there are too few clusters to give {rank:,.4g} estimates a covariance of full "
                "rank. Test fewer.",
                RankWarning,
            )
        return Wald(self._shaped(statistic), self._shaped(p), rank, df)


def hypothesis_of(estimates: Estimates) -> Hypothesis:
    """Return what `wald` tests."""
    return estimates._hypothesis  # noqa: SLF001


def report_of(estimates: Estimates) -> Report:
    """Return what was estimated, and how."""
    return estimates._report  # noqa: SLF001


def statistic_name(df: Any) -> str:
    """Return the heading of estimate / std."""
    return "z" if np.isinf(df).all() else "t"


def chance(p: float) -> str:
    """Return a p-value as a cell."""
    return f"<{_LEAST_P}" if p < _LEAST_P else f"{p:.3g}"


def count(df: float) -> str:
    """Return degrees of freedom as a cell."""
    return f"{df:,.2f}".rstrip("0").removesuffix(".")


def cells(
    estimate: float, std: float, t: float, p: float, low: float, high: float, *df: float
) -> list[str]:
    """Return an estimate's figures as cells."""
    return [*figures(estimate, std), f"{t:.4g}", chance(p), *figures(low, high), *map(count, df)]


def _method(report: Report, df: Any) -> list[str]:
    """Say where the errors and the intervals come from."""
    errors = "the model's" if report.errors == "model" else f"robust ({report.errors})"
    if report.n_clusters:
        errors += f", {' and '.join(f'{number:,}' for number in report.n_clusters)} clusters"
    if np.ndim(df):
        law = "t with Satterthwaite's df"
    else:
        law = "the normal distribution" if math.isinf(df) else f"t with df = {count(df)}"
    return [f"errors: {errors}", f"intervals: {100 * report.level:.6g}%, from {law}"]
