"""Pieces such as `s(log(x), size=10)`. Python parses them, and nothing runs them."""

import ast
import re
import warnings
from itertools import accumulate
from typing import Any, NamedTuple

from eqk._data.derived import FUNCTIONS, POWER, derive

# Text in quotes is matched so that a backtick inside it is left alone.
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`([^`]*)`""")
COLUMN_FORMS = "a name, log(x), log1p(x), sqrt(x) or I(x**2)"


class Reference(NamedTuple):
    """A column, which may be derived from another."""

    name: str
    origin: str  # the table's own column


class Call:
    """One piece. Each method raises a ValueError that its caller points at the formula."""

    def __init__(self, text: str) -> None:
        self._stem = "_" * (1 + max(map(len, re.findall("_+", text)), default=0))
        self._backticked: dict[str, str] = {}
        self._code = _QUOTED.sub(self._as_identifier, text).strip()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Python's advice on code, such as on escapes
                self._node = ast.parse(self._code, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise ValueError(
                "This cannot be read as a call, such as s(x, size=10). Put an odd column name in "
                "backticks."
            ) from None
        # A node's place is a line and a byte. `ast.get_source_segment` would cut the text into
        # lines again for each of thousands of columns.
        self._bytes = self._code.encode()
        self._line_starts = [0, *accumulate(map(len, self._bytes.splitlines(keepends=True)))]

    def _as_identifier(self, found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        identifier = f"{self._stem}{len(self._backticked)}"
        self._backticked[identifier] = found[1]
        return f" {identifier} "

    def _text(self, node: ast.expr) -> str:
        """Return a node as it was written; Python's own names are normalised."""
        assert node.end_lineno is not None and node.end_col_offset is not None
        start = self._line_starts[node.lineno - 1] + node.col_offset
        stop = self._line_starts[node.end_lineno - 1] + node.end_col_offset
        text = self._bytes[start:stop].decode()
        return self._backticked.get(text, text)

    @property
    def function(self) -> str | None:
        """What is called, unless the piece stands for a column."""
        if not isinstance(self._node, ast.Call):
            return None
        name = self._text(self._node.func)
        return None if name == POWER or name.removeprefix("np.") in FUNCTIONS else name

    def as_column(self) -> Reference:
        """Return the column that the whole piece stands for."""
        return self._column(self._node)

    def columns(self) -> list[Reference]:
        """Return the arguments that have no keyword."""
        assert isinstance(self._node, ast.Call)
        nodes = self._node.args
        if len(nodes) == 1 and isinstance(nodes[0], ast.List | ast.Tuple):
            nodes = nodes[0].elts
        return [self._column(node) for node in nodes]

    def keywords(self) -> list[str]:
        """Return the names of the other arguments."""
        assert isinstance(self._node, ast.Call)
        return [keyword.arg or "**" for keyword in self._node.keywords]

    def options(self) -> dict[str, Any]:
        """Return their values."""
        assert isinstance(self._node, ast.Call)
        options = {}
        for name, keyword in zip(self.keywords(), self._node.keywords, strict=True):
            if name in options:
                raise ValueError(f"{name} is given twice.")
            options[name] = _literal(name, keyword.value)
        return options

    def _column(self, node: ast.expr) -> Reference:
        if isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
            function, inner = self._text(node.func).removeprefix("np."), node.args[0]
            if function in FUNCTIONS:
                origin = self._name(inner)
                return Reference(derive(function, origin), origin)
            if function == POWER:
                node = inner
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow | ast.BitXor):  # R's is ^
            origin = self._name(node.left)
            return Reference(derive(POWER, origin, _power(node.right)), origin)
        name = self._name(node)
        return Reference(name, name)

    def _name(self, node: ast.expr) -> str:
        """Return a name such as x, "x", Sepal.Length or emb[0]."""
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            return node.value
        item = ""
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            item = f"[{self._text(node.slice)}]"
            node = node.value
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name):
            raise ValueError(
                f"A column is {COLUMN_FORMS}, and options go by keyword. A formula computes "
                "nothing else: add any other column to the table."
            )
        return self._text(node) + item


def _power(node: ast.expr) -> float:
    """Return a number, or a ratio of two."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        above, below = _literal("A power", node.left), _literal("A power", node.right)
    else:
        above, below = _literal("A power", node), 1
    if not ({type(above), type(below)} <= {int, float} and below):
        raise ValueError("A power is a number, as in I(x**2), or a ratio, as in I(x**(1/3)).")
    return float(above / below)


def _literal(name: str, node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise ValueError(
            f"{name} must be written out: a number, text in quotes, True, False, None or a list "
            "of those. A formula has no variables."
        ) from None
