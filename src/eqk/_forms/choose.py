"""Which form holds a design's sums, and whether there is room for it."""

from collections.abc import Sequence

from eqk._design.design import Design
from eqk._design.products import only_copies
from eqk._design.split import Split, level_parts
from eqk._forms.levels.level_gram import LevelGram
from eqk._numerics.moments.summed import Summed
from eqk._rows import Column
from eqk._support.machine import in_units, require_memory

LEAST_ELIMINATED = 400  # features of one category; with fewer, the dense form is as quick
LEAST_WIDE = 400  # features; with fewer, the dense form is quick however few the rows are
WIDEST_QUICK = 2000  # features; with more, the dense form may take minutes
_MATRICES_HELD = 8  # at the peak of a fit
_SURE_TO_FIT = 1 << 19  # bytes of one such matrix
_BYTES_A_FEATURE = 400  # for the vectors beside held rows


def level_counts(design: Design) -> dict[Column, int]:
    """Return the number of levels of each column that has enough features to be eliminated."""
    if design.width < LEAST_ELIMINATED:
        return {}
    return {
        column: len(parts[0].categories[0])
        for column, parts in level_parts(design).items()
        if sum(part.size for part in parts) >= LEAST_ELIMINATED
    }


def best_split(design: Design) -> Split | None:
    """Return the design split at its widest category, if to eliminate that one pays."""
    counts = level_counts(design)
    if not counts:
        return None
    return Split(design, min(counts, key=lambda column: (-counts[column], str(column))))


def is_wide(design: Design, n_rows: int | None) -> bool:
    """Return whether to hold the rows: they are fewer than the features that would be dense."""
    if n_rows is None or design.width < LEAST_WIDE:
        return False
    split = best_split(design)
    width = (design if split is None else split.rest).width
    return width >= LEAST_WIDE and 0 < n_rows < width


def without_columns(design: Design) -> Design:
    """Return the terms other than `Linear`, whose priors may take square matrices in any form."""
    return design.with_terms(term for term in design.terms if not only_copies(term))


def require_room(design: Design, n_rows: int | None = None) -> None:
    """Refuse a model that cannot fit in memory, in its best form. Only counted rows are held."""
    if n_rows is not None and is_wide(design, n_rows):
        require_room(without_columns(design))
        require_held_room(design, n_rows)
        return
    split = best_split(design)
    require_dense_room(design if split is None else split.rest, split, n_rows)


def require_held_room(design: Design, n_rows: int) -> None:
    """Refuse rows that cannot be held, along with their N×N matrices."""
    entries = design.nonzeros if design.sparse else design.width
    require_memory(
        8 * n_rows * (entries + _MATRICES_HELD * n_rows) + _BYTES_A_FEATURE * design.width,
        f"A model of {n_rows:,} rows and {design.width:,} features needs the rows and "
        f"{_MATRICES_HELD} N×N matrices of {in_units(8 * n_rows**2)} each, which",
        "Either the rows or the features must be fewer.",
    )


def require_dense_room(
    design: Design,
    split: Split | None = None,
    n_rows: int | None = None,
    *,
    n_targets: int = 1,
    count: int = _MATRICES_HELD,
    beside: int = 0,
) -> None:
    """Refuse `count` M×M matrices that cannot fit `beside` so many more bytes.

    The design may be the rest of a split.
    """
    size = _matrix_bytes(design, n_targets)
    if size > _SURE_TO_FIT:
        widest = max(design.parts, key=lambda part: part.size)
        what = f"A model of {design.width:,} features"
        if n_rows is not None:
            what = f"A model of {n_rows:,} rows and {design.width:,} features"
        advice = f"{widest.title} has {widest.size:,} of the features; use fewer."
        if n_targets > design.width:
            what, advice = f"{what} and {n_targets:,} targets", "Fit fewer targets at a time."
        if split is not None:
            what += f" beside the levels of {split.column!r}, the one category that is kept apart,"
        what += f" needs {count} M×M matrices of {in_units(size)} each, which"
        require_memory(count * size + beside, what, advice)


def _matrix_bytes(design: Design, n_targets: int) -> int:
    return 8 * design.layout.order * (design.layout.depth + n_targets)


def require_solve_room(
    design: Design, gram: Summed, alphas: Sequence[float | None], *, stable: bool
) -> None:
    """Refuse a solve that cannot fit beside its sums. The counts are those of measured peaks."""
    n_targets = gram.n_targets
    if not isinstance(gram, LevelGram):
        count = 9 if stable else 6 if alphas.count(None) > 1 else 4
        require_dense_room(design, n_targets=n_targets, count=count)
        return
    split = gram.split
    learns = any(None in alphas[part.penalties] for part in split.parts)
    count = (26 if stable else 21) if learns else (11 if stable else 9)
    per_slot = (28 if learns else 16) * split.n_slots + 20 + 3 * n_targets
    of_levels = 8 * len(split.levels) * split.n_slots * per_slot
    of_rest = count * _matrix_bytes(split.rest, n_targets)
    if of_rest > of_levels:
        require_dense_room(split.rest, split, n_targets=n_targets, count=count, beside=of_levels)
    else:
        gram.require_room(of_levels + of_rest)
