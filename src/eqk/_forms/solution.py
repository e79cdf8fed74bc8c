"""A posterior as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._design.kronecker import prior_of
from eqk._design.part import Part
from eqk._design.prior import Context, Spread
from eqk._design.unions import union
from eqk._evidence.deviance import Start
from eqk._forms.covariance import Covariance, Root
from eqk._forms.doubts import Doubt
from eqk._forms.null import NullSpace, exceeds_rounding, irregular
from eqk._forms.working import Functions
from eqk._numerics.block import Array
from eqk._numerics.moments.summed import Summed
from eqk._support.cached import cached_property

LEAST_SPARE = 1e-6  # residual degrees of freedom; fewer cannot be told from none


@dataclass(frozen=True, eq=False)
class Solution:
    """Coefficients of the inputs [1, φ − shift], for each of T targets that share one smoother."""

    design: Design
    intercept: bool
    spread: Spread  # of the training rows, on which the priors depend
    shift: Array  # (M + 1,), of the inputs; zero without an intercept
    target_shift: Array  # (T,)
    mean: Array  # (M + 1, T), for the shifted targets
    covariance: Covariance
    alphas: Array  # (penalties, T)
    betas: Array  # (T,)
    term_dofs: Array
    dof: float
    log_evidence: Array  # (T,)
    nu: float  # N less the flat directions
    misfit: Array  # (T,): Q = β·RSS + mᵀAm
    dependent: Array  # inputs whose coefficients are fixed at 0, because others explain them
    null: NullSpace  # the directions that were dropped
    stable: bool  # the route
    condition: float
    error: float  # the estimated relative error of a variance
    faded: float = 0.0  # the part of `dof` that levels have lost as their rows were discounted
    floored: Sequence[int] = ()  # the penalties that are at their floors
    ignored: Sequence[int] = ()  # the targets that had no say in the ratios; not saved
    doubts: Sequence[Doubt] = ()  # nor are these

    @property
    def root(self) -> Root:
        return self.covariance.root

    @property
    def start(self) -> Start:
        """Where the search for a similar problem's precisions may begin."""
        return Start(self.ratios, float(self.betas[0]))

    @property
    def n_targets(self) -> int:
        return len(self.betas)

    @property
    def ratios(self) -> Array:
        """α/β for each penalty, which the targets share."""
        return self.alphas[:, 0] / self.betas[0]

    @property
    def context(self) -> Context:
        """What the terms need to give their priors again."""
        return Context(self.ratios.tolist(), self.intercept, self.spread, self.design.parts)

    @property
    def block_shift(self) -> Array:
        """The shift of a block, whose one target is the model's, or else a mix of them all."""
        return np.append(self.shift, self.target_shift[0] if self.n_targets == 1 else 0)

    @property
    def query_shift(self) -> Array:
        """The shift of a block that has no target."""
        return np.concatenate((self.shift, (0.0,)))

    @property
    def predictors(self) -> Array:
        """The columns that turn the inputs into predictions."""
        predictors = self.mean.copy()
        predictors[0] += self.target_shift
        return predictors

    @property
    def intercept_row(self) -> Array:
        """The inputs whose prediction is the intercept."""
        row = -self.shift
        row[0] = 1
        return row

    @cached_property
    def inflation(self) -> float:
        """About the sum of the variance inflation factors, by two irregular rows of inputs."""
        sizes = np.sqrt(self.spread.sums[0] * self.spread.variances[: len(self.shift)])
        return float(self.root.row_variances(irregular(len(sizes)).T * sizes).sum())

    def on_sums(self, gram: Summed) -> Array:
        """Return the mean for the sums' own columns, which keep a shift without an intercept."""
        mean = Functions(self.shift, self.mean).at(gram.shift[: gram.depth])
        mean[0] += self.target_shift - gram.shift[gram.depth :]
        return mean

    def intercepts(self) -> Array:
        """Return each target's intercept."""
        return self.intercept_row @ self.mean + self.target_shift

    def intercept_stds(self) -> Array:
        """Return their standard deviations."""
        row = self.intercept_row[None]
        std = np.nan if self.undetermined(row)[0] else self.root.row_variances(row)[0] ** 0.5
        return std * self.betas**-0.5

    @property
    def open_inputs(self) -> Array:
        """A mask of the inputs whose own coefficients the data do not determine."""
        mask = self.null.entangled()
        mask[self.dependent] = True
        return mask

    def is_absorbed(self, part: Part) -> bool:
        """Return whether a term is a category after a formula's bar, or its levels' own trends.

        Such trends are known only up to a common one, which the other categories hold. A 0/1
        column in the place of the time makes an event study, whose estimates are wanted.
        """
        if len(part.factors) == 1 or len(part.categories) != 1 or self.null.is_empty:
            return part.is_absorbed
        absorbed = [other.columns[0] for other in self.design.parts if other.is_absorbed]
        sums, _, mean_squares = self.spread.of(part.span)
        n_dropped = np.isin(self.dependent, range(part.span.start, part.span.stop)).sum()
        return bool(
            part.categories[0].column in absorbed
            and 2 * n_dropped < part.size
            and self.open_inputs[part.span].all()
            and not np.allclose(sums, mean_squares * self.spread.sums[0], atol=0)
        )

    def stds(self) -> Array:
        """Return the standard deviation of each entry of `mean`; NaN if it is undetermined."""
        stds = np.sqrt(self.root.diagonal())[:, None] * self.betas**-0.5
        stds[self.open_inputs] = np.nan
        return stds

    def undetermined(self, inputs: Array, units: Array | None = None) -> Array:
        """Return a mask of the rows of shifted inputs that have a part in a dropped direction."""
        if self.null.is_empty:
            return np.zeros(len(inputs), dtype=bool)
        if units is not None:  # the size of each, as a multiple of a typical row's
            inputs = inputs / units[:, None]
        # A row that picks out one coefficient is exact, whatever the size of its column.
        is_rounded = (inputs[:, 0] != 0) | (np.count_nonzero(inputs, axis=1) > 1)
        return exceeds_rounding(inputs @ self.null.probes, floor=is_rounded)

    def target(self, j: int) -> "Solution":
        """Return the solution of one target."""
        by_target = ("target_shift", "mean", "alphas", "betas", "log_evidence", "misfit")
        own = {name: getattr(self, name)[..., [j]] for name in by_target}
        return replace(self, covariance=self.covariance.target(j), ignored=(), **own)

    @property
    def may_widen(self) -> bool:
        """Whether a query could bring new levels, or walks."""
        return any(part.categories or part.walkers(self.ratios) for part in self.design.parts)

    def covering(self, other: Design) -> "Solution":
        """Add another design's levels and walks with their priors, in new columns of the root."""
        design = union(self.design, other)
        if design is self.design:
            return self
        self.covariance.require_room_for(design)
        places, depth = self.design.places_in(design), design.layout.depth

        def placed(rows: Array) -> Array:
            wide = np.zeros((depth, *rows.shape[1:]))
            wide[places] = rows
            return wide

        wider = replace(
            self,
            design=design,
            spread=Spread(*(placed(values[: len(places)]) for values in self.spread)),
            shift=placed(self.shift),
            mean=placed(self.mean),
            dependent=places[self.dependent],
            null=self.null.mapped(placed),
        )
        roots = [sparse.csr_array((1, 0))]
        for known, part in zip(self.design.parts, design.parts, strict=True):
            if part.size > known.size:
                roots.append(self.root_of_new(known, part))
            else:
                roots.append(sparse.csr_array((part.size, 0)))
        added = sparse.csr_array(sparse.block_diag(roots))
        return replace(wider, covariance=self.covariance.widened(places, added))

    def root_of_new(self, known: Part, wider: Part) -> sparse.csr_array:
        """Return the root of the prior, times β, of the features that a term has gained."""
        places, spread = known.places_in(wider), np.zeros((3, wider.size))
        spread[:, places] = self.spread.of(known.span)
        prior = prior_of(wider.factors, self.context.of(known)._replace(spread=Spread(*spread)))
        features = np.arange(wider.size) if prior.kept is None else prior.kept
        is_new = np.ones(wider.size, dtype=bool)
        is_new[places] = False
        if prior.rotation is None:
            new = np.flatnonzero(is_new[features])
            rows, columns, values = new, np.arange(len(new)), np.ones(len(new))
        else:  # no new coordinate mixes the known features in
            new = np.flatnonzero(~is_new[features] @ abs(prior.rotation) == 0)
            own = sparse.coo_array(prior.rotation[:, new])
            rows, columns, values = own.row, own.col, own.data
        values /= np.sqrt(self.ratios[known.penalties] @ prior.penalties[:, new])[columns]
        return sparse.csr_array((values, (features[rows], columns)), (wider.size, len(new)))
