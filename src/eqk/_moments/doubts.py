"""What a pass shows to be doubtful about its input."""

from eqk._errors import DataWarning, warn
from eqk.basis._design import Design


def doubt_levels(design: Design, before: Design) -> None:
    """Warn of levels that are likely mistakes, among those that were not known `before`."""
    for levels, earlier in zip(design.categories, before.categories, strict=True):
        if not len(earlier.book):
            earlier.doubt(levels.book)
        elif levels.book is not earlier.book:
            earlier.doubt(earlier.unknown(levels.book.keys()))


def doubt_absent_weights(column: str) -> None:
    """Warn that rows without weights are joining rows that had them in this column."""
    warn(
        f"The model was fitted with weights={column!r}, but the new rows have none, so each gets "
        f"weight 1. Pass weights={column!r}; or an array of ones, if that is what you mean.",
        DataWarning,
    )


def doubt_incomplete_targets(count: int) -> None:
    """Warn of rows whose other targets were dropped along with a missing one."""
    if count:
        warn(
            f"{count:,} of the rows lacked some targets but not all, and were dropped for every "
            "target, since the targets share one smoother. Fit each alone to keep those rows.",
            DataWarning,
        )
