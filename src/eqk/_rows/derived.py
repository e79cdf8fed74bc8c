"""Names that derive a column from others, such as "log(a / b)".

A column of that very name always comes first. So a model derives exactly those of its terms'
columns that are not among the columns that it asks of the rows.
"""

import contextlib
import difflib
import functools
import re
from collections.abc import Collection, Container, Iterable, Sequence

from eqk._rows.expression import COLUMN, CROSS, FUNCTIONS, NUMBER, Expr
from eqk._rows.grammar import computed, read
from eqk._rows.kinds import Column
from eqk._support.errors import listing

_PART = re.compile(r"`(?:[^`]|``)*`|[^:`]+")


def _column(text: str) -> Expr:
    text = text.strip()
    is_quoted = len(text) > 1 and text[0] == text[-1] == "`"
    return Expr(COLUMN, value=text[1:-1] if is_quoted else text)


def _of_one_column(name: str) -> Expr | None:
    """Read "log(…)" or "I(…**2)" as if all of the … were one column's name."""
    function, _, inner = (piece.strip() for piece in name.partition("("))
    if not inner.endswith(")"):
        return None
    if function in FUNCTIONS:
        return Expr(function, (_column(inner[:-1]),))
    base, _, power = inner[:-1].rpartition("**")
    raised = _by_grammar(f"x**{power}") if function == "I" and base else None
    if raised and raised.function == "^" and raised.operands[1].function == NUMBER:
        return Expr("^", (_column(base), raised.operands[1]))
    return None


def _crossing(name: str) -> Expr | None:
    """Read "firm:year"."""
    parts = _PART.findall(name)
    if len(parts) < 2 or CROSS.join(parts) != name:
        return None
    columns = (p[1:-1].replace("``", "`") if p.startswith("`") else p for p in parts)
    return Expr(CROSS, tuple(Expr(COLUMN, value=column) for column in columns))


def _by_grammar(name: str) -> Expr | None:
    with contextlib.suppress(ValueError):
        found = computed(read(name))
        if found.operands or (found.columns and found.text != name.strip()):
            return found
    return None


@functools.lru_cache(maxsize=4096)  # every chunk asks
def _readings(name: Column) -> tuple[Expr, ...]:
    """Return what a name may derive. The first whose columns a table has is what it means."""
    if not isinstance(name, str):
        return ()
    return tuple(filter(None, (_of_one_column(name), _crossing(name), _by_grammar(name))))


def parse(name: Column) -> Expr | None:
    """Return what a name would derive, if no column had it or all that is inside its brackets."""
    return _readings(name)[-1] if _readings(name) else None


def recipe(name: Column, present: Container[Column]) -> Expr | None:
    """Return how a name is derived from these columns. None if it is one, or cannot be."""
    if name in present:
        return None
    for found in _readings(name):
        if found.function == CROSS:  # its parts may be derived too
            parts = ((part, recipe(part.value, present)) for part in found.operands)
            found = Expr(CROSS, tuple(made or part for part, made in parts))
        if all(column in present for column in found.columns):
            return found
    return None


def name_for(found: Expr, text: str, present: Container[Column]) -> str:
    """Return the name of a column that was written as `text`. It means `found` among these."""
    match found:
        case Expr("log" | "log1p" | "sqrt", (Expr("column", value=column),)):
            return f"{found.function}({_unmistakable(column)})"
        case Expr("^", (Expr("column", value=column), Expr("number", value=power))):
            return f"I({_unmistakable(column)}**{repr(float(power)).removesuffix('.0')})"
    while text in present or recipe(text, present) not in (found, None):
        text = f"I({text})"
    return text


def _unmistakable(column: str) -> str:
    return column if column and _column(column).value == column else f"`{column}`"


def crossed(columns: Sequence[str], taken: Container[Column] = ()) -> str:
    """Return the name of labels that have a level, a tuple, for each combination of these.

    Give the table's columns as `taken`, lest one of them be called "firm:year" itself.
    """
    if len(columns) == 1:
        return columns[0]
    plain = CROSS.join(columns)
    if [found.columns for found in _readings(plain)] == [tuple(columns)] and plain not in taken:
        return plain
    return CROSS.join(f"`{column.replace('`', '``')}`" for column in columns)


def respelled(name: str, derived: Collection[Column], columns: Sequence[Column]) -> str:
    """Return the name of a term or a feature, with its `derived` columns as a model spells them."""
    if not derived:
        return name
    present = set(columns)
    spellings = {recipe(own, present): str(own) for own in sorted(derived, key=str)}

    def spelled(piece: str) -> str:
        found = None if piece in derived else recipe(piece, present)
        return piece if found is None else spellings.get(found, piece)

    return CROSS.join(map(spelled, name.split(CROSS)))


def is_readable(name: Column, present: Container[Column]) -> bool:
    """Return whether a name is one of these columns, or is derived from them."""
    return name in present or recipe(name, present) is not None


def underlying(names: Iterable[Column], present: Container[Column]) -> tuple[Column, ...]:
    """Return the columns that must be read to have these, each once."""
    columns: list[Column] = []
    for name in names:
        found = recipe(name, present)
        columns += [name] if found is None else found.columns
    return tuple(dict.fromkeys(columns))


def nearest(name: str, columns: Iterable[Column]) -> str | None:
    """Return the column that a name most likely misspells, if any is close."""
    folded = {column.casefold(): column for column in columns if isinstance(column, str)}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return folded[close[0]] if close else None


def hint(name: Column, columns: Sequence[Column]) -> str:
    """Return what to add, after a full stop, to the error that a name cannot be read."""
    if not isinstance(name, str) or isinstance(columns, range):
        return ""
    words, absent, close, present = "", name, nearest(name, columns), set(columns)
    if recipe(name, present):
        return " The model was fitted on a column of that very name, so it is not derived."
    if found := parse(name):
        absent = next(column for column in found.columns if not is_readable(column, present))
        words = f" Nor is there a column {absent!r} to derive it from."
        close = nearest(absent, columns) or close
    if close is None and not absent.replace(" ", "_").isidentifier():
        try:
            computed(read(name))
        except ValueError as error:
            return f" Nor can one be derived by that name. {error}\n"
    return words if close is None else f"{words} Did you mean {close!r}?"


def pieces(name: Column) -> set[Column]:
    """Return a name and each text in it that a column of that very name would stand for."""
    texts = {name}
    for found in _readings(name):
        for part in () if found.source else found.columns:
            texts |= pieces(part) if found.function == CROSS else {part}
    return texts


def refuse_literal(
    argument: str, derived: Iterable[Column], present: Container[Column], known: Container[Column]
) -> None:
    """Refuse later rows with a column called what the model derives from its `known` columns."""
    for name in derived:
        for piece in pieces(name):
            if piece in present and piece not in known and (found := parse(piece)):
                raise ValueError(
                    f"{argument} has a column {piece!r}, but the model derives that from "
                    f"{listing(found.columns)}, and the two may differ. Drop the column, or "
                    "rename it."
                )
