"""Results as text for a terminal and as HTML for a notebook. A user's names stay text in both."""

import html
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

MOST_ROWS = 100
_WIDEST = 80  # a longer cell pushes only its own row out of line
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling in several scripts
_UNSAFE = ("Cc", "Cf", "Cs", "Zl", "Zp")  # these steer a terminal, or cannot be encoded
_WIDTHLESS = ("Mn", "Me", "Cf")


class Table(NamedTuple):
    """Cells of text. The first `labels` columns are set to the left, and the rest to the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]  # a short one, as from `more`, has no say in the columns
    labels: int = 1


Section = Sequence[str | Table]  # lines and tables, with no space between them


def more(count: int, what: str = "") -> list[list[str]]:
    """Return a row that counts what a table leaves out, or no row if that is nothing."""
    return [[f"… {count:,} more {what}".rstrip()]] if count > 0 else []


def figures(*values: float) -> list[str]:
    """Return numbers as cells."""
    return [f"{value:.6g}" for value in values]


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "1,000 rows"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def harmless(text: str) -> str:
    """Spell out newlines and control characters, as Python would in a literal."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _UNSAFE and c not in _JOINERS else c
        for c in text
    )


def _width(text: str) -> int:
    """Return how many cells of a terminal some harmless text takes."""
    spacing = (c for c in text if unicodedata.category(c) not in _WIDTHLESS)
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in spacing)


def _text_table(table: Table) -> str:
    rows = [[harmless(cell) for cell in row] for row in (table.header, *table.rows)]
    columns = zip(*(row for row in rows if len(row) == len(table.header)), strict=True)
    widths = [max((w for w in map(_width, cells) if w <= _WIDEST), default=0) for cells in columns]

    def padded(place: int, cell: str) -> str:
        space = " " * (widths[place] - _width(cell))
        return cell + space if place < table.labels else space + cell

    return "\n".join("  ".join(map(padded, range(len(row)), row)).rstrip() for row in rows)


def as_text(sections: Sequence[Section]) -> str:
    """Lay sections out for a terminal, with a blank line between them."""
    return "\n\n".join(
        "\n".join(harmless(item) if isinstance(item, str) else _text_table(item) for item in items)
        for items in sections
        if items
    )


def _escaped(text: str) -> str:
    # Typesetters pair dollar signs after entities are decoded, but never across an element.
    return html.escape(harmless(text)).replace("$", "<span>$</span>")


def _html_table(table: Table) -> str:
    def line(tag: str, row: Sequence[str]) -> str:
        span = "" if len(row) == len(table.header) else f' colspan="{len(table.header)}"'
        cells = []
        for place, cell in enumerate(row):
            side = "left" if place < table.labels or span else "right"
            style = f"text-align:{side};padding:0.1em 0.5em"
            cells.append(f'<{tag}{span} style="{style}">{_escaped(cell)}</{tag}>')
        return f"<tr>{''.join(cells)}</tr>"

    body = "\n".join(line("td", row) for row in table.rows)
    return f"<table><thead>{line('th', table.header)}</thead>\n<tbody>{body}</tbody></table>"


def as_html(sections: Sequence[Section]) -> str:
    """Lay sections out for a notebook."""
    blocks = []
    for items in filter(None, sections):
        inner = "\n".join(
            f"<div>{_escaped(item)}</div>" if isinstance(item, str) else _html_table(item)
            for item in items
        )
        blocks.append(f'<div style="margin-bottom:1em">{inner}</div>')
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


class Printed:
    """A result that shows its `_sections` at a prompt and in a notebook."""

    __slots__ = ()

    def _sections(self) -> Sequence[Section]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        return as_html(self._sections())
