"""What a pass shows to be doubtful about its input."""

from eqk._data.levels import doubt_categories, doubt_look_alikes
from eqk._errors import DataWarning, warn
from eqk.basis._design import Design


def doubt_levels(design: Design, before: Design) -> None:
    """Warn of levels that are likely mistakes, among those that were not known `before`."""
    for term, earlier in zip(design.terms, before.terms, strict=True):
        if term._reads_labels:
            new = [level for level in term.levels if level not in earlier._params]
            doubt_look_alikes(term._inputs[0], earlier._params, new)


def doubt_default_basis(design: Design, n_rows: int) -> None:
    """Warn of columns that became categories, though nobody chose that and they seem not to be."""
    for term in design.terms:
        if term._reads_labels:
            doubt_categories(term._inputs[0], term.levels, n_rows)


def doubt_absent_weights(column: str) -> None:
    """Warn that rows without weights are joining rows that had them in this column."""
    warn(
        f"The model was fitted with weights={column!r}, but the new rows have none, so each gets "
        f"weight 1. Pass weights={column!r}; or an array of ones, if that is what you mean.",
        DataWarning,
    )
