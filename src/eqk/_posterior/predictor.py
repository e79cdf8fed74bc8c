"""A model's terms and coefficients, without what it knew of its rows."""

from typing import Any, NamedTuple

import numpy as np

from eqk._design.design import Design
from eqk._design.response import Response
from eqk._forms.null import NullSpace
from eqk._numerics.block import Array
from eqk._posterior.keeping import keeping
from eqk._posterior.model import Model
from eqk._posterior.outlook import Outlook, on_scale
from eqk._posterior.predictive import frozen, means
from eqk._posterior.queries import Query, open_points
from eqk._posterior.questions import adding_offset, reading_of
from eqk._posterior.undetermined import explaining_nan, masked
from eqk._support.errors import drops_missing
from eqk.basis import Basis
from eqk.basis._basis import basis_of
from eqk.family import Gaussian
from eqk.family._family import Family


class Coefficients(NamedTuple):
    """All that the mean of a prediction needs. Its arrays go with the inputs [1, φ], unshifted."""

    design: Design
    response: Response
    values: Array  # (M + 1, T)
    ratios: Array  # α/β, which tell a fixed effect from a random one
    null: NullSpace
    drop: bool
    outlook: Outlook | None

    @classmethod
    def of(cls, model: Model) -> "Coefficients":
        """The shifts go into the constant's row, since they are values from the training rows."""
        solution = model.solution

        def unshifted(columns: Array) -> Array:
            return np.vstack([solution.intercept_row @ columns, columns[1:]])

        values, null = unshifted(solution.predictors), solution.null.mapped(unshifted)
        sums, outlook = model.sums, Outlook.of(model.mode)
        return cls(
            solution.design, sums.response, values, solution.ratios, null, sums.drop, outlook
        )


class Predictor:
    """What `load` gives for a file of `export`. It predicts means, and can do nothing else.

    Attributes
    ----------
    coef, intercept, feature_names, target_names, basis, family
        As on `Posterior`.
    """

    def __init__(self, coefficients: Coefficients) -> None:
        self._own = coefficients

    def __repr__(self) -> str:
        return f"<Predictor: {self.basis!r}>"

    @property
    def coef(self) -> Array:
        return frozen(self._own.response.targets.shaped(self._own.values[1:]))

    @property
    def intercept(self) -> Any:
        return frozen(self._own.response.targets.shaped(self._own.values[0]))

    @property
    def basis(self) -> Basis:
        return basis_of(self._own.design)

    @property
    def family(self) -> Family:
        return Gaussian() if self._own.outlook is None else self._own.outlook.family

    @property
    def feature_names(self) -> list[str]:
        return self.basis.feature_names

    @property
    def target_names(self) -> list[str]:
        return self._own.response.targets.labels

    def predict(
        self,
        Xq: Any,
        *,
        offset: Any = None,
        out: Array | None = None,
        missing: str | None = None,
        keep: Any = None,
        scale: str = "target",
    ) -> Any:
        """Return the mean of each row, as `Posterior.predict` does for rows."""
        if isinstance(Xq, Query):
            raise TypeError("An exported model predicts at rows alone. A query needs a Posterior.")
        design, response, values, ratios, null, drop, outlook = self._own
        rows = response.with_offset(open_points(Xq, "Xq", design.columns), offset)
        rows = keeping(rows, keep, out, ["mean"])
        drop = drop if missing is None else drops_missing(missing)
        shift = np.zeros(design.layout.order)
        reading = reading_of(design.match(rows), design, shift, ratios, drop)
        recipe = masked(reading.recipe, null.probes, on_scale(outlook, scale))
        reading = reading._replace(recipe=recipe)
        with explaining_nan(reading.recipe, design, null):
            return means(reading, adding_offset(rows, values), response.targets, out)
