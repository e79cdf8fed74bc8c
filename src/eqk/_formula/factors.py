"""The leaves of a formula: columns, and calls that name a term."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from eqk._design.levels import book_of
from eqk._design.misreading import stray_cell
from eqk._formula.calls import CATEGORIES, Call, read_call
from eqk._rows.derived import crossed, name_for, nearest
from eqk._rows.deriving import NO_ARITHMETIC, NOT_NUMBERS
from eqk._rows.expression import ARITHMETIC, CALL, COLUMN, CROSS, NUMBER, Expr, Use
from eqk._rows.grammar import computed, is_function
from eqk._rows.kinds import Holds
from eqk._sources import Rows
from eqk._sources.beside import index_hint
from eqk._support.errors import listing
from eqk.basis import Categorical, Linear, Term
from eqk.basis._basis import factors_of, features_of, term_of


@dataclass(frozen=True)
class Leaf:
    """One factor of a product. Two that are written differently but mean the same are equal."""

    function: str  # "" for a column of numbers, and "C" for one of labels
    columns: tuple[str, ...]
    options: str  # as text, in sorted order; "" if there are none
    term: Term = field(compare=False)
    node: Expr = field(compare=False)
    is_bare: bool = field(compare=False, default=False)  # written as a column, with no call


Product = tuple[Leaf, ...]


class LeafReader:
    """Reads leaves against the columns of some rows."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self._schema = rows, rows.source.schema
        self._names = {*self._schema.columns, *self._schema.stored(self._schema.columns)}
        self._derived: dict[Expr, str] = {}  # each keeps the name under which it was first met

    def is_term(self, node: Expr) -> bool:
        """Return whether a node is a call that names a term, and so no column."""
        return node.function == CALL and not (is_function(node.value) or node.text in self._names)

    def product(self, node: Expr) -> Product:
        """Return what a name or a call stands for."""
        if not self.is_term(node):
            return (self.column(node),)
        calls, by = read_call(node)
        leaves = tuple(leaf for call in calls for leaf in self._leaves(call, node))
        return leaves if by is None else leaves + self.product(by)

    def column(self, node: Expr) -> Leaf:
        """Return a column as `lm` takes it: flat, and with truth values as two levels."""
        name, holds = self._column(node, node)
        if holds in (Holds.LABELS, Holds.TRUTH):
            return Leaf("C", (name,), "", self.category([name]), node, is_bare=True)
        return Leaf("", (name,), "", Linear(name, alpha=0), node, is_bare=True)

    def category(
        self, columns: Sequence[str], *, origin: str = "formula", alpha: Any = 0, **options: Any
    ) -> Term:
        """Return the term with a level for each combination of some columns that occurs."""
        name = crossed(list(dict.fromkeys(columns)), self._schema.names)
        declared = self._rows.declared_levels(name)  # whose order is kept
        own = features_of(Categorical(name, alpha=alpha, **options))
        levels = replace(own.levels, declared=None if declared is None else book_of(list(declared)))
        return term_of((replace(own, levels=levels, origin=origin),))

    def require_numbers(self, user: str, column: str, at: Expr, hint: str = "") -> None:
        """Refuse a column of text or categories."""
        if column in self._schema.text:
            cell = stray_cell(self._rows, column)
            advice = f"{cell}, which made all of it text." if cell else "Convert it to numbers."
            raise at.mistake(f"{user} needs numbers, but {column!r} holds labels. {advice}{hint}")

    def _leaves(self, call: Call, node: Expr) -> Product:
        function, columns, options = call
        is_category = function in (*CATEGORIES, "Categorical")
        if is_category and columns[0].function in ARITHMETIC and len(columns[0].columns) > 1:
            raise node.mistake(f"{NO_ARITHMETIC} To nest, write {function}(a)/{function}(b).")
        if function in CATEGORIES and columns[0].function == CROSS:
            columns = list(columns[0].operands)
            if function == "re" and not options:  # so that it is the same as re(a):re(b)
                return tuple(self._leaves(Call("re", [part], {}), node)[0] for part in columns)
        names = tuple(self._column(column, node)[0] for column in columns)
        for name in () if is_category else names:
            self.require_numbers(node.value, name, node)
        try:
            if function in CATEGORIES:
                term = self.category(names, **{"alpha": 0 if function == "C" else None, **options})
            else:
                term = call.term(names)
        except (ValueError, TypeError, OverflowError) as error:
            raise node.mistake(str(error)) from None
        if isinstance(term, Categorical) and "slopes" in options:
            names += tuple(map(str, factors_of(term)[0][0].columns))
        elif isinstance(term, Categorical) and features_of(term).levels.reference is not None:
            term = term_of((replace(features_of(term), pinned=True),))  # as written out, it is 0
        written = repr(sorted(options.items())) if options else ""
        return (Leaf(function, names, written, term, node),)

    def _column(self, node: Expr, at: Expr) -> tuple[str, Holds]:
        """Return the name of the column that a node reads or computes, and what it holds."""
        is_word = node.function == CALL or (node.function == NUMBER and node.text.isalpha())
        if is_word and node.text in self._names:  # such as weight(kg), or TRUE
            return node.text, self._kind(node.text)
        found = computed(node)
        if not found.columns:
            raise at.mistake(
                "A formula has no numbers but 1 and 0, for an intercept or none, unless they "
                "compute a column. Options go by keyword, and an odd column name in backticks."
            )
        if found.function == COLUMN:
            self._require(found.value, at)
            return found.value, self._kind(found.value)
        name = self._derived.setdefault(found, name_for(found, node.text, self._schema.names))
        if name in self._names:
            return name, self._kind(name)
        for column, use in found.uses(self._kind):
            self._check_operand(column, use, at)
        return name, found.holds

    def _kind(self, column: str) -> Holds:
        if column in self._schema.text:
            return Holds.LABELS
        is_plain = column in self._schema.names and column not in self._schema.items
        return self._schema.kinds[column] if is_plain else Holds.FLOAT64

    def _check_operand(self, column: str, use: Use, at: Expr) -> None:
        self._require(column, at)
        if column not in self._schema.names:
            raise at.mistake(f"{column!r} is a list. Name one of its items, such as {column}[0].")
        holds = self._kind(column)
        if use is Use.TEXT:
            if holds.quantity:
                raise at.mistake(f"{column!r} holds {holds.quantity}, and is compared with text.")
        elif holds in NOT_NUMBERS:
            self.require_numbers("Arithmetic", column, at)
            raise at.mistake(
                f"Arithmetic needs numbers, but {column!r} holds {NOT_NUMBERS[holds]}."
            )

    def _require(self, column: str, at: Expr) -> None:
        if column in self._names:
            return
        columns = self._schema.stored(self._schema.columns)
        near = nearest(column, [*columns, *self._schema.items])
        advice = f" Did you mean {near!r}?" if near else f" Its columns are {listing(columns)}."
        advice = index_hint(self._rows.source, column) or advice
        raise at.mistake(f"{self._rows.name} has no column {column[:200]!r}.{advice}")
