"""Covariances of the coefficients that do not trust the noise model."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block, Tally, dense_block
from eqk._data import Chunk
from eqk._data.codebook import Codebook
from eqk._data.labels import check_groups
from eqk._engine import one_blas_thread
from eqk._errors import RankWarning, one_of, overflow, warn
from eqk._influence.census import Census, checked_groups
from eqk._influence.confined import Confined
from eqk._influence.deletion import deletions
from eqk._influence.pile import Pile
from eqk._influence.training import RowModel, warn_of_undetermined
from eqk._matrix.covariance import has_very_sparse_rows
from eqk._matrix.factor import Factor
from eqk._matrix.grouping import GroupTotals
from eqk._moments.gram import Gram
from eqk._posterior.model import Model
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.rounding import hide_spoilt_errors
from eqk._solve.stopping import FEWEST_SPARE

_WELL_CONDITIONED = 1e3  # up to here, squaring before whitening keeps ten digits
_LEAST_SCORE = 1e-150  # so that a group whose residuals are all zero is still counted
_MOVES_AT_ONCE = 256  # groups in one product; each alone would cost M², at the speed of memory
_SUMS_AT_ONCE = 4096  # groups, which bounds the copies that are made of their sums

_Values = Callable[[Chunk, Block], Array]  # one for each row; NaN if it was dropped


class _Scatter(NamedTuple):
    """Σ δ·δᵀ over rows or groups, for the coefficients of z."""

    matrix: Array
    units: float  # for a sandwich, those that count; for a jackknife, those of leverage 1
    loose: Array  # the directions that one of them alone determines


def _squaring_loses_digits(model: Model, factor: Factor) -> bool:
    """Whether S·G·S cancels for some coefficient, as it does where a prior alone holds a sum."""
    if model.solution.condition > _WELL_CONDITIONED:
        return True
    gram, gains = model.sums.dense, model.solution.covariance.matrix()
    gains[0] += (gram.shift[: gram.depth] - factor.recipe.shift[: gram.depth]) @ gains
    gains = gains[:, 1:] / np.maximum(gains.diagonal()[1:], np.finfo(float).tiny) ** 0.5
    summands = gram.inputs.diagonal() @ np.square(gains)
    sums = np.einsum("ij,ij->j", gains, gram.inputs @ gains)
    return bool((summands > _WELL_CONDITIONED**2 * sums).any())


def _over_rows(model: Model, row_model: RowModel, factor: Factor, jackknife: bool) -> _Scatter:
    """δ = β·S·z·ω·e, which the jackknife divides by 1 − h."""
    recipe, whiten, rank = factor.recipe, factor.whitener(), factor.rank
    beta = model.solution.betas[0]
    careful, scale = _squaring_loses_digits(model, factor), beta**0.5
    # Whitening would fill very sparse rows, which are sooner summed in double-double.
    precise = careful and has_very_sparse_rows(row_model.design)
    whitens_first = careful and not precise

    def task(chunk: Chunk, block: Block) -> tuple[tuple[Gram, Array], Tally | None]:
        leverage, pulls = np.empty((2, chunk.n))
        tally = row_model.measure(chunk, block, leverage, pulls)
        block, loose = block.plain(), np.empty((0, rank))
        pulls *= scale if block.weights is None else scale * block.weights.astype(np.float64)
        if jackknife:
            pulls /= np.where(leverage == 1, np.inf, 1 - leverage)
        if len(ones := np.flatnonzero(leverage == 1)):
            part, loose = chunk.part(ones, 0), np.empty((len(ones), rank))
            whiten(part, recipe.block(part).plain(), loose)
        if whitens_first:
            whiten(chunk, block, rows := np.empty((chunk.n, rank)))
            block = dense_block(rows)
        with np.errstate(over="ignore"):
            gram, outcome = Gram.of(block._replace(y=None, weights=pulls**2), precise=precise)
        recipe.check(outcome, chunk)
        return (gram, loose), tally

    def merge(a: tuple[Gram, Array], b: tuple[Gram, Array]) -> tuple[Gram, Array]:
        return a[0].absorb(b[0]), np.vstack([a[1], b[1]])

    cost = Gram.cost(factor.depth, rank if whitens_first else row_model.design.nonzeros)
    cost["flops"] *= 3
    work = row_model.design.work(temporaries=3 + rank if whitens_first else 3, **cost)
    depth = rank + 1 if whitens_first else factor.depth
    gram, loose = factor.fold(task, merge, work) or (Gram.empty(depth), np.empty((0, rank)))
    # From the Gram matrix's own shifted columns to whitened features.
    root = row_model.covariance.colour(np.eye(rank))
    to_whitened = np.eye(rank + 1, rank, -1) if whitens_first else root.copy()
    to_whitened[0] += (gram.shift - (0 if whitens_first else recipe.shift))[:-1] @ to_whitened
    if precise:
        if not np.isfinite(gram.inputs).all():
            raise overflow()
        rows = gram.triangle().inputs @ to_whitened
        meat = rows.T @ rows / beta
    else:
        meat = to_whitened.T @ gram.inputs @ to_whitened / beta
    loose /= np.linalg.norm(loose, axis=1, keepdims=True)
    count = len(loose) if jackknife else model.sums.gram.effective
    return _Scatter(root @ meat @ root.T, count, loose @ root.T)


def _jackknife_over_groups(row_model: RowModel, factor: Factor) -> _Scatter:
    matrix, owners = np.zeros((factor.depth, factor.depth)), set()
    loose, waiting = [matrix[:0]], [matrix[:0]]

    def add_waiting() -> None:
        moves = np.vstack([matrix[:0], *waiting])
        matrix[:] += moves.T @ moves
        waiting.clear()

    for found in deletions(row_model, factor, Census.of(factor)):
        owners.update(found.owners.tolist())
        loose.append(found.loose)
        waiting.append(found.moves[..., 0])
        if sum(map(len, waiting)) >= _MOVES_AT_ONCE:
            add_waiting()
    add_waiting()
    return _Scatter(matrix, len(owners), np.vstack(loose))


def _sums_by_group(factor: Factor, census: Census | None, values: _Values) -> Iterator[Array]:
    """Yield some groups at a time: Σ ω·v·z for the rows' `values` v, and then Σ ω·|v|."""
    recipe, order = factor.recipe, factor.depth + 1

    def table(chunk: Chunk, block: Block, codes: Array, count: int) -> tuple[Array, Tally | None]:
        operand, sums = values(chunk, block), np.zeros((count, order))
        tally = recipe.check(kernels().group_sums(block, codes, operand, sums), chunk)
        sizes = np.maximum(np.abs(operand), _LEAST_SCORE)
        if block.weights is not None:
            sizes *= block.weights
        counted = sizes > 0
        sums[:, -1] = np.bincount(codes[counted], sizes[counted], count)  # in the target's place
        return sums, tally

    def totals_of(chunk: Chunk, block: Block) -> tuple[GroupTotals, Tally | None]:
        labels = Codebook()
        codes = labels.add(checked_groups(chunk, recipe))
        sums, tally = table(chunk, block, codes, len(labels))
        return GroupTotals(labels, sums), tally

    def pile_of(chunk: Chunk, block: Block) -> tuple[Pile, Tally | None]:
        assert census is not None
        groups, codes = np.unique(census.codes(chunk), return_inverse=True)
        sums, tally = table(chunk, block, codes.astype(np.int32), len(groups))
        counted = sums[:, -1] > 0
        return Pile(groups[counted], sums[counted], partial(np.sum, axis=1, keepdims=True)), tally

    work = factor.work(2, temporaries=4 + order)
    if census is not None and (batches := census.batches(1, order)).any():
        for pile in census.folds(factor, pile_of, work, batches):
            for _, rows, index in pile.stacks():
                yield rows[index].sum(axis=1)
    elif (totals := factor.fold(totals_of, GroupTotals.absorb, work)) is not None:
        if census is None:
            check_groups(factor.rows, totals.book)
        sums = totals.sorted()[1]
        yield from np.split(sums, range(_SUMS_AT_ONCE, len(sums), _SUMS_AT_ONCE))


def _sandwich_over_groups(model: Model, row_model: RowModel, factor: Factor) -> _Scatter:
    """δ = β·S·Σ z·ω·e."""
    gram, shift = model.sums.dense, factor.recipe.shift
    census = Census.of(factor) if factor.rows.source.replayable else None

    def residuals(chunk: Chunk, block: Block) -> Array:
        row_model.residuals(chunk, block, out := np.empty((chunk.n, 1)))
        return out[:, 0]

    def arbitrary(chunk: Chunk, block: Block) -> Array:
        values = np.random.default_rng(0).uniform(1, 2, chunk.n)
        return np.where(np.isnan(residuals(chunk, block)), np.nan, values)

    matrix, count, confined = np.zeros((factor.depth, factor.depth)), 0, Confined(gram, shift)
    for sums in _sums_by_group(factor, census, residuals):
        count += int(np.count_nonzero(sums[:, -1]))
        moves = row_model.covariance.times(sums[:, :-1])
        matrix += moves.T @ moves
        confined.see(sums)
    columns, loose = confined.flat(row_model)
    if len(columns) and census is not None:  # scores also vanish where the rows are fitted exactly
        confined = Confined(gram, shift, columns)
        for sums in _sums_by_group(factor, census, arbitrary):
            confined.see(sums)
        loose = confined.flat(row_model)[1]
    return _Scatter(matrix, count, loose)


def _small_sample_factor(post: Posterior, units: float) -> float:
    """G/(G − 1)·(N − 1)/(N − dof), which is N/(N − dof) where each row is a group."""
    if units < 2:
        raise ValueError(f"A sandwich needs at least two groups or rows that count, not {units:g}.")
    if post.effective_rows - post.dof < FEWEST_SPARE:
        raise ValueError(
            'A sandwich needs more rows than the fit has degrees of freedom. Use kind="jackknife".'
        )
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
        The fitted model, of one target.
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
        NaN for a coefficient that rests on one row or group alone. Pass it to
        `post.summary(covariance=...)`.
    """
    jackknife = one_of("kind", kind, ("jackknife", "sandwich")) == "jackknife"
    model = model_of(post)
    model.require_one_target("robust_covariance")
    model = model.in_dense_form("robust_covariance")
    factor = model.factor(model.rows_with_y(X, y, weights).beside(groups=groups))
    row_model = RowModel.of(model.solution)
    with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
        if groups is None:
            scatter = _over_rows(model, row_model, factor, jackknife)
        elif jackknife:
            scatter = _jackknife_over_groups(row_model, factor)
        else:
            scatter = _sandwich_over_groups(model, row_model, factor)
    if not np.isfinite(scatter.matrix).all():
        raise overflow()
    covariance = (scatter.matrix + scatter.matrix.T) / 2
    unknown = row_model.depends_on(scatter.loose).sum(axis=0) > 0
    unit = "row" if groups is None else "group"
    if jackknife:
        consequence = "The errors of the coefficients that depend on it are NaN."
        warn_of_undetermined(int(scatter.units), unit, consequence)
    else:
        covariance *= _small_sample_factor(post, scatter.units)
        if count := np.count_nonzero(unknown[1:]):
            warn(
                f"The sandwich error is undetermined, and NaN, for {count:,} of the coefficients. "
                f"Each rests on one {unit} alone, whose residuals cannot show its noise.",
                RankWarning,
            )
    unknown[model.solution.dependent] = True
    covariance[unknown] = covariance[:, unknown] = np.nan
    columns, covariance = model.solution.covariance.matrix()[:, 1:], covariance[1:, 1:].copy()
    hide_spoilt_errors(model, columns, columns[1:].diagonal(), covariance[..., None])
    return covariance
