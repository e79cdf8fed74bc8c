"""The standard deviations and correlations of a model's random effects, and its noise."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from eqk._design.part import Part
from eqk._design.slopes import slopes_of
from eqk._forms.solution import Solution
from eqk._numerics.block import Array
from eqk._posterior.estimates.priors import is_random
from eqk._posterior.model import Model
from eqk._posterior.predictive import frozen
from eqk._support.exporting import make_frame
from eqk._support.printing import Printed, Section, Table, figures


class Spreads(NamedTuple):
    """Those of one random effect, for the first target."""

    part: Part
    names: list[str]  # "g" for an intercept by level, and "x:g" for a slope
    stds: Array
    correlation: Array


def spreads_of(solution: Solution) -> list[Spreads]:
    """Return those of each random effect. A curve by level has no one standard deviation."""
    found = []
    for part in solution.design.parts:
        if is_random(solution, part) and not part.is_smooth:
            alphas, names = solution.alphas[part.penalties, 0], [part.label]
            root = np.array([[alphas.sum() ** -0.5]])
            if slopes := slopes_of(part.factors):
                with np.errstate(divide="ignore"):
                    root = slopes.frame_under(alphas) * alphas**-0.5
                names = [f"{slot}:" * bool(slot) + part.factors[1].label for slot in slopes.names()]
            stds = np.linalg.norm(root, axis=1)
            correlation = (root @ root.T / stds / stds[:, None]).clip(-1, 1)
            found.append(Spreads(part, names, stds, correlation))
    return found


def correlation_cells(correlation: Array, row: int) -> str:
    """Return a slot's correlations with the ones before it, as one cell."""
    return "  ".join(f"{value:.3f}" for value in correlation[row, :row])


class VarianceTable(Printed):
    """A row for each random intercept or slope and then the noise, from `Posterior.variances`.

    A family without a dispersion has no row for the noise.

    Attributes
    ----------
    names : list of str
        "g" for the intercepts of g's levels, "x:g" for their slopes in x, and "noise".
    std : ndarray
        The standard deviations. Several targets get a last axis.
    correlation : ndarray, shape (rows, rows)
        It is 0 between different terms.
    """

    def __init__(self, model: Model) -> None:
        solution, self._targets = model.solution, model.sums.targets
        found = [own[1:] for own in spreads_of(solution)]
        if model.mode is None or model.mode.working.family.has_dispersion:
            found.append((["noise"], solution.betas[:1] ** -0.5, np.ones((1, 1))))
        self._blocks = [correlation for *_, correlation in found]
        self.names = [name for names, *_ in found for name in names]
        stds = np.array([std for _, stds, _ in found for std in stds])
        self._stds = np.outer(stds, np.sqrt(solution.betas[0] / solution.betas))
        self.std = frozen(self._targets.shaped(self._stds))
        self.correlation = frozen(linalg.block_diag(np.empty((0, 0)), *self._blocks))

    @property
    def _std_names(self) -> list[str]:
        targets = self._targets
        return [f"std[{label}]" for label in targets.labels] if targets.has_axis else ["std"]

    def _sections(self) -> list[Section]:
        cells = [correlation_cells(own, i) for own in self._blocks for i in range(len(own))]
        triples = zip(self.names, self._stds, cells, strict=True)
        rows = [[name, *figures(*stds), cell] for name, stds, cell in triples]
        return [[Table(["name", *self._std_names, "correlation" * any(cells)], rows)]]

    def to_frame(self) -> Any:
        """Return a table of `name` and `std`, and a column `correlation[g]` and so on."""
        columns = dict(zip(self._std_names, self._stds.T, strict=True))
        for j, name in enumerate(self.names):
            if np.count_nonzero(self.correlation[j, j + 1 :]):
                columns[f"correlation[{name}]"] = self.correlation[:, j]
        return make_frame(name=np.array(self.names), **columns)
