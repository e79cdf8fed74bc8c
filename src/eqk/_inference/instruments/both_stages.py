"""One pass for the errors of both stages.

It scores the residuals of y's own equation, and beside them those of each first stage.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from eqk._design.response import Response
from eqk._forms.row_model import RowModel
from eqk._inference.errors.effects import FixedEffect
from eqk._inference.errors.engine import Clustering, Engine
from eqk._inference.errors.scores import Pulls, Scorer
from eqk._inference.instruments.stages import SecondStage, Stages
from eqk._matrix.row_pass import Pass
from eqk._numerics.block import Array, Block, Tally
from eqk._posterior.estimates.estimands import Estimands
from eqk._posterior.estimates.uncertainty import Uncertainty
from eqk._rows import Chunk
from eqk._sources import Rows


@dataclass(frozen=True, eq=False)
class _Structural(RowModel):
    """The first target's residuals are those of y − d·δ."""

    delta: Array

    def subtract(self, chunk: Chunk, block: Block, fits: Array) -> None:
        targets = Response.read(chunk).targets
        assert targets is not None
        for own, target, shift in zip(fits.T, targets.T, self.target_shift, strict=True):
            np.subtract(target - shift, own, own)
        for own, slope in zip(fits.T[1:], self.delta, strict=True):
            fits[:, 0] -= slope * own


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithProducts(Tally):
    """A fit's sums lack the products of its targets, so they go with the tally of any pass."""

    products: Array  # Σ ω·e·eᵀ

    def __add__(self, other: Tally) -> Tally:
        assert isinstance(other, _WithProducts)
        total = vars(super().__add__(other))
        return _WithProducts(**total, products=self.products + other.products)


class _Multiplying(Scorer):
    def pulls(self, chunk: Chunk, block: Block) -> Pulls:
        pulls = super().pulls(chunk, block)
        residuals = weighted = pulls.residuals.T
        if block.weights is not None:
            weighted = residuals * pulls.weights
        tally = _WithProducts(**vars(pulls.tally), products=np.inner(weighted, residuals))
        return pulls._replace(tally=tally)


@dataclass(frozen=True, eq=False)
class _Keeping(Pass):
    products: list[Array] = field(default_factory=list)

    def verify(self, tally: Tally | None) -> None:
        super().verify(tally)
        if isinstance(tally, _WithProducts):
            self.products.append(tally.products)


class BothStages(Engine):
    """Its estimands are those asked for, and then the instruments' coefficients."""

    def __init__(self, stages: Stages, asked: Estimands, rows: Rows, sides: dict[str, Any]) -> None:
        model, first = stages.model, stages.instruments
        estimands = asked._replace(
            names=asked.names + first.names,
            inputs=np.vstack([asked.inputs, first.inputs]),
            gains=np.hstack([asked.gains, first.gains]),
            kernel=block_diag(asked.kernel, first.kernel),
        )
        mean = model.solution.mean.copy()
        mean[:, 0] -= stages.overfit
        solution = replace(model.solution, mean=mean, dof=model.solution.dof - stages.n_surplus)
        super().__init__(model._replace(solution=solution), estimands, rows, sides)
        self._stages, self._fixed = stages, self._exogenous(stages)
        second: Any = SecondStage(stages, solution.root)  # which says whose noise the fit hides
        self.model = model._replace(solution=replace(solution, covariance=second))
        plain = RowModel.of(solution, few_rows=True)
        self._row_model = _Structural(**vars(plain), delta=stages.delta)
        self.training = self._kept = _Keeping(self.training.rows, self.training.recipe)

    def _exogenous(self, stages: Stages) -> list[FixedEffect]:
        """A category among the instruments is no fixed effect, and keeps no direction of one."""
        solution, count = self.model.solution, stages.n_exogenous
        n_categories = sum(len(part.categories) for part in solution.design.parts[:count])
        owed, effects = round(solution.term_dofs[count:].sum()) - stages.rank, []
        for effect in self._fixed:
            if effect.cells.categories.start < n_categories:
                dof = min(effect.dof + owed, int(np.count_nonzero(effect.weights)) - 1)
                owed -= dof - effect.dof
                effects.append(effect._replace(dof=dof))
        return effects

    def scorer(self, *, leverages: bool, effects: bool = False) -> Scorer:
        scorer = super().scorer(leverages=leverages, effects=effects)
        return replace(_Multiplying(**vars(scorer)), model=self._row_model)

    def completed(self, found: Uncertainty, clustering: Clustering | None = None) -> Uncertainty:
        """Allow for the further degrees of freedom that the first stages have spent."""
        spare = self.model.spare + (clustering.nested_dof if clustering and found.n_clusters else 0)
        found.covariance[..., 1:] *= spare / (spare - self._stages.n_surplus)
        return super().completed(found, clustering)

    def products(self) -> Array:
        """Return Σ ω·e·eᵀ. It takes a pass only if the errors took none."""
        if not self._kept.products:
            scorer = self.scorer(leverages=False).narrowed()
            work = self.training.work(2 * self.model.solution.n_targets)
            self.training.fold(lambda *rows: (0, scorer.pulls(*rows).tally), max, work)
        return self._kept.products[0]
