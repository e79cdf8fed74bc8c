"""Who is compared with whom, by the weights that an estimate implies."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from eqk._design.label_checks import check_groups
from eqk._influence.one_estimate import one_estimate
from eqk._influence.other_columns import also_reading, as_stored, find_column, has_levels
from eqk._labels import Codebook
from eqk._labels.codebook import sorted_levels
from eqk._labels.keys import CrossedKeys
from eqk._labels.values import level_array
from eqk._matrix.grouping import GroupTotals, require_group_room
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.posterior import Posterior, model_of
from eqk._rows import Chunk, Column
from eqk._support.errors import RankWarning, listing, warn
from eqk._support.exporting import make_frame

_LEAST_ROUNDING = 1e-10  # of a typical weight, or of a sum of many: what cannot be told from 0
_OWN_SUMS = 7  # for each arm, ahead of those of the columns


def _require_values(chunk: Chunk, is_bad: Array, argument: str, column: Column | None) -> None:
    if is_bad.any():
        place = chunk.place(int(is_bad.argmax()), column)
        raise ValueError(
            f"{argument} has a missing or infinite value in {place}. That row counts in the "
            "estimate, so the balance cannot leave it out. Fill it."
        )


def _by_level(column: Column, arms: Codebook, cells: GroupTotals) -> dict[str, Array]:
    """Turn the sums of each pair of an arm and a level into those of each level, by arm."""
    pairs = cells.book.keys()
    assert isinstance(pairs, CrossedKeys)
    levels = Codebook.of(sorted_levels(pairs.parts[1]))
    require_group_room(len(arms), 2 * len(levels), 3)
    sums = np.zeros((len(levels), len(arms), 2))
    sums[levels.find(pairs.parts[1]), arms.find(pairs.parts[0])] = cells.sums
    return {f"{column}={level}": own for level, own in zip(levels.levels(), sums, strict=True)}


def _table(arms: list[Any], sums: Array, columns: dict[str, Array], rounding: float) -> Any:
    count, given, total, squares, magnitude, positive, negative = sums[:, :_OWN_SUMS].T
    cancels = np.abs(total) <= rounding * magnitude
    if cancels.any():
        warn(
            f"The implied weights sum to 0 in arm {listing(np.compress(cancels, arms).tolist())}, "
            "so they give no mean and no sign there, and those are NaN. The estimate does not "
            "compare such an arm with another: let `by` be the treatment.",
            RankWarning,
        )
    divisor = np.where(cancels, np.nan, total)
    table = {
        "arm": level_array(arms),
        "rows": count.astype(np.int64),
        "weight_sum": total,
        "effective_rows": divisor**2 / squares,
        "wrong_sign": np.where(cancels, np.nan, np.where(total > 0, negative, positive) / count),
    }
    for name, own in columns.items():
        table[f"before[{name}]"], table[f"after[{name}]"] = own[:, 0] / given, own[:, 1] / divisor
    return make_frame(**table)


def balance(
    post: Posterior,
    query: Any,
    X: Any,
    *,
    by: Any,
    columns: Any,
    weights: Any = None,
    offset: Any = None,
) -> Any:
    """Return what an estimate's implied weights make of each arm, in one pass.

    The estimate is Σ sₙ·tₙ, and the sₙ are its implied weights. Only rows that counted in the fit
    count here, and each of them must have an arm and a value in every column.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    query : str, row or query
        A coefficient's name, one row to predict at, or a query of one row.
    X, weights, offset
        The training rows, in any order.
    by : column or array
        Each row's arm: a column's name or position, or a label for each row.
    columns : column or list of columns
        What to take the means of, by name or position. They need not be features.

    Returns
    -------
    table
        A row for each arm, in sorted order: `arm`, `rows`, `weight_sum` (Σs), `effective_rows`
        ((Σs)²/Σs²) and `wrong_sign` (the share of rows whose s is against the sign of Σs). Then,
        for each column x, `before[x]` (its mean, under `weights`) and `after[x]` (Σs·x/Σs).
        A column of text or categories gives each level's share, as `before[x=level]`.
    """
    if by is None:
        raise TypeError("by must be a column or an array, not None.")
    model = model_of(post)
    rows = model.rows(X, None, weights, offset, wants_y=False)
    if model.response.lacks_targets and not rows.has("y"):
        raise ValueError(
            "The fit dropped rows for a missing target, and balance cannot tell which. Name the "
            "target as a column of X in the fit, or fit without those rows."
        )
    is_list = isinstance(columns, Iterable) and not isinstance(columns, str)
    named = [find_column(rows, "columns", column) for column in (columns if is_list else [columns])]
    wanted = list(dict.fromkeys(rows.source.schema.expanded(named)))
    arm = find_column(rows, "by", by) if isinstance(by, str | numbers.Integral) else None
    training = model.training(rows.beside(groups=by) if arm is None else rows)
    read = wanted if arm is None else [*wanted, arm]
    training = dataclasses.replace(training, rows=also_reading(training.rows, read))
    labelled = [column for column in wanted if has_levels(rows, column)]
    numeric = [column for column in wanted if column not in labelled]
    with one_blas_thread:
        gains, variance = one_estimate(post, query)
    recipe = training.recipe
    rounding = max(_LEAST_ROUNDING, model.solution.error)
    negligible = rounding * np.sqrt(variance / (model.sums.gram.weight or 1))

    def task(chunk: Chunk, block: Block) -> tuple[list[GroupTotals], Tally | None]:
        kernel = np.empty(chunk.n)
        outcome = kernels().project(
            block._replace(scale=None), gains[:, None], kernel[:, None], np.nan
        )
        tally = recipe.check(outcome, chunk)
        given = np.ones(chunk.n) if block.weights is None else block.weights.astype(np.float64)
        counts = ~np.isnan(kernel) & (given > 0)
        own, labels = as_stored(chunk), Codebook()
        keys = chunk.group_keys() if arm is None else own.keys(arm)
        codes = labels.add(keys)
        _require_values(own, counts & (codes < 0), "by", arm)
        require_group_room(len(labels), _OWN_SUMS + 2 * len(numeric), 2)
        codes, kernel, given = codes[counts], kernel[counts], given[counts]
        s = given * kernel
        terms = [None, given, s, s**2, np.abs(s), kernel > negligible, kernel < -negligible]
        s[np.abs(kernel) <= negligible] = 0
        sums = [np.bincount(codes, term, len(labels)) for term in terms]
        for column in numeric:
            x = own.matrix([column])[:, 0]
            _require_values(own, counts & ~np.isfinite(x), chunk.name, column)
            sums += [np.bincount(codes, by_row * x[counts], len(labels)) for by_row in (given, s)]
        found = [GroupTotals(labels, np.stack(sums, axis=1, dtype=np.float64))]
        for column in labelled:
            _require_values(own, counts & own.keys(column).missing(), chunk.name, column)
            pairs = CrossedKeys([keys, own.keys(column)])[np.flatnonzero(counts)]
            found.append(GroupTotals.of(pairs, np.column_stack([given, s])))
        return found, tally

    work = training.work(10 + len(wanted), temporaries=12)
    totals = training.fold(task, lambda a, b: list(map(GroupTotals.absorb, a, b)), work)
    if totals is None:
        raise ValueError("X has no rows, so there are no arms to compare.")
    book, sums = totals[0].sorted()
    check_groups(training.rows if arm is None else rows.beside(groups=arm), book)
    require_group_room(len(book), sums.shape[1], 3)  # as they become a table
    parts = {
        column: {str(column): sums[:, _OWN_SUMS + 2 * j :][:, :2]}
        for j, column in enumerate(numeric)
    }
    for column, cells in zip(labelled, totals[1:], strict=True):
        parts[column] = _by_level(column, book, cells)
    arms, present = book.levels(), np.flatnonzero(sums[:, 0])
    shown = {name: own[present] for column in wanted for name, own in parts[column].items()}
    return _table([arms[i] for i in present], sums[present], shown, rounding)
