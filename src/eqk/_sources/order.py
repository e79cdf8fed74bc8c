"""Whether a row's position can be trusted. That takes evidence, and a doubt is refused.

Position matters when rows are paired with an array beside them, are selected or numbered, or get a
result each. `Rows` knows when that is, and only then asks the source.

| Source | Is trusted if |
|---|---|
| Memory, an iterator | Always, though pandas indexes that are paired must agree |
| Files | They were listed, or their sorted order is also their numeric one |
| A query | Every step is known to keep the order, or it ends in a sort by unique keys |
| A function | Two whole passes have the same checksum |
"""

import itertools
from collections.abc import Mapping
from typing import Any

from eqk._rows.libraries import library_of


def refusal(cause: str, remedy: str) -> ValueError:
    """Return the error for a position that cannot be trusted."""
    return ValueError(
        f"{cause}, and this call pairs, numbers or returns rows by their position. {remedy}. Or do "
        "without position: give y, weights and groups as column names, and pass keep=[columns] to "
        "predict, predictive or diagnose."
    )


def index_of(value: Any) -> Any:
    """Return the index of a pandas table or series, and None for anything else."""
    return value.index if hasattr(value, "iloc") and library_of(value) == "pandas" else None


def names_of(index: Any) -> frozenset[str]:
    """Return the columns that `reset_index` would take from an index, if there is one."""
    names = () if index is None else index.names
    return frozenset(str(name) for name in names if name is not None)


def _is_plain(index: Any) -> bool:
    import pandas as pd

    return bool(index.equals(pd.RangeIndex(len(index))))


def joined_index(parts: list[Any]) -> Any:
    """Return the index of batches laid end to end. If each counts from 0, so does the whole."""
    import pandas as pd

    if all(map(_is_plain, parts)):
        return pd.RangeIndex(sum(map(len, parts)))
    return parts[0].append(parts[1:])


def check_indexes(indexes: Mapping[str, Any]) -> None:
    """Refuse pandas indexes, given by argument, which show that rows do not pair by position."""
    present = [(name, index) for name, index in indexes.items() if index is not None]
    for (first_name, first), (name, index) in itertools.combinations(present, 2):
        if len(index) != len(first) or index.equals(first):
            continue
        if first.nlevels == index.nlevels and index.isin(first).all() and first.isin(index).all():
            found = f"the labels of {first_name}'s in another order"
        elif _is_plain(first) or _is_plain(index):  # which counts the rows, and names none
            continue
        else:
            found = f"other labels than {first_name}'s"
        raise ValueError(
            f"The index of {name} has {found}, but rows are paired by position. Pass "
            f"{name}.loc[{first_name}.index] to pair them by label, or {name}.to_numpy() if "
            "position is what you mean."
        )
