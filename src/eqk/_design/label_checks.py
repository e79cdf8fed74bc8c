"""The checks that levels, clusters and groups all get, once a pass has found them."""

import functools
import unicodedata

from eqk._design.spellings import Spellings
from eqk._labels import Codebook, Keys, keys_of_levels
from eqk._labels.keys import CrossedKeys, IntegerKeys
from eqk._rows.frame import Frame
from eqk._rows.kinds import Column
from eqk._rows.level_types import is_declared
from eqk._sources.partitioned import DaskSource
from eqk._sources.rows import Rows

# As R, Stata, SQL, spreadsheets and Python write a missing value. "None" is too often an answer.
_MISSING_MARKS = ("", " ", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null")
# Beside any of these, NA is Namibia or North America. None of them is also a US state.
_PLACES = ("AF", "APAC", "BR", "BW", "CN", "EMEA", "EU", "FR", "GB", "JP", "LATAM", "US", "ZA")

_WAY_OUT = (
    "give it a type that declares its categories, with astype('category') in pandas or "
    "cast(pl.Categorical) in Polars. A Categorical term may list its levels instead."
)


def _among(keys: Keys, texts: tuple[str, ...]) -> set[str]:
    """Return those of some texts that are among the keys."""
    if isinstance(keys, IntegerKeys) or not len(keys):
        return set()
    codes = _book_of(texts).find(keys)
    return {texts[code] for code in codes[codes >= 0].tolist()}


@functools.cache
def _book_of(texts: tuple[str, ...]) -> Codebook:
    return Codebook.of(keys_of_levels(texts))


def _missing_marks(new: Keys, known: Keys) -> set[str]:
    if isinstance(new, CrossedKeys):
        olds = known.parts if isinstance(known, CrossedKeys) else [known] * len(new.parts)
        return set().union(*map(_missing_marks, new.parts, olds))
    marks = _among(new, _MISSING_MARKS)
    if "NA" in marks and (_among(new, _PLACES) or _among(known, _PLACES)):
        marks.remove("NA")
    return marks and marks - _among(known, _MISSING_MARKS)


def refuse_lookalikes(subject: str, known: Spellings, new: Keys) -> None:
    """Raise if one of some distinct new labels is nearly a known one, or another new one."""
    if pair := known.pair_with(new):
        first, second = map(repr, pair)
        if unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", second):
            first, second = f"{first} ({pair[0]!a})", f"{second} ({pair[1]!a})"
        raise ValueError(
            f"{subject} has both {first} and {second}, which look alike but would count as two. "
            f"Clean the column. If they do differ, {_WAY_OUT}"
        )


def check_labels(subject: str, known: Spellings, new: Keys) -> None:
    """Raise if one of some distinct new labels looks like another, or like a missing value."""
    if isinstance(new, IntegerKeys) and (not len(known.book) or known.book.is_plain):
        return
    if marks := _missing_marks(new, known.book.keys()):
        raise ValueError(
            f"{subject} has the label {min(marks)!r}, which looks like a missing value but would "
            f"count as a category. Read it as missing. If it is meant, rename it, or {_WAY_OUT}"
        )
    refuse_lookalikes(subject, known, new)


def check_groups(rows: Rows, labels: Codebook, side: str = "groups") -> None:
    """Check the labels that a pass found in a side."""
    given = rows.sides[side] if side in rows.sides else rows.selected_sides[side]
    column: Column
    if isinstance(given, str):
        subject, column, schema = f"Column {given!r}", given, rows.source.schema
    else:
        schema = given.schema if isinstance(given, Frame) else DaskSource(given, side).schema
        subject, column = side, schema.columns[0]
    if not is_declared(column, schema.kinds):
        check_labels(subject, Spellings(Codebook()), labels.keys())
