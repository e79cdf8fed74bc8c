"""A formula's text as formulaic's trees, and errors that point into it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from eqk._errors import require

if TYPE_CHECKING:
    from formulaic.parser.types import ASTNode, Token

MOST_FACTORS = 16  # in one product; with all its margins, that many are far past the limit on terms
_MOST_CHARACTERS = 500_000  # fifty for each term that a formula may have
_DEEPEST = 32  # brackets within brackets
_SHOWN = 40  # characters on each side of a mistake

# formulaic reads a run of signs as one token, and would take `a * --b` for `a + b`.
_OPERATOR = re.compile(r"[~|][+-]?|\+-?|[-*/:^]|\*\*|in")
POWER_SIGNS = ("**", "^")
_HIGHLIGHT = re.compile(r"\x1b\[\d+m")
_SHAPE = 'A formula reads "targets ~ terms", or "targets ~ terms | categories".'


class Sides(NamedTuple):
    """The trees of `targets ~ terms | absorbed`."""

    targets: ASTNode | Token
    terms: ASTNode | Token
    absorbed: ASTNode | Token | None


def mistake(token: Token, message: str) -> ValueError:
    """Return an error that shows the formula, with one piece underlined."""
    start, end = token.source_start or 0, (token.source_end or 0) + 1
    end = min(end, start + 2 * _SHOWN)
    text = token.source or ""
    before = text[:start] if start <= _SHOWN else "…" + text[start - _SHOWN : start]
    after = text[end:] if len(text) - end <= _SHOWN else text[end : end + _SHOWN] + "…"
    line = re.sub(r"\s", " ", before + text[start:end] + after)
    return ValueError(f"{message}\n    {line}\n    {' ' * len(before)}{'^' * (end - start)}")


def kind_of(token: Token) -> str:
    """Return "name", "value", "python", "operator" or, for a bracket, "context"."""
    return token.kind.value if token.kind else ""


def parse(text: str) -> Sides:
    """Split a formula into its sides.

    Only formulaic's tokenizer and tree builder run. Its later steps take a time exponential in a
    power, and cannot tell a column called `1` or `.` from the symbol.
    """
    parser = require("formulaic.parser", extra="formula")
    algorithms = require("formulaic.parser.algos", extra="formula")
    errors = require("formulaic.errors", extra="formula")
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(
            f"The formula has {len(text):,} characters, over the limit of {_MOST_CHARACTERS:,}. "
            "Write . for all other columns, or give a basis."
        )
    try:
        tokens = list(algorithms.tokenize(text))
        _check_sequence(tokens)
        _check_structure(tokens)
        _check_powers(tokens)
        tree = algorithms.tokens_to_ast(tokens, parser.DefaultOperatorResolver())
    except errors.FormulaicError as error:
        found = _HIGHLIGHT.sub("", str(error))
        raise ValueError(f"The formula cannot be read. {found}") from None
    if _symbol(tree) != "~":
        raise ValueError(f"y is {text!r}, which is neither a column nor a formula. {_SHAPE}")
    targets, right = tree.args
    if _symbol(right) == "|":
        return Sides(targets, *right.args)
    return Sides(targets, right, None)


def _symbol(node: ASTNode | Token | None) -> str | None:
    operator = getattr(node, "operator", None)
    return None if operator is None else str(operator.symbol)


def _check_sequence(tokens: list[Token]) -> None:
    """Check that terms and operators take turns."""
    wants_term = True
    for token in tokens:
        kind, text = kind_of(token), token.token
        if kind == "operator":
            if not _OPERATOR.fullmatch(text):
                raise mistake(
                    token,
                    f"A formula has no operator {text[:_SHOWN]!r}. Terms are joined by + - * : / "
                    "and **. Put an odd column name in backticks.",
                )
            if wants_term and text not in ("+", "-"):
                raise mistake(token, f"A term is missing before {text!r}. {_SHAPE}")
            wants_term = True
        elif kind == "context" and text in "[]":
            raise mistake(token, "A formula groups its terms with round brackets.")
        elif kind == "context" and text == ")":
            if wants_term:
                raise mistake(token, "A term is missing before this bracket.")
        elif not wants_term:
            raise mistake(
                token,
                "An operator, such as +, is missing before this. Put a column name that has "
                "spaces in backticks.",
            )
        else:
            wants_term = kind == "context"
    if tokens and wants_term:
        raise mistake(tokens[-1], "A term is missing after this. For no terms, write 1.")


def _check_structure(tokens: list[Token]) -> None:
    """Check the brackets, and that there is one ~ and then at most one bar, outside them."""
    opened: list[Token] = []
    dividers = ""
    for token in tokens:
        kind, text = kind_of(token), token.token
        if kind == "context" and text == "(":
            opened.append(token)
            if len(opened) > _DEEPEST:
                raise mistake(token, f"A formula's brackets may nest {_DEEPEST} deep at most.")
        elif kind == "context":
            if not opened:
                raise mistake(token, "This bracket closes nothing.")
            opened.pop()
        elif kind == "operator" and text[0] in "~|":
            if opened and text[0] == "|":
                raise mistake(
                    token,
                    "A bar cannot stand in brackets. For (1 | g) write re(g), and for random "
                    "slopes x:re(g).",
                )
            dividers += text[0]
            if opened or dividers not in ("~", "~|"):
                raise mistake(token, f"This {text[0]} is out of place. {_SHAPE}")
    if opened:
        raise mistake(opened[-1], "This bracket is never closed.")


def _check_powers(tokens: list[Token]) -> None:
    """Check that each power is a plain, small number."""
    allowed = [str(power) for power in range(1, MOST_FACTORS + 1)]
    is_power = [kind_of(token) == "operator" and token.token in POWER_SIGNS for token in tokens]
    for place, token in enumerate(tokens):
        if not is_power[place]:
            continue
        power, is_tower = tokens[place + 1], any(is_power[place + 2 : place + 3])
        if kind_of(power) != "value" or power.token not in allowed or is_tower:
            raise mistake(
                token,
                f"A power of terms is one whole number from 1 to {MOST_FACTORS}, as in "
                "(a + b + c)**2. For a power of a column, write I(x**2).",
            )
