"""The estimates as contrasts of the reduced form.

Let the rows of E pick out the instruments' coefficients, whitened. They give ρ in the fit of y, and
Π in those of the endogenous columns, whose coefficients are then δ = Π⁺ρ. The others are those of
y − d·δ in the fit without the instruments, which a contrast c reaches as c − c·β·S·Eᵀ·E.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from eqk._design.prior import Spread
from eqk._forms.covariance import Root
from eqk._inference.instruments.reduced_form import ReducedForm
from eqk._numerics.block import Array
from eqk._posterior.estimates.estimands import Estimands, estimands_of, free_inputs, of_coefficients
from eqk._posterior.goodness import whitened
from eqk._posterior.model import Model
from eqk._support.errors import listing
from eqk._support.printing import counted
from eqk.basis import Linear
from eqk.basis._basis import factors_of

_DEPENDENT = 1e-9  # of a column's spread; instruments that move it by less do so by rounding


class Stages:
    """What turns a coefficient of the equation of y into a contrast of the reduced form."""

    def __init__(self, form: ReducedForm) -> None:
        model, solution = form.model, form.model.solution
        self.model, self.names, self.n_exogenous = model, form.names, form.n_exogenous
        parts = solution.design.parts[form.n_exogenous :]
        self._start = parts[0].span.start  # of the instruments' inputs
        raw = of_coefficients(solution, [j for part in parts for j in free_inputs(solution, part)])
        self._axes = whitened(model, raw.inputs)
        self.rank, count = len(self._axes), len(self.names) - 1
        if self.rank < count:
            raise self._too_few(raw)
        rows = np.pad(self._axes, ((0, len(raw.inputs) - self.rank), (0, 0)))
        gains, kernel = solution.root.among(rows)
        self.instruments = raw._replace(inputs=rows, gains=gains, kernel=kernel)
        self._gains = gains[:, : self.rank]

        rho, self.slopes = np.hsplit(self._axes @ solution.predictors, [1])
        sizes = np.sqrt(model.sums.gram.diagonal[model.sums.gram.layout.targets][1:])
        sizes[sizes == 0] = 1
        left, values, right = np.linalg.svd(self.slopes / sizes)
        if values[-1] < _DEPENDENT:
            raise ValueError(
                f"The instruments do not move {listing(self.names[1:])}"
                f"{' apart' * (count > 1)}, once the other terms are allowed for, so there is no "
                "estimate. See whether an endogenous column is a sum of other terms."
            )
        self._inverse = (right.T / values) @ left.T[:count] / sizes[:, None]  # Π⁺
        self.delta = self._inverse @ rho[:, 0]
        # The directions in which the instruments move no endogenous column. What they fit of y
        # belongs to its residuals.
        self.surplus = self._gains @ left[:, count:]
        self.overfit = self.surplus @ (rho[:, 0] @ left[:, count:])

    def _too_few(self, raw: Estimands) -> ValueError:
        endogenous = self.names[1:]
        message = (
            f"Estimating {listing(endogenous)} takes {counted(len(endogenous), 'instrument')} or "
            f"more, but there {'is' if self.rank == 1 else 'are'} {self.rank:,}."
        )
        if free := np.compress(self.model.solution.undetermined(raw.inputs), raw.names).tolist():
            message += (
                f" The other terms already hold {listing(free)}, as fixed effects hold whatever "
                "is constant within their levels. Leave those terms out, or find another "
                "instrument."
            )
        return ValueError(message)

    @property
    def n_surplus(self) -> int:
        """The instruments beyond those that are needed."""
        return self.rank - len(self.delta)

    def contrasts(self, rows: Array) -> Array:
        """Return the reduced form's inputs for rows of [exogenous inputs, endogenous columns]."""
        solution, start = self.model.solution, self._start
        exogenous = np.pad(rows[:, :start], ((0, 0), (0, len(solution.shift) - start)))
        exogenous -= (exogenous @ self._gains) @ self._axes
        of_delta = rows[:, start:] - exogenous @ solution.predictors[:, 1:]
        return exogenous + (of_delta @ self._inverse) @ self._axes

    def estimands(self, of: Any) -> Estimands:
        """Resolve the argument of that name, among the coefficients of the equation of y."""
        items = of if isinstance(of, list | tuple) else [of]
        if of is not None and not all(isinstance(item, str) for item in items):
            raise TypeError("two_stage takes names in of, and neither queries nor positions.")
        found = estimands_of(self._equation(), of)
        coefficients = np.where(found.coefficients < self._start, found.coefficients, -1)
        inputs = self.contrasts(found.inputs)
        return found._replace(inputs=inputs, coefficients=coefficients, term=None)

    def _equation(self) -> Model:
        """Return a model for reading names by, with the endogenous columns for the instruments."""
        solution, start, added = self.model.solution, self._start, len(self.delta)
        exogenous = [part.factors for part in solution.design.parts[: self.n_exogenous]]
        endogenous = [factors_of(Linear(name, alpha=0))[0] for name in self.names[1:]]
        design = solution.design.with_terms([*exogenous, *endogenous])
        covariance: Any = SecondStage(self, solution.root)
        solution = replace(
            solution,
            design=design,
            shift=np.append(solution.shift[:start], np.zeros(added)),
            spread=Spread(*(np.append(own[:start], np.ones(added)) for own in solution.spread)),
            alphas=np.zeros((len(design.alphas), solution.n_targets)),
            covariance=covariance,
        )
        return self.model._replace(solution=solution)


class SecondStage(NamedTuple):
    """As much of its covariance as estimands and errors need, by way of the reduced form's."""

    stages: Stages
    reduced: Root

    @property
    def root(self) -> "SecondStage":
        return self

    def among(self, rows: Array) -> tuple[Array, Array]:
        return self.reduced.among(self.stages.contrasts(rows))

    def row_variances(self, rows: Array) -> Array:
        """Take the reduced form's inputs. The second stage fits less of them than it does."""
        return self.reduced.row_variances(rows) - np.square(rows @ self.stages.surplus).sum(axis=1)
