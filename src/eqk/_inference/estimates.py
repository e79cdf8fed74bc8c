"""The result of `infer`."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from eqk._block import Array
from eqk._data.targets import Targets
from eqk._errors import RankWarning, warn
from eqk._frames import make_frame
from eqk._inference.along import Along
from eqk._posterior.predictive import frozen
from eqk._tables import MOST_ROWS, Printed, Section, Table, figures, more

_COLUMNS = ("estimate", "std", "t", "p", "low", "high")
_LEAST_P = 1e-16  # printed as a bound, since no error is known well enough for such a tail
_SINGULAR = 1e-10  # of a correlation matrix's largest eigenvalue; a smaller one is rounding error


class Report(NamedTuple):
    """What was estimated, and how."""

    names: list[str]
    kernel: Array  # β times their covariance under the model, whose rank is the true one
    along: Along | None  # if the estimates are a category's levels
    targets: Targets
    errors: str
    level: float
    n_clusters: tuple[int, ...]


class Wald(NamedTuple):
    """An F test that several estimates are all 0."""

    statistic: Any
    p: Any
    df1: int
    df2: float


class Estimates(Printed):
    """Estimates with their errors and tests, from `infer`. It prints as a table.

    With several targets, each array has a last axis for them. What the data cannot determine is
    NaN.

    Attributes
    ----------
    names : list of str
    estimate, std : ndarray
    df : float
        The degrees of freedom of the t distribution; infinite for the normal one.
    t, p : ndarray
        estimate / std, and the two-sided chance of one as large if the truth is 0.
    low, high : ndarray
        The intervals.
    covariance : ndarray, shape (estimates, estimates)
    """

    def __init__(self, estimate: Array, covariance: Array, df: float, report: Report) -> None:
        self._estimate, self._covariance, self._df, self._report = estimate, covariance, df, report

    def _shaped(self, values: Array) -> Any:
        return frozen(self._report.targets.shaped(values))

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

    @property
    def df(self) -> float:
        return float(self._df)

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
        quantile = special.ndtri(tail) if math.isinf(self._df) else special.stdtrit(self._df, tail)
        return -quantile * self.std

    @property
    def low(self) -> Array:
        return self.estimate - self._reach

    @property
    def high(self) -> Array:
        return self.estimate + self._reach

    def _sections(self) -> list[Section]:
        report, targets, rows = self._report, self._report.targets, []
        columns = [np.ravel(getattr(self, name))[:MOST_ROWS] for name in _COLUMNS]
        labels = itertools.product(report.names, *([targets.labels] if targets.has_axis else []))
        for label, estimate, std, t, p, low, high in zip(labels, *columns, strict=False):
            chance = f"<{_LEAST_P}" if p < _LEAST_P else f"{p:.3g}"
            rows.append([*label, *figures(estimate, std), f"{t:.4g}", chance, *figures(low, high)])
        header = ["name", "target"] if targets.has_axis else ["name"]
        table = Table(
            [*header, *_COLUMNS], rows + more(self._estimate.size - MOST_ROWS), len(header)
        )
        return [_method(report, self.df), [table]]

    def to_frame(self) -> Any:
        """Return a table with a row for each estimate, and for each target if there are several."""
        targets, labels = self._report.targets, {"name": np.array(self.names)}
        if targets.has_axis:
            labels["name"] = np.repeat(labels["name"], targets.count)
            labels["target"] = np.tile(targets.labels, len(self._estimate))
        return make_frame(**labels, **{name: np.ravel(getattr(self, name)) for name in _COLUMNS})

    def wald(self) -> Wald:
        """Test that all the estimates are 0: `.statistic`, an F, with `.p`, `.df1` and `.df2`.

        Estimates that repeat others, as the points of a curve do, count once.
        """
        rank = len(_spectrum(self._report.kernel)[0])
        pairs = zip(self._estimate.T, np.moveaxis(self._covariance, 2, 0), strict=True)
        statistic = np.array([_chi_square(*pair, rank) for pair in pairs]) / max(rank, 1)
        if np.isnan(statistic).any():
            warn(
                "The joint test is NaN: an estimate or its error is, or there are too few clusters "
                f"to give {rank:,} estimates a covariance of full rank. Test fewer.",
                RankWarning,
            )
        if math.isinf(self._df):
            p = special.chdtrc(rank, rank * statistic)
        else:
            p = special.fdtrc(rank, self._df, statistic)
        return Wald(self._shaped(statistic), self._shaped(p), rank, self.df)


def report_of(estimates: Estimates) -> Report:
    """Return what was estimated, and how."""
    return estimates._report  # noqa: SLF001


def _method(report: Report, df: float) -> list[str]:
    """Say where the errors and the intervals come from."""
    errors = "the model's" if report.errors == "model" else f"robust ({report.errors})"
    if report.n_clusters:
        errors += f", {' and '.join(f'{count:,}' for count in report.n_clusters)} clusters"
    count = f"{df:,.2f}".rstrip("0").removesuffix(".")
    law = "the normal distribution" if math.isinf(df) else f"t with df = {count}"
    return [f"errors: {errors}", f"intervals: {100 * report.level:.6g}%, from {law}"]


def _spectrum(covariance: Array) -> tuple[Array, Array]:
    """Return the eigenvalues that are not rounding error, and rows that turn estimates to them."""
    stds = np.sqrt(covariance.diagonal())
    scale = 1 / np.where(stds > 0, stds, np.inf)
    values, vectors = np.linalg.eigh(covariance * scale * scale[:, None])
    real = values > _SINGULAR * values.max(initial=0)
    return values[real], vectors.T[real] * scale


def _chi_square(estimate: Array, covariance: Array, rank: int) -> float:
    if np.isnan(covariance).any():
        return math.nan
    values, axes = _spectrum(covariance)
    return float(np.square(axes @ estimate) @ (1 / values)) if len(values) == rank > 0 else math.nan
