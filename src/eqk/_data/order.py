"""Whether a row's position in its source can be trusted.

Position matters when rows are paired with an array beside them, are selected or numbered, or get a
result each. `Rows` knows when that is, and then asks the source for its doubt: a sentence that
gives the cause and the way out, or None.

| Source | Its order is doubted if |
|---|---|
| pandas | What goes beside it has the same labels in another order |
| Files | The sorted order is not the given one, or not the numeric one |
| A query | Its plan loses the order, and no sort is seen to restore it |
| A function | Two calls are seen to differ |
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from eqk._data.convert import library_of

# The steps of a plan, as Polars, DuckDB and Dask name them, that yield rows as threads finish.
_LOSES_ORDER = re.compile(
    r"maintain_order: false|(?<!ASOF )JOIN:|\.(unique|shuffle|sample)\("
    r"|[─│] +(\w+[ _])*(?i:join|group.by|window|cross.product|sample)(?= +[─│])"
    r"|\bzpartd\b"
)
_SORTS = re.compile(r"SORT BY|[─│] +(?i:order.by|top.n) +[─│]|\b(SortValues|SetIndex)\b")

_BY_POSITION = "This call pairs, numbers or returns rows by their position"


def index_of(value: Any) -> Any:
    """Return the index of a pandas table or series, and None for anything else."""
    return value.index if hasattr(value, "iloc") and library_of(value) == "pandas" else None


def doubt_of_indexes(indexes: Mapping[str, Any]) -> str | None:
    """Compare the pandas indexes, by argument, of things that are paired row by row."""
    present = [(name, index) for name, index in indexes.items() if index is not None]
    if len(present) < 2:
        return None
    (first_name, first), *others = present
    for name, index in others:
        if len(index) != len(first) or index.equals(first):
            continue
        if index.isin(first).all() and first.isin(index).all():
            return (
                f"The index of {name} has the labels of {first_name}'s in another order, but rows "
                f"are paired by position. Pass {name}.loc[{first_name}.index] to pair them by "
                f"label, or {name}.to_numpy() if position is what you mean."
            )
    return None


def doubt_of_divisions(name: str, divisions: Sequence[Any], side: str, index: Any) -> str | None:
    """Compare a pandas index with a Dask dataframe's, which known divisions show to be sorted."""
    if index is None or index.is_monotonic_increasing:
        return None
    if None in divisions or not index.isin([divisions[0], divisions[-1]]).any():
        return None
    return (
        f"Dask keeps {name} sorted by its index, and the index of {side} is in another order, but "
        f"rows are paired by position. Pass {side}.sort_index(), or {side}.to_numpy() if position "
        "is what you mean."
    )


def _numeric_key(path: str) -> list[str | int]:
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)]


def _first_difference(read: Sequence[str], meant: Sequence[str]) -> tuple[str, str] | None:
    return next((pair for pair in zip(read, meant, strict=True) if pair[0] != pair[1]), None)


def doubt_of_files(name: str, read: Sequence[str], given: Sequence[str] | None) -> str | None:
    """Compare the order in which files are read with that of the user's list, or their numbers."""
    meant, how = given, "they were listed"
    if meant is None or list(meant) == list(read):
        meant, how = sorted(read, key=_numeric_key), "their numbers run"
    if (difference := _first_difference(read, meant)) is None:
        return None
    return (
        f"The files of {name} are read in sorted order, so {difference[0]!r} comes before "
        f"{difference[1]!r}, which is not how {how}. {_BY_POSITION}. To state the order, pass "
        "pyarrow.dataset.dataset(paths) for Parquet, or a function that yields each file's rows."
    )


def loses_order(plan: str) -> bool:
    """Return whether a query's plan has a step that yields rows in no fixed order."""
    return _LOSES_ORDER.search(plan) is not None


def doubt_of_plan(name: str, plan: str, repeats: Callable[[], bool], remedy: str) -> str | None:
    """Judge a query by the text of its plan.

    A sort restores the order unless it leaves ties. No plan tells that, so `repeats` is asked.
    """
    if not loses_order(plan) or (_SORTS.search(plan) and repeats()):
        return None
    return (
        f"{name} comes from a join, a grouping or a shuffle, whose rows may come in another order "
        f"each time that it runs. {_BY_POSITION}. Sort it by a unique key, or {remedy}; and give "
        "y and the like as column names."
    )


def doubt_of_function(name: str, repeats: bool) -> str | None:
    """Judge a function by whether two of its calls agreed."""
    if repeats:
        return None
    return (
        f"{name} gave its rows in another order when it was called again. {_BY_POSITION}. Make it "
        "give the same order each time: do not shuffle, or fix the seed."
    )
