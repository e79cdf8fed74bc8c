"""What every kind of robust error needs: the passes, and the rules for fixed and random effects."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from eqk._design.part import Part
from eqk._forms.covariance import has_very_sparse_rows
from eqk._forms.row_model import RowModel
from eqk._inference.errors.clusters import ClusterScores, ClusterSums, over_clusters
from eqk._inference.errors.dominant import Suspects
from eqk._inference.errors.effects import Cells, fixed_effects
from eqk._inference.errors.scores import (
    DOMINANT,
    RowScores,
    Scorer,
    over_rows,
    over_sparse_rows,
    products_by_target,
)
from eqk._inference.errors.singletons import Singletons
from eqk._labels import Codebook
from eqk._numerics.block import Array
from eqk._posterior.estimates.estimands import Estimands
from eqk._posterior.estimates.joint import whitening
from eqk._posterior.estimates.priors import is_random, penalised, prior_parts, prior_variances
from eqk._posterior.estimates.uncertainty import Uncertainty
from eqk._posterior.model import Model
from eqk._sources import Rows

Scores = TypeVar("Scores", RowScores, ClusterScores)

_LEAST_NOISE = 1e-12  # of a variance; the noise's part is found as a difference
# An estimate is about one cluster's own effect if the effects in it have this part of its variance,
# and one cluster has that part of theirs.
_LEAST_LOAD = 0.01
_MOST_OWN = 0.4


class Clustering(NamedTuple):
    """How the model's effects lie in the clusters."""

    counts: tuple[int, ...]  # of the clusters that count, in each way
    n_lone: int
    nested: Sequence[Part]  # the random effects that are
    nested_dof: float  # of those, and of the fixed effects that are
    is_own: Array  # whether each estimate is mostly about one cluster's own random effect


class Engine:
    """Some estimands and the training rows.

    If it `is_whole`, they are all the coefficients. Fixed effects then count as any other does, and
    the sums of the clusters are not all held at once.
    """

    def __init__(
        self,
        model: Model,
        estimands: Estimands,
        rows: Rows,
        clusterings: dict[str, Any],
        *,
        is_whole: bool = False,
    ) -> None:
        if estimands.has_new_levels:
            raise ValueError('of has unseen levels, whose variance only errors="model" holds.')
        self.model, self.estimands, self.is_whole = model, estimands, is_whole
        self.training, self.sides = model.training(rows.beside(**clusterings)), list(clusterings)
        solution = self._solution = model.solution
        self._fixed = [] if is_whole else fixed_effects(solution, model.sums.gram)
        self._random = [part for part in solution.design.parts if is_random(solution, part)]

    def scorer(self, *, leverages: bool, effects: bool = False) -> Scorer:
        """Prepare a pass that needs every row's leverage, or each random effect's part of a fit."""
        solution, columns = self._solution, [self.estimands.gains, self._solution.mean]
        for part in self._random if effects else ():
            columns.append(np.zeros_like(solution.mean))
            columns[-1][part.span] = solution.mean[part.span]
        return Scorer(
            self.training.recipe,
            RowModel.of(solution, few_rows=not leverages),
            np.ascontiguousarray(np.concatenate(columns, axis=1)),
            self.estimands.kernel.diagonal(),
            self._fixed,
        )

    def _peeled(self, run: Callable[[bool], Scores]) -> tuple[Scores, Singletons]:
        """Make a pass; and a second, with sums by level, if singletons may leave others behind.

        Rows that can be read only once keep those sums from the start.
        """
        effects, ways = self._fixed, len(self.sides)
        has_none = self.model.sums.gram.has_unit_weights and all(own.least > 1 for own in effects)
        found = run(len(effects) > 1 and not (has_none or self.training.rows.source.replayable))
        if (singletons := found.peeling.finished(effects, ways)) is None:
            singletons = run(True).peeling.finished(effects, ways)
        assert singletons is not None
        return found, singletons

    def by_rows(self, power: float) -> tuple[Array, Array, int]:
        """Return Σ s·sᵀ·(e/(1 − h)^power)², the mask `is_blind`, and the singletons' count."""
        if self.is_whole and has_very_sparse_rows(self._solution.design):
            return *over_sparse_rows(self.training, self.scorer(leverages=True), power), 0
        run = partial(over_rows, self.training, self.scorer(leverages=power > 0), power)
        if power:
            found = run(False)
            return found.covariance, found.is_blind, 0
        found, singletons = self._peeled(run)
        return found.covariance, found.is_blind, singletons.n_rows

    def by_clusters(self, scorer: Scorer) -> tuple[ClusterScores, Clustering]:
        """Return the clusters' scores, and how the effects lie in them."""
        solution = self._solution
        random = [Cells.of(solution, part) for part in self._random]
        watched = [effect.cells for effect in self._fixed] + random
        run = partial(over_clusters, self.training, scorer, self.sides, watched)
        found, singletons = self._peeled(run)
        dof, nested, is_own = 0.0, [], np.zeros(len(self.estimands.names), dtype=bool)
        for effect, lost in zip(self._fixed, singletons.dofs, strict=True):
            if found.nested_ways(effect.cells):
                dof += effect.dof - lost
        for part, cells in zip(self._random, random, strict=True):
            if ways := found.nested_ways(cells):
                nested.append(part)
                dof += solution.term_dofs[part.place]
            for nesting in ways:
                is_own |= self._are_own(part, None if nesting is None else nesting.pairs())
        counts = tuple(found.count(way, singletons) for way in range(len(self.sides)))
        return found, Clustering(counts, singletons.n_rows, nested, dof, is_own)

    def clustering(self) -> Clustering:
        """Return that alone. Without effects it takes no pass, and counts no clusters."""
        if self._fixed or self._random:
            return self.by_clusters(self.scorer(leverages=False).narrowed())[1]
        return Clustering((), 0, [], 0.0, np.zeros(len(self.estimands.names), dtype=bool))

    def _are_own(self, part: Part, pairs: tuple[Array, Array] | None) -> Array:
        """Return which estimates are about one cluster's effect, given each level's cluster."""
        rows, variances = self.estimands.inputs[:, part.span], self.estimands.kernel.diagonal()
        is_own = prior_variances(self._solution, part, rows) > _LEAST_LOAD * variances
        if pairs is not None and is_own.any():
            levels, firsts = np.unique(pairs[0], return_index=True)
            owners = np.unique(pairs[1][firsts], return_inverse=True)[1]
        for j in np.flatnonzero(is_own):
            (loads,) = part.by_cell(np.square(rows[[j]]))
            if pairs is not None:
                loads = np.append(np.bincount(owners, loads[levels]), np.delete(loads, levels))
            is_own[j] = loads.max() > _MOST_OWN * loads.sum()
        return is_own

    def _least_shares(self, nested: Sequence[Part]) -> Array:
        """Return the Σ s²/ω at which a cluster, with its nested effects, may carry an estimate."""
        solution, variances = self._solution, self.estimands.kernel.diagonal()
        if not nested:
            return DOMINANT * variances
        parts = penalised(solution)
        priors = np.einsum("iaa->ia", prior_parts(solution, parts, self.estimands.gains))
        noise = np.maximum(variances - priors.sum(axis=0), _LEAST_NOISE * variances)
        own = priors[[part.place in {own.place for own in nested} for part in parts]].sum(axis=0)
        return DOMINANT * variances * noise / np.where(noise > 0, noise + own, 1)

    def sandwich(
        self,
        batches: Iterable[ClusterSums],
        clustering: Clustering,
        smoothed: Callable[[Array], Array] = np.asarray,
    ) -> tuple[Array, int, Suspects]:
        """Return Σ u·uᵀ over some clusters, their number, and those that carry much of an estimate.

        The residuals in a score u have the nested effects added back. A batch's scores are then
        `smoothed`.
        """
        count, n_targets = len(self.estimands.names), self._solution.n_targets
        places = {part.place for part in clustering.nested}
        added = [n_targets * i for i, part in enumerate(self._random, 1) if part.place in places]
        least = np.where(clustering.is_own, np.inf, self._least_shares(clustering.nested))
        covariance, n = np.zeros((count, count, n_targets)), 0
        book, pairs = Codebook(), []
        for keys, counts, shares, scores in batches:
            own = scores[..., :n_targets]
            for start in added:
                own = own + scores[..., start : start + n_targets]
            covariance += products_by_target(smoothed(own))
            n += int(np.count_nonzero(counts))
            clusters, estimates = np.divmod(np.flatnonzero(shares > least), count)
            pairs.append((book.add(keys[clusters]), estimates, shares[clusters, estimates]))
        return covariance, n, Suspects(book, *map(np.concatenate, zip(*pairs, strict=True)))

    def completed(self, found: Uncertainty, clustering: Clustering | None = None) -> Uncertainty:
        """Add the model's variance of what no residual shows, as of effects that are not nested."""
        solution = self._solution
        places = [part.place for part in clustering.nested] if clustering else []
        others = [part for part in self._random if part.place not in places]
        kernel = prior_parts(solution, others, self.estimands.gains).sum(axis=0)
        kernel += sum(self.estimands.unseen.values())
        found = found._replace(
            covariance=found.covariance + kernel[..., None] / solution.betas,
            leans_on_model=bool(others),
            unit="row" if not self.sides else "group" if self.is_whole else "cluster",
        )
        if clustering is None or not clustering.is_own.any():
            return found
        return self._with_own_effects(found, clustering.is_own)

    def _with_own_effects(self, found: Uncertainty, is_own: Array) -> Uncertainty:
        """One cluster shows no spread. Given the other estimates, such errors are the model's."""
        kernel, known = self.estimands.kernel, ~is_own & ~found.is_blind
        axes = whitening(kernel[np.ix_(known, known)])
        mixing = np.diag(1.0 * ~is_own)
        mixing[np.ix_(is_own, known)] = kernel[np.ix_(is_own, known)] @ axes.T @ axes
        covariance = (mixing @ found.covariance.T @ mixing.T).T
        own = np.ix_(is_own, is_own)
        covariance[own] += (kernel - mixing @ kernel)[own][..., None] / self._solution.betas
        is_blind = found.is_blind & ~is_own
        return found._replace(covariance=covariance, is_blind=is_blind, leans_on_model=True)
