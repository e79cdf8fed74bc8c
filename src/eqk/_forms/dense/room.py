"""Refusing M×M matrices that would not fit in memory."""

from eqk._design.design import Design
from eqk._rows import Column
from eqk._support.machine import in_units, require_memory

MATRICES_HELD = 8  # at the peak of a fit
_SURE_TO_FIT = 1 << 19  # bytes of one such matrix


def require_dense_room(
    design: Design,
    apart: Column | None = None,
    n_rows: int | None = None,
    *,
    n_targets: int = 1,
    count: int = MATRICES_HELD,
    beside: int = 0,
) -> None:
    """Refuse `count` M×M matrices that cannot fit `beside` so many more bytes.

    The design may be what is left of one whose category is kept `apart`.
    """
    size = matrix_bytes(design, n_targets)
    if size > _SURE_TO_FIT:
        widest = max(design.parts, key=lambda part: part.size)
        what = f"A model of {design.width:,} features"
        if n_rows is not None:
            what = f"A model of {n_rows:,} rows and {design.width:,} features"
        advice = f"{widest.title} has {widest.size:,} of the features; use fewer."
        if n_targets > design.width:
            what, advice = f"{what} and {n_targets:,} targets", "Fit fewer targets at a time."
        if apart is not None:
            what += f" beside the levels of {apart!r}, the one category that is kept apart,"
        what += f" needs {count} M×M matrices of {in_units(size)} each, which"
        require_memory(count * size + beside, what, advice)


def matrix_bytes(design: Design, n_targets: int) -> int:
    """Return the size of a Gram matrix."""
    return 8 * design.layout.order * (design.layout.depth + n_targets)
