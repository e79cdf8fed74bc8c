"""Text that eqk would take for categories, though it holds numbers, dates or lists."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from eqk._design.spellings import spread_levels
from eqk._labels import Codebook, Keys, keys_of_levels
from eqk._labels.keys import TextKeys
from eqk._numerics.block import Array
from eqk._rows.chunk import Chunk
from eqk._rows.kinds import Column
from eqk._sources.rows import Rows

_MANY_LEVELS = 30  # fewer are plausible as categories, as chromosomes 1 to 22, X and Y are
_MOST_STRAYS = 3  # words among that many numbers
_MAJORITY = 0.8  # of the levels, which speaks for a column
_GLANCED, _SAMPLED = 12, 1000  # levels
_ENOUGH_ROWS = 200  # for a word in one of them to be a slip, and no category
_RARE = 0.01  # of the rows; censored cells in more of them are an open class

_NUMBER = re.compile(r"[\s($€£¥+−-]*(?!0\d)(\d[\d.,'’\s]*|[.,]\d+)([eE][+-]?\d+)?[\s)%$€£¥-]*")
_MEASURED = re.compile(r"[^.,]*[\d.,]*[.,]\d+[^.,]*|\s.*|.*\s")  # a fraction, or padded
_CENSORED = re.compile(r"\s*[<>≤≥]=?\s*-?[.,]?\d[\d.,]*([eE][+-]?\d+)?\s*")
_QUANTITY = re.compile(r"[+-]?\d[\d.,]* ?([^\W\d][\w/]{0,3}|°[CF]?)")  # and its unit
_NO_VALUE = re.compile(
    r"\W*|#[a-z].*|err(or|:\d+)|\s*(n[./]?[ad]\.?|nan|null|none|missing|unknown|[+-]?inf)\s*", re.I
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d",
    rf"{_DAY}[ /-]?{_MONTH},?[ /-]?(\d\d){{1,2}}",
    rf"{_DAY} [^\W\d]{{3,}}\.? (19|20)\d\d",  # in any language
    rf"{_MONTH}[ /-]{_DAY},?[ /-](\d\d){{1,2}}",
)
_DATE = re.compile(rf"\s*([a-z]{{3,9}},? )?({'|'.join(_DATES)})([T\s,:].*)?", re.I)
_LIST = re.compile(r"\[\s*-?\d[^,\s]*([,\s]+[-.\d][^,\s]*){2,}\s*\]")


class MisreadError(ValueError):
    """A column is no category. One of numbers may have a stray cell that other rows would show."""

    def __init__(self, message: str, unexplained: Column | None = None) -> None:
        super().__init__(message)
        self.unexplained = unexplained


def _matches(pattern: re.Pattern[str], levels: list[Any]) -> list[str]:
    return [level for level in levels if isinstance(level, str) and pattern.fullmatch(level)]


def _is_figure(level: Any) -> bool:
    """A column of objects may mix numbers with text."""
    return bool(_NUMBER.fullmatch(level)) if isinstance(level, str) else type(level) in (int, float)


def _digits(levels: Keys) -> tuple[Array, bool]:
    """Return which levels are digits alone, and whether one has a leading 0, as only codes do."""
    if not isinstance(levels, TextKeys):
        return np.zeros(len(levels), dtype=bool), False
    data, edges = levels.packed()
    others = np.append(0, np.cumsum((data < ord("0")) | (data > ord("9"))))
    lengths = np.diff(edges)
    are_digits = (np.diff(others[edges]) == 0) & (lengths > 0)
    return are_digits, bool((data[edges[:-1][are_digits & (lengths > 1)]] == ord("0")).any())


def _holds_numbers(levels: Keys, are_slips: Callable[[list[Any]], bool]) -> bool:
    """Digits alone are taken at their word, as zip codes are: a reader would have made numbers."""
    are_digits, are_codes = _digits(levels)
    others = spread_levels(levels[~are_digits], _SAMPLED)
    if are_codes or not any(isinstance(level, str) for level in others):
        return False
    figures = [level for level in others if _is_figure(level)]
    strays = [level for level in others if not _is_figure(level)]
    words = len(strays) - len(_matches(_NO_VALUE, strays))
    scale = np.count_nonzero(~are_digits) / len(others)
    count = np.count_nonzero(are_digits) + scale * len(figures)
    if is_many := count > _MANY_LEVELS:
        words -= len(_matches(_CENSORED, strays))
    if figures and (is_many or (count > 2 and _matches(_MEASURED, figures))):
        return bool(count >= _MAJORITY * (count + scale * words) or words <= 1)
    if count < 2 or not strays:
        return False
    return bool(scale * words <= (_MOST_STRAYS if is_many else 0)) or are_slips(strays)


def _misreading(levels: Keys, are_slips: Callable[[list[Any]], bool]) -> str | None:
    """Return what some distinct levels hold, if that is not categories."""
    glance = spread_levels(levels, _GLANCED)
    least = max(3, _MAJORITY * (len(glance) - len(_matches(_NO_VALUE, glance))))
    for what, pattern in (("dates", _DATE), ("lists", _LIST)):
        if len(_matches(pattern, glance)) >= least:
            return what
    units = [found[1] for level in glance if (found := _QUANTITY.fullmatch(str(level)))]
    if len(levels) > _MANY_LEVELS and len(units) >= least and len(set(units)) == 1:
        return "numbers"
    return "numbers" if any(map(_is_figure, glance)) and _holds_numbers(levels, are_slips) else None


def _is_stray(level: Any) -> bool:
    try:
        return not math.isfinite(float(level))
    except (TypeError, ValueError):
        return True


def _first_cell(chunk: Chunk, column: Column, is_wanted: Callable[[Any], bool]) -> str | None:
    book = Codebook()
    codes = book.add(chunk.keys(column))
    for code, level in enumerate(book.levels()):
        if is_wanted(level):
            row = int(np.argmax(codes == code))
            return f"{chunk.name} has {level!r} in {chunk.place(row, column)}"
    return None


def stray_cell(rows: Rows, column: Column) -> str | None:
    """Return, for example, "X has '?' in row 17, column 'x'": the first cell that is no number."""
    chunks = rows.without_sides().matched([column]).chunks(numbered=False)
    return next(filter(None, (_first_cell(chunk, column, _is_stray) for chunk in chunks)), None)


def misread_error(column: Column, cell: str, what: str, is_stray: bool) -> MisreadError:
    """Return the error for a column that holds numbers, dates or lists as text."""
    cause = "which makes text of a column of numbers" if is_stray else f"which holds {what} as text"
    remedy = "Correct such cells or read them as missing, and convert" if is_stray else "Convert"
    return MisreadError(
        f"{cell}, {cause}. {remedy} the column to {what}. If it does hold categories, write "
        f"C({column}) in a formula, or give a basis with Categorical({column!r}).",
        column if what == "numbers" and not is_stray else None,
    )


def refuse_misread_chunk(chunk: Chunk, column: Column, levels: Keys) -> None:
    """Raise if a chunk's levels show that a column is no category."""

    def are_slips(words: list[Any]) -> bool:
        """A few censored cells are, and one of any word but an open class such as "3+"."""
        most = _RARE * chunk.n if _matches(_CENSORED, words) == words else 1
        if chunk.n < _ENOUGH_ROWS or len(words) > most:
            return False
        if not isinstance(words[0], str) or words[0].endswith("+"):
            return False
        return bool(np.count_nonzero(Codebook.of(keys_of_levels(words)).find(own) >= 0) <= most)

    own = chunk.keys(column)
    if what := _misreading(levels, are_slips):
        stray = _first_cell(chunk, column, _is_stray) if what == "numbers" else None
        cell = stray or _first_cell(chunk, column, lambda level: not _matches(_NO_VALUE, [level]))
        raise misread_error(column, str(cell), what, stray is not None)


def refuse_misread(name: str, column: Column, levels: Keys) -> None:
    """Raise if the levels of a whole pass show it, where no one chunk had enough of them."""
    if what := _misreading(levels, lambda _: False):
        every = levels.tolist()
        level = next(filter(_is_stray, every), every[0])
        raise misread_error(column, f"{name} has {level!r} in column {column!r}", what, False)
