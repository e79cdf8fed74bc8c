"""Which form holds a design's sums, and whether there is room for it."""

from eqk._data import Column
from eqk._machine import require_memory
from eqk.basis._design import Design
from eqk.basis._split import Split, level_parts

LEAST_ELIMINATED = 400  # features of one category; with fewer, the dense form is as quick
_MATRICES_HELD = 8  # at the peak of a fit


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


def require_room(design: Design) -> None:
    """Refuse a model whose dense part cannot fit in memory, in its best form."""
    split = best_split(design)
    require_dense_room(design if split is None else split.rest, split)


def require_dense_room(design: Design, split: Split | None = None) -> None:
    """Refuse dense M×M matrices that cannot fit in memory. They may be the rest of a split."""
    size = 8 * design.layout.order**2
    if size > 1 << 23:
        widest = max(design.parts, key=lambda part: part.size)
        what = f"A model of {design.width:,} features"
        if split is not None:
            what += f" beside the levels of {split.column!r}, the one category that is kept apart,"
        require_memory(
            _MATRICES_HELD * size,
            f"{what} needs {_MATRICES_HELD} M×M matrices of {size / 1e9:,.1f} GB each, which",
            f"{widest.title} has {widest.size:,} of the features; use fewer.",
        )
