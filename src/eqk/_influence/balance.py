"""Who is compared with whom, by the weights that an estimate implies."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from eqk._design.label_checks import check_groups
from eqk._influence.one_estimate import one_estimate
from eqk._labels import Codebook
from eqk._labels.values import level_array
from eqk._matrix.grouping import GroupTotals, require_group_room
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Tally
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.posterior import Posterior, model_of
from eqk._rows import Chunk, Column
from eqk._rows.derived import hint, is_readable, underlying
from eqk._sources import Rows
from eqk._support.errors import RankWarning, listing, warn
from eqk._support.exporting import make_frame

_LEAST_ROUNDING = 1e-10  # of a typical weight, or of a sum of many: what cannot be told from 0
_OWN_SUMS = 7  # for each arm, ahead of those of the columns


def _column(rows: Rows, argument: str, given: Any) -> Column:
    """Return a column, given by name or by position, as the source knows it."""
    schema = rows.source.schema
    if isinstance(given, str):
        if not schema.named:
            raise ValueError(f"{argument} names {given!r}, but X is not a table. Give a position.")
        if not is_readable(given, schema.names):
            advice = hint(given, schema.columns)
            raise ValueError(f"{argument} names {given!r}, but X has no such column.{advice}")
        return given
    if isinstance(given, bool) or not isinstance(given, numbers.Integral):
        raise TypeError(f"{argument} takes names or positions, not {type(given).__name__}.")
    if str(given) in schema.names:  # a label, as in pandas
        return str(given)
    if not -len(schema.columns) <= int(given) < len(schema.columns):
        raise ValueError(f"{argument} has {given}, but X has {len(schema.columns):,} columns.")
    return schema.columns[int(given)]


def _also_reading(rows: Rows, columns: list[Column]) -> Rows:
    """Have a table's passes read these columns beside the model's."""
    if rows.needed is None or not rows.schema.named:
        return rows
    stored = underlying(columns, rows.source.schema.names)
    return dataclasses.replace(rows, needed=list(dict.fromkeys([*rows.needed, *stored])))


def _require_values(chunk: Chunk, is_bad: Array, argument: str, column: Column | None) -> None:
    if is_bad.any():
        place = chunk.place(int(is_bad.argmax()), column)
        raise ValueError(
            f"{argument} has a missing or infinite value in {place}. That row counts in the "
            "estimate, so the balance cannot leave it out. Fill it."
        )


def _table(arms: list[Any], sums: Array, columns: list[Column], rounding: float) -> Any:
    count, given, total, squares, magnitude, positive, negative = sums[:, :_OWN_SUMS].T
    cancels = np.abs(total) <= rounding * magnitude
    if cancels.any():
        warn(
            f"The implied weights sum to 0 in arm {listing([*np.compress(cancels, arms).tolist()])}"
            ", so they give no mean and no sign there, and those are NaN. The estimate does not "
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
    for j, column in enumerate(columns):
        table[f"before[{column}]"] = sums[:, _OWN_SUMS + 2 * j] / given
        table[f"after[{column}]"] = sums[:, _OWN_SUMS + 2 * j + 1] / divisor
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
    named = [_column(rows, "columns", column) for column in (columns if is_list else [columns])]
    wanted = list(dict.fromkeys(rows.source.schema.expanded(named)))
    arm = _column(rows, "by", by) if isinstance(by, str | numbers.Integral) else None
    training = model.training(rows.beside(groups=by) if arm is None else rows)
    read = wanted if arm is None else [*wanted, arm]
    training = dataclasses.replace(training, rows=_also_reading(training.rows, read))
    with one_blas_thread:
        gains, variance = one_estimate(post, query)
    recipe = training.recipe
    rounding = max(_LEAST_ROUNDING, model.solution.error)
    negligible = rounding * np.sqrt(variance / (model.sums.gram.weight or 1))

    def task(chunk: Chunk, block: Block) -> tuple[GroupTotals, Tally | None]:
        kernel = np.empty(chunk.n)
        outcome = kernels().project(
            block._replace(scale=None), gains[:, None], kernel[:, None], np.nan
        )
        tally = recipe.check(outcome, chunk)
        given = np.ones(chunk.n) if block.weights is None else block.weights.astype(np.float64)
        counts = ~np.isnan(kernel) & (given > 0)
        # The columns are the source's own, whatever names the model has for them.
        own = Chunk(chunk.frame, {}, chunk.start, chunk.numbers, chunk.name, None, chunk.origin)
        labels = Codebook()
        codes = labels.add(chunk.group_keys() if arm is None else own.keys(arm))
        _require_values(own, counts & (codes < 0), "by", arm)
        require_group_room(len(labels), _OWN_SUMS + 2 * len(wanted), 2)
        codes, kernel, given = codes[counts], kernel[counts], given[counts]
        s = given * kernel
        terms = [None, given, s, s**2, np.abs(s), kernel > negligible, kernel < -negligible]
        s[np.abs(kernel) <= negligible] = 0
        sums = [np.bincount(codes, term, len(labels)) for term in terms]
        for column in wanted:
            x = own.matrix([column])[:, 0]
            _require_values(own, counts & ~np.isfinite(x), chunk.name, column)
            sums += [np.bincount(codes, by_row * x[counts], len(labels)) for by_row in (given, s)]
        return GroupTotals(labels, np.stack(sums, axis=1, dtype=np.float64)), tally

    work = training.work(10 + len(wanted), temporaries=12)
    totals = training.fold(task, GroupTotals.absorb, work)
    if totals is None:
        raise ValueError("X has no rows, so there are no arms to compare.")
    book, sums = totals.sorted()
    check_groups(training.rows if arm is None else rows.beside(groups=arm), book)
    require_group_room(len(book), sums.shape[1], 3)  # as they become a table
    arms = book.levels()
    present = np.flatnonzero(sums[:, 0])
    return _table([arms[i] for i in present], sums[present], wanted, rounding)
