"""The one grammar of formulas and derived columns, with R's precedence. Nothing is ever run."""

import codecs
import re
from dataclasses import replace
from typing import Any

from eqk._rows.expression import (
    ARITHMETIC,
    BRACKETS,
    CALL,
    COLUMN,
    COMPARISONS,
    FUNCTIONS,
    KEYWORD,
    LIST,
    NUMBER,
    TEXT,
    Expr,
    NotFinite,
)

_MOST_CHARACTERS = 500_000  # fifty for each term that a formula may have
_MOST_BRACKETS = 32  # within one another
_MOST_OPERATIONS = 100  # likewise

_LETTER = r"[\w.]|[^\x00-\x7f\s]"
_TOKEN = re.compile(
    rf"(?P<number>(?>(?:[0-9]+(?:_[0-9]{{3}})*\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?))(?!{_LETTER})"
    rf"|(?P<word>(?:{_LETTER})++(?:\[[^\[\]]*+\])?)"
    r"|`(?P<column>(?:\\.|``|[^`])*+)`"
    r"""|(?P<text>"(?:\\.|[^"])*+"|'(?:\\.|[^'])*+')"""
    r"|(?P<sign>\*\*|%in%|[<>=!]=|\|\||\S)",
    re.DOTALL,
)
_ESCAPED_IN_NAME = re.compile(r"[\\`](`)|\\(\\)")
_ESCAPED_IN_TEXT = re.compile(r"""\\(?:[\\'"nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})""")
_TRUTHS = {"True": True, "TRUE": True, "False": False, "FALSE": False}

# How tightly each operator binds, between two operands and before one.
_INFIX = {"~": 1, "|": 2, "||": 2, "&": 3, "+": 6, "*": 7, "/": 7, "%in%": 8, ":": 9, "^": 11}
_INFIX |= dict.fromkeys(COMPARISONS, 5)
_PREFIX = {"!": 4, "+": 10, "-": 10}
_SAME_AS = {"**": "^", "-": "+"}
_CLOSING = {"(": ")", "[": "]", "{": "}"}

COMPUTED = (
    "A column is computed from columns and numbers with + - * / ^, comparisons, & | ! and "
    f"{', '.join(FUNCTIONS)}. Add any other column to the table."
)


def read(text: str) -> Expr:
    """Return the tree of some text as it is written, or raise a ValueError that points into it."""
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(
            f"The text has {len(text):,} characters, over the limit of {_MOST_CHARACTERS:,}. "
            "Write . for all other columns, or give a basis."
        )
    return _Parser(text).whole()


class _Parser:
    """Precedence climbing, one token ahead."""

    def __init__(self, source: str) -> None:
        self._source, self._tokens = source, _TOKEN.finditer(source)
        self._brackets = 0  # that are open
        self._last = self._next = Expr("", source=source)
        self._take()

    def whole(self) -> Expr:
        tree = self._expression(1, 0)
        if self._next.function:
            raise self._stray()
        return tree

    def _take(self) -> Expr:
        """Return the next token. That of the end has no function."""
        found = next(self._tokens, None)
        function, value = _meaning(found) if found else ("", None)
        span = found.span() if found else (0, 0)
        self._last, self._next = self._next, Expr(function, (), value, self._source, *span)
        return self._last

    def _node(self, function: str, operands: list[Expr], first: Expr, value: Any = None) -> Expr:
        """Return a node that runs from `first` to the last token taken."""
        node = Expr(function, tuple(operands), value, self._source, first.start, self._last.stop)
        self._require_shallow(node.height)
        return node

    def _require_shallow(self, depth: int) -> None:
        if depth > _MOST_OPERATIONS or self._brackets > _MOST_BRACKETS:
            raise self._last.mistake(
                f"This cannot be read: brackets may nest {_MOST_BRACKETS} deep at most, and "
                f"operations {_MOST_OPERATIONS}."
            )

    @property
    def _operator(self) -> str:
        return _SAME_AS.get(self._next.function, self._next.function)

    def _expression(self, least: int, depth: int) -> Expr:
        """Read on until an operator that binds less tightly than `least`."""
        self._require_shallow(depth)
        left = self._operand(depth)
        while (binding := _INFIX.get(function := self._operator, 0)) >= least:
            operands = [left]
            while self._operator == function:
                sign = self._take()
                if function in COMPARISONS and (len(operands) > 1 or left.function in COMPARISONS):
                    raise sign.mistake("Comparisons cannot be chained. Write (a < x) & (x < b).")
                right = self._expression(binding + (function != "^"), depth + 1)
                operands.append(self._node("-", [right], sign) if sign.function == "-" else right)
            left = self._node(function, operands, left)
        return left

    def _operand(self, depth: int) -> Expr:
        before, token = self._last, self._take()
        if token.function == COLUMN and self._next.function == "(":
            return self._node(CALL, self._items(self._take(), depth), token, token.value)
        if token.function in (COLUMN, NUMBER, TEXT):
            return token
        if token.function in _PREFIX:
            operand = self._expression(_PREFIX[token.function], depth + 1)
            return self._node(token.function, [operand], token)
        if token.function in _CLOSING:
            items = self._items(token, depth)
            if token.function == "{":  # formulaic's I()
                return self._node(CALL, items, token, "I")
            is_list = token.function == "[" or len(items) != 1
            return self._node(LIST if is_list else BRACKETS, items, token)
        if not token.function:
            raise before.mistake("A term is missing after this. For no terms, write 1.")
        if token.function in "`'\"":
            raise token.mistake("This quote is never closed.")
        raise token.mistake("A term is missing before this. Put an odd column name in backticks.")

    def _items(self, opening: Expr, depth: int) -> list[Expr]:
        """Read what stands between brackets, with commas."""
        self._brackets += 1
        items, closing = [], _CLOSING[opening.function]
        while self._next.function != closing:
            if not self._next.function:
                raise opening.mistake("This bracket is never closed.")
            item = self._expression(1, depth + 1)
            if item.function == COLUMN and self._next.function == "=":
                self._take()
                item = self._node(KEYWORD, [self._expression(1, depth + 1)], item, item.value)
            items.append(item)
            if self._next.function == ",":
                self._take()
            elif self._next.function not in (closing, ""):
                raise self._stray()
        self._take()
        self._brackets -= 1
        return items

    def _stray(self) -> ValueError:
        token = self._next
        if token.function in _CLOSING.values():
            return token.mistake("This bracket closes nothing.")
        fault = f"There is no operator {token.text!r}."
        if token.function in (COLUMN, NUMBER, TEXT, *_CLOSING):
            fault = "An operator, such as +, is missing before this."
        return token.mistake(f"{fault} Put a column name that has spaces or signs in backticks.")


def _meaning(token: re.Match[str]) -> tuple[str, Any]:
    """Return a token's function and value."""
    text = token[0]
    if token["word"]:
        return (NUMBER, _TRUTHS[text]) if text in _TRUTHS else (COLUMN, text)
    if token["number"]:
        is_whole = text.replace("_", "").isdigit() and len(text) < 600  # `int` may refuse more
        return NUMBER, int(text) if is_whole else float(text)
    if token["text"]:
        unescaped = _ESCAPED_IN_TEXT.sub(
            lambda m: codecs.decode(m[0], "unicode_escape"), text[1:-1]
        )
        return TEXT, unescaped
    if token["sign"]:
        return text, None
    return COLUMN, _ESCAPED_IN_NAME.sub(r"\1\2", token["column"])


def is_function(name: str) -> bool:
    """Return whether a call of this name computes a column."""
    return name == "I" or name.removeprefix("np.") in FUNCTIONS


def as_argument(node: Expr) -> Expr:
    """Return a call's whole argument, where text in quotes names a column."""
    return replace(node, function=COLUMN) if node.function == TEXT else node


def computed(node: Expr) -> Expr:
    """Return a tree that can be evaluated: with no brackets or I(), and its numbers worked out."""
    function, operands = node.function, node.operands
    if function == COLUMN:
        return node
    if function == NUMBER:
        if not abs(node.value) < 1e308:
            raise node.mistake("This number is too large.")
        return node
    if function == CALL:
        if not is_function(node.value):
            raise node.mistake(f"There is no function {node.value[:40]!r} here. {COMPUTED}")
        if len(operands) != 1 or operands[0].function == KEYWORD:
            raise node.mistake(f"{node.value} takes one argument, without a keyword.")
        function, operands = node.value.removeprefix("np."), (as_argument(operands[0]),)
    elif function in ("==", "!=") and {o.function for o in operands} == {COLUMN, TEXT}:
        return node
    elif function == TEXT:
        raise node.mistake(
            "Text in quotes can only be compared with a column, by == or !=. Put an odd column "
            "name in backticks."
        )
    elif function not in (*ARITHMETIC, *COMPARISONS, "&", "|", "!", BRACKETS):
        raise node.mistake(f"This is no column. {COMPUTED}")
    if function in (BRACKETS, "I") or (function == "+" and len(operands) == 1):
        return computed(operands[0])
    node = replace(node, function=function, operands=tuple(map(computed, operands)), value=None)
    return node if node.columns else _worked_out(node)


def _worked_out(node: Expr) -> Expr:
    """Return the number that an operation on numbers gives."""
    if node.function == "-":  # so that a large integer stays one
        return replace(node, function=NUMBER, operands=(), value=-node.operands[0].value)
    no_column: Any = None
    try:
        value = float(node.evaluate(no_column, no_column)[0])
    except NotFinite:
        raise node.mistake("This is not a finite number.") from None
    value = int(value) if value.is_integer() else value
    return replace(node, function=NUMBER, operands=(), value=value)
