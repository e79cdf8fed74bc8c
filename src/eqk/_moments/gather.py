"""The pass that makes moments, and the choice between plain and double-double sums."""

import enum
import functools
from typing import Any

import numpy as np

from eqk._data import Chunk, Rows, open_rows
from eqk._engine import fold, one_blas_thread
from eqk._errors import one_of
from eqk._moments.audit import Audit
from eqk._moments.doubts import doubt_default_basis, doubt_levels
from eqk._moments.gram import Gram
from eqk._moments.value import Moments, require_room
from eqk.basis import Basis, Categorical, Linear
from eqk.basis._basis import settle
from eqk.basis._design import Design


class Route(enum.Enum):
    """How rows are summed. A small chunk is summed precisely on any route."""

    FAST = enum.auto()
    STABLE = enum.auto()
    # For rows that cannot be read again: each chunk fast if that keeps its digits. Errors are then
    # small beside every direction of each chunk's matrix, and so beside every direction of the sum.
    WATCHED = enum.auto()


def drops_missing(missing: Any) -> bool:
    """Check the argument of that name."""
    return one_of("missing", missing, ("raise", "drop")) == "drop"


def training_rows(X: Any, y: Any, weights: Any) -> Rows:
    """Open rows that must have a target."""
    rows = open_rows(X, y=y, weights=weights)
    if not rows.has("y"):
        raise TypeError("y is required: an array or a column name, unless X yields (X, y) batches.")
    return rows


def _default_basis(rows: Rows) -> Basis:
    columns, text = rows.schema.columns, rows.schema.text
    if not text.intersection(columns):
        return Linear()
    rows.warn_of_index([column for column in columns if column in text])
    terms = [Linear()] if not text.issuperset(columns) else []
    return Basis([*terms, *(Categorical(column) for column in columns if column in text)])


def prepare(basis: Any, rows: Rows, drop: bool) -> tuple[Design, Rows]:
    """Settle a basis, or the default one, on training rows."""
    if basis is None:
        basis = _default_basis(rows)
    elif not isinstance(basis, Basis):
        raise TypeError(f"basis must be terms of eqk.basis joined with +, not {basis!r}.")
    require_room(Design(basis.terms, (), False))  # the sizes that were asked for, before any pass
    design, rows = settle(basis, rows, drop=drop, levels=False)
    require_room(design)
    return design, rows


def is_accurate(moments: Moments) -> bool:
    """Return whether the moments would serve least squares, the hardest use they may be put to."""
    gram, design = moments._gram, moments._design
    # A term whose features sum to one repeats the constant by construction.
    repeats = [
        part.span.start + int(np.argmax(gram.diagonal[part.span]))
        for part in design.parts
        if part.sums_to_one and part.size
    ]
    return gram.resolves(repeats)


def _with_levels_of(chunk: Chunk, design: Design, drop: bool, extend: bool) -> Design:
    """Add the chunk's levels, so that finding them takes no pass of its own."""
    design.recognise(chunk)
    categories = []
    for levels in design.categories:
        if levels.is_listed and not extend:
            why = "which is not among its levels."
            design.refuse_unseen(chunk, levels.column, levels.codes(chunk), drop, why)
        else:
            levels = levels.widened(chunk.labels(levels.column).levels)
        categories.append(levels)
    require_room(design := design.with_categories(categories))
    return design


def gather(rows: Rows, design: Design, route: Route, drop: bool, extend: bool = False) -> Moments:
    """Make one pass. With `extend`, even a term whose levels were listed takes new ones."""
    weights = rows.sides.get("weights")
    weights_column = weights if isinstance(weights, str) else None

    def task(chunk: Chunk) -> Moments:
        own = _with_levels_of(chunk, design, drop, extend) if design.labelled else design
        order = own.width + 2
        block = own.block(chunk, np.zeros(order), drop=drop)
        lacks_targets = drop and block.y is not None and bool(np.isnan(block.y).any())

        def measure(precise: bool) -> Moments:
            gram, outcome = Gram.of(block, precise=precise)
            own.check(outcome, chunk, drop=drop)
            return Moments(own, gram, drop, lacks_targets, weights_column)

        moments = measure(route is Route.STABLE or (chunk.alone and Gram.is_small(chunk.n, order)))
        return measure(True) if route is Route.WATCHED and not is_accurate(moments) else moments

    order = design.width + 2
    work = design.work(**Gram.cost(order, design.nonzeros))
    # A table in memory has one type a column, but batches and partitions need not agree.
    across_batches = functools.partial(Moments._absorb_foreign, name=rows.name)
    moments = fold(rows, task, Moments._absorb if rows.in_memory else across_batches, work)
    if moments is None:
        moments = Moments(design, Gram.empty(order), drop, False)
    if design.labelled:
        moments = moments._without_unused(design)
    check_range(moments)
    return moments


def check_range(moments: Moments) -> None:
    """Refuse columns whose squares float64 cannot hold."""
    gram, design = moments._gram, moments._design
    huge, tiny = gram.overflowed(), gram.underflowed()
    if tiny:  # a bump far from its centre is rightly zero
        scaled = [part.span for part in design.parts if not part.is_smooth]
        tiny = [j for j in tiny if j > design.width or any(s.start <= j < s.stop for s in scaled)]
    if gram.count and gram.weight < 1e-200:
        tiny = [0]
    for columns, fault in (
        (huge, "large: their squares overflow"),
        (tiny, "small: their squares underflow"),
    ):
        if len(columns):
            names = ["weights", *(f"X, feature {n!r}," for n in moments.basis.feature_names), "y"]
            raise ValueError(f"The values of {names[columns[0]]} are too {fault}. Rescale them.")


def gather_again(rows: Rows, first: Moments, design: Design, extend: bool = False) -> Moments:
    """Repeat a pass on the stable route, and check that it saw the same rows."""
    second = gather(rows, design, Route.STABLE, first._drop, extend)
    if second._design.width != first._design.width or not Audit(first).matches(second._gram):
        raise ValueError(
            f"{rows.name} changed between passes. A function must return the same rows each time."
        )
    return second


def gather_for_any_use(rows: Rows, design: Design, drop: bool, extend: bool = False) -> Moments:
    """Return moments that keep their digits whatever prior they later meet."""
    if not rows.source.replayable:
        return gather(rows, design, Route.WATCHED, drop, extend)
    moments = gather(rows, design, Route.FAST, drop, extend)
    return moments if is_accurate(moments) else gather_again(rows, moments, design, extend)


def accumulate(
    X: Any,
    y: Any = None,
    *,
    basis: Basis | None = None,
    weights: Any = None,
    missing: str = "raise",
) -> Moments:
    """Reduce rows to their moments, ΦᵀΩΦ, ΦᵀΩt and tᵀΩt, to be merged with `+` and fitted later.

    Parameters
    ----------
    X, y, basis, weights, missing
        As for `fit`. Parts that are to be merged need the same settled basis, though each may
        have levels that the others lack.

    Returns
    -------
    Moments
    """
    drop = drops_missing(missing)
    with one_blas_thread:
        design, rows = prepare(basis, training_rows(X, y, weights), drop)
        moments = gather_for_any_use(rows, design, drop)
    doubt_levels(moments._design, design)
    if basis is None:
        doubt_default_basis(moments._design, moments.n_rows)
    return moments
