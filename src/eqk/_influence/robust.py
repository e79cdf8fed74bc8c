"""Covariances of the coefficients that do not trust the noise model."""

from typing import Any, NamedTuple

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block, Tally, dense_block
from eqk._data import Chunk
from eqk._data.codebook import Codebook
from eqk._engine import one_blas_thread
from eqk._errors import one_of
from eqk._influence.census import Census, checked_groups
from eqk._influence.deletion import deletions
from eqk._influence.training import RowModel, warn_of_undetermined
from eqk._matrix.factor import Factor
from eqk._matrix.grouping import GroupTotals
from eqk._matrix.product import overflow
from eqk._moments.gram import Gram
from eqk._posterior.model import Model
from eqk._posterior.posterior import Posterior, model_of

_WELL_CONDITIONED = 1e3  # up to here, squaring before whitening keeps ten digits


class _Spread(NamedTuple):
    """Σ δ·δᵀ over rows or groups, for the coefficients of z."""

    matrix: Array
    units: float  # of the units that count, or that leave something undetermined
    loose: Array  # the directions that one of them alone determines


def _over_rows(fitted: Model, model: RowModel, factor: Factor, jackknife: bool) -> _Spread:
    """δ = β·S·z·ω·e, which the jackknife divides by 1 − h."""
    recipe, whiten, rank = factor.recipe, factor.whitener(), factor.rank
    beta = fitted.solution.betas[0]
    whitens_first, unit = fitted.solution.condition > _WELL_CONDITIONED, beta**0.5

    def task(chunk: Chunk, block: Block) -> tuple[tuple[Gram, Array], Tally | None]:
        leverage, pulls = np.empty((2, chunk.n))
        tally = model.measure(chunk, block, leverage, pulls)
        block, loose = block.plain(), np.empty((0, rank))
        pulls *= unit if block.weights is None else unit * block.weights.astype(np.float64)
        if jackknife:
            pulls /= np.where(leverage == 1, np.inf, 1 - leverage)
            if len(ones := np.flatnonzero(leverage == 1)):
                part, loose = chunk.part(ones, 0), np.empty((len(ones), rank))
                whiten(part, recipe.block(part).plain(), loose)
        if whitens_first:
            whiten(chunk, block, rows := np.empty((chunk.n, rank)))
            block = dense_block(rows)
        with np.errstate(over="ignore"):
            gram, outcome = Gram.of(block._replace(y=None, weights=pulls**2), precise=False)
        recipe.check(outcome, chunk)
        return (gram, loose), tally

    def merge(a: tuple[Gram, Array], b: tuple[Gram, Array]) -> tuple[Gram, Array]:
        return a[0].absorb(b[0]), np.vstack([a[1], b[1]])

    cost = Gram.cost(factor.depth, rank if whitens_first else model.design.nonzeros)
    cost["flops"] *= 3
    work = model.design.work(temporaries=3 + rank * whitens_first, **cost)
    depth = rank + 1 if whitens_first else factor.depth
    gram, loose = factor.fold(task, merge, work) or (Gram.empty(depth), np.empty((0, rank)))
    # From the Gram matrix's own shifted columns to whitened features.
    root = model.covariance.colour(np.eye(rank))
    to_whitened = np.eye(rank + 1, rank, -1) if whitens_first else root.copy()
    to_whitened[0] += (gram.shift - (0 if whitens_first else recipe.shift))[:-1] @ to_whitened
    meat = to_whitened.T @ gram.inputs @ to_whitened / beta
    loose /= np.linalg.norm(loose, axis=1, keepdims=True)
    count = len(loose) if jackknife else fitted.sums.gram.effective
    return _Spread(root @ meat @ root.T, count, loose @ root.T)


def _jackknife_over_groups(model: RowModel, factor: Factor) -> _Spread:
    matrix, owners = np.zeros((factor.depth, factor.depth)), set()
    loose, waiting = [matrix[:0]], [matrix[:0]]

    def add_waiting() -> None:  # a product a group would cost M² each, at the speed of memory
        moves = np.vstack([matrix[:0], *waiting])
        matrix[:] += moves.T @ moves
        waiting.clear()

    for found in deletions(model, factor, Census.of(factor)):
        owners.update(found.owners.tolist())
        loose.append(found.loose)
        waiting.append(found.moves[..., 0])
        if sum(map(len, waiting)) >= 256:
            add_waiting()
    add_waiting()
    return _Spread(matrix, len(owners), np.vstack(loose))


def _sandwich_over_groups(model: RowModel, factor: Factor) -> _Spread:
    """δ = β·S·Σ z·ω·e."""
    recipe, order = factor.recipe, factor.depth + 1
    minus_mean = model.residual_form[:-1, None]

    def task(chunk: Chunk, block: Block) -> tuple[GroupTotals, Tally | None]:
        labels = Codebook()
        codes = labels.add(checked_groups(chunk, recipe))
        residuals, sums = np.empty(chunk.n), np.zeros((len(labels), order))
        plain = block.plain()
        recipe.check(kernels().project(plain, minus_mean, residuals[:, None], np.nan), chunk)
        assert block.y is not None
        residuals += np.subtract(block.y, block.shift[-1], dtype=np.float64)
        tally = recipe.check(kernels().group_sums(block, codes, residuals, sums), chunk)
        counted = ~np.isnan(residuals) & (block.weights is None or block.weights > 0)
        sums[:, -1] = np.bincount(codes[counted], minlength=len(labels))  # in the target's place
        return GroupTotals(labels, sums), tally

    work = factor.work(2, temporaries=4 + order)
    if factor.rows.source.replayable:
        batches: Any = Census.of(factor).folds(factor, task, GroupTotals.absorb, work, most_rows=1)
    else:
        batches = filter(None, [factor.fold(task, GroupTotals.absorb, work)])
    matrix, count = np.zeros((factor.depth, factor.depth)), 0
    for totals in batches:
        sums = totals.sorted()[1]
        count += int(np.count_nonzero(sums[:, -1]))
        for start in range(0, len(sums), 4096):
            moves = model.covariance.times(sums[start : start + 4096, :-1])
            matrix += moves.T @ moves
    return _Spread(matrix, count, matrix[:0])


def _small_sample_factor(post: Posterior, units: float) -> float:
    """G/(G − 1)·(N − 1)/(N − dof), which is N/(N − dof) where each row is a group."""
    if units < 2:
        raise ValueError(f"A sandwich needs at least two groups or rows that count, not {units:g}.")
    if post.effective_rows - post.dof < 1e-6:
        raise ValueError("A sandwich needs more rows than the fit has degrees of freedom.")
    return units / (units - 1) * (post.effective_rows - 1) / (post.effective_rows - post.dof)


def robust_covariance(
    post: Posterior,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    weights: Any = None,
    kind: str = "jackknife",
) -> Array:
    """Return a covariance of `coef` that allows for unequal noise, or noise shared within groups.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    X, y, weights
        The training rows, in any order.
    groups : array or column name, optional
        A label of any type for each row. By default each row is a group.
    kind : {"jackknife", "sandwich"}
        "jackknife" is Σ (m − m₍₋ᵢ₎)(m − m₍₋ᵢ₎)ᵀ: HC3, or CR3 with no small-sample factor.
        "sandwich" is HC1 or CR1, with the factor G/(G − 1)·(N − 1)/(N − dof) of statsmodels and
        Stata.

    Returns
    -------
    ndarray, shape (M, M)
        NaN for a coefficient that leaving out some group leaves undetermined. Pass it to
        `post.summary(covariance=...)`.
    """
    jackknife = one_of("kind", kind, ("jackknife", "sandwich")) == "jackknife"
    fitted = model_of(post)
    fitted.require_one_target("robust_covariance")
    factor = fitted.factor(fitted.rows_with_y(X, y, weights).beside(groups=groups))
    model = RowModel.of(fitted.solution)
    with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
        if groups is None:
            spread = _over_rows(fitted, model, factor, jackknife)
        else:
            spread = (_jackknife_over_groups if jackknife else _sandwich_over_groups)(model, factor)
    if not np.isfinite(spread.matrix).all():
        raise overflow()
    covariance = (spread.matrix + spread.matrix.T) / 2
    if jackknife:
        consequence = "The errors of the coefficients that depend on it are NaN."
        warn_of_undetermined(int(spread.units), "row" if groups is None else "group", consequence)
    else:
        covariance *= _small_sample_factor(post, spread.units)
    unknown = model.depends_on(spread.loose).sum(axis=0) > 0
    unknown[fitted.solution.dependent] = True
    covariance[unknown] = covariance[:, unknown] = np.nan
    return covariance[1:, 1:].copy()
