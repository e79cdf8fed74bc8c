"""What terms have in common, and their sums."""

import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Op
from eqk._data import Chunk, Column, Rows, open_rows
from eqk._engine import Output, map_rows
from eqk._errors import listing, positive
from eqk.basis._design import Design
from eqk.basis._survey import Survey, SurveyRequest, survey


def as_column(column: Any) -> Column:
    """Check a reference to one column."""
    if isinstance(column, bool) or not isinstance(column, str | numbers.Integral):
        raise TypeError(f"A column is a name or a position, not {column!r}.")
    return str(column) if isinstance(column, str) else int(column)


def as_columns(columns: Any) -> Sequence[Column] | None:
    """Check a reference to one column or several; None stands for all."""
    if columns is None:
        return None
    chosen = tuple(map(as_column, [columns] if np.ndim(columns) == 0 else columns))
    if not chosen:
        raise ValueError("columns is empty.")
    return chosen


def column_name(column: Column) -> str:
    """Return a column's name; an array's are x0, x1 and so on."""
    return column if isinstance(column, str) else f"x{column}"


def frozen_array(name: str, values: Any) -> Array:
    """Return a read-only float64 copy of a term's parameter."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of numbers.") from error
    if not array.size or not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, and not empty.")
    array.flags.writeable = False
    return array


class Basis:
    """A sum of terms, made with `+`. A single term is a basis too.

    Attributes
    ----------
    terms : tuple of Term
        The terms, in the order of their features.
    """

    _design: Design | None = None  # once settled

    def __init__(self, terms: Iterable["Term"]) -> None:
        self._terms = tuple(terms)

    @classmethod
    def _of(cls, design: Design) -> "Basis":
        basis = design.terms[0]._with() if len(design.terms) == 1 else Basis(design.terms)
        basis._design = design
        return basis

    @property
    def terms(self) -> tuple["Term", ...]:
        return self._terms

    def __add__(self, other: "Basis") -> "Basis":
        if not isinstance(other, Basis):
            return NotImplemented
        return Basis(self.terms + other.terms)

    def __radd__(self, other: Any) -> "Basis":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Basis):
            return NotImplemented
        mine, theirs = self.terms, other.terms
        return len(mine) == len(theirs) and all(map(Term._equals, mine, theirs))

    def __hash__(self) -> int:
        return hash(tuple(type(term) for term in self.terms))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature of a settled basis."""
        self._require_settled()
        return [name for term in self.terms for name in term._names()]

    def _require_settled(self) -> None:
        for term in self.terms:
            if not term._is_settled:
                raise ValueError(
                    f"{term!r} has not seen data yet. Use basis.settle(X), or post.basis."
                )

    def settle(self, X: Any, *, weights: Any = None) -> "Basis":
        """Fix what the terms learn from the rows that count: ranges, centres and levels.

        `fit` does this when it has to. Shards that are to be merged must share one settled basis.

        Parameters
        ----------
        X : rows
            The training rows, or a sample that spans them. A term that names no columns takes
            them all, so for such a term leave the target's column out.
        weights : array or column name, optional
            Rows of weight 0 do not count, nor do rows with a missing value.

        Returns
        -------
        Basis
        """
        design, _ = self._settled(open_rows(X, weights=weights), drop=True, levels=True)
        return Basis._of(design)

    def __call__(self, X: Any) -> Array:
        """Return the dense features of some rows, shape (rows, M), without an intercept."""
        design, rows = self._bound(open_rows(X))
        Basis(design.terms)._require_settled()
        shift = np.zeros(design.width + 2)

        def task(chunk: Chunk, out: Array) -> None:
            design.check(kernels().features(design.block(chunk, shift), out), chunk, drop=False)

        work = design.work(dense_passes=1)
        return map_rows(rows, task, [Output(design.width)], work)[0]

    def _bound(self, rows: Rows) -> tuple[Design, Rows]:
        """Tie each term to columns of these rows."""
        if self._design is not None:
            return self._design, self._design.match(rows)
        schema = rows.schema
        claimed = {c for term in self.terms if term._reads_labels for c in term._find(rows)}
        free = tuple(c for c in schema.columns if c not in claimed) if claimed else schema.columns
        terms = tuple(
            term._on(term._choose(free, rows) if term._columns is None else term._find(rows))
            for term in self.terms
        )
        columns = schema.columns
        if schema.named:
            for given, term in zip(self.terms, terms, strict=True):
                if given._columns is None:
                    rows.warn_of_index(term._inputs)
            used = {column for term in terms for column in term._inputs}
            columns = tuple(column for column in rows.source.schema.columns if column in used)
        design = Design(terms, columns, schema.sparse, schema.kinds.of(columns))
        return design, rows.matched(columns)

    def _settled(self, rows: Rows, *, drop: bool, levels: bool) -> tuple[Design, Rows]:
        """Bind and settle. A fit finds the `levels` during its own pass."""
        design, rows = self._bound(rows)
        requests = [term._request() for term in design.terms]
        requests = [r if r and (levels or not r.levels) else None for r in requests]
        if not any(requests):
            return design, rows
        if not levels and not rows.source.replayable:
            raise ValueError(
                f"{rows.name} is an iterator, which gives one pass, but the basis needs one of its "
                "own to find its range. Pass a function that returns a fresh iterator, or a basis "
                "from basis.settle(sample)."
            )
        rows.source.watched = not levels
        findings = survey(rows, design, requests, drop)
        terms = [
            term if found is None else term._settle(found)
            for term, found in zip(design.terms, findings, strict=True)
        ]
        return design.with_terms(terms), rows


class Term(Basis, ABC):
    """One kind of feature, with one prior precision. Terms are immutable.

    Attributes
    ----------
    alpha : float or None
        Its prior precision: 0 for a flat prior, or None to leave it to `fit`.
    """

    _options: ClassVar[tuple[str, ...]] = ()  # the keyword arguments, each kept as `_<name>`
    _takes_many: ClassVar[bool] = False  # columns
    _takes_csr: ClassVar[bool] = False  # through `_csr_op`
    _reads_labels: ClassVar[bool] = False
    _is_bounded: ClassVar[bool] = False  # its features are, whatever the columns' units
    _sums_to_one: ClassVar[bool] = False  # its features do, in every row
    _nonzeros: ClassVar[int | None] = None  # in a row, if it is sparse

    def __init__(self, columns: Sequence[Column] | None, alpha: float | None) -> None:
        self._columns = columns
        self._alpha = None if alpha is None else positive("alpha", alpha, or_zero=True)

    @property
    def terms(self) -> tuple["Term", ...]:
        return (self,)

    @property
    def alpha(self) -> float | None:
        return self._alpha

    @property
    def _inputs(self) -> Sequence[Column]:
        return self._columns or ()

    @property
    def _label(self) -> str:
        """Its columns, for names and messages."""
        names = [column_name(column) for column in self._inputs[:4]]
        return ", ".join(names) + (", …" if len(self._inputs) > 4 else "")

    @property
    def _title(self) -> str:
        return f"{type(self).__name__}({self._label})"

    @property
    def _is_settled(self) -> bool:
        return self._columns is not None and self._request() is None

    @property
    @abstractmethod
    def _size(self) -> int:
        """The number of features."""

    @property
    def _temporaries(self) -> int:
        """How many numbers `_op` holds for each row."""
        return 0

    @abstractmethod
    def _names(self) -> list[str]:
        """Return the features' names."""

    @abstractmethod
    def _op(self, chunk: Chunk, offset: int) -> Op:
        """Return the recipe for a chunk's features."""

    def _request(self) -> SurveyRequest | None:
        """Return what the term has yet to learn from the rows."""
        return None

    def _settle(self, found: Survey) -> Self:
        """Return the term once it has learnt that."""
        raise NotImplementedError

    def _with(self, **changes: Any) -> Self:
        term = object.__new__(type(self))
        # Cached tables describe the old term.
        term.__dict__ = {k: v for k, v in vars(self).items() if k not in ("_params", "_design")}
        term.__dict__.update({f"_{name}": value for name, value in changes.items()})
        return term

    def _on(self, columns: Sequence[Column]) -> Self:
        """Return the term tied to columns."""
        return self._with(columns=columns)

    def _choose(self, free: Sequence[Column], rows: Rows) -> Sequence[Column]:
        """Return its columns when none were given, from those that no term reads as labels."""
        if not free:
            raise ValueError(f"{rows.name} has no columns to use as features.")
        return free

    def _find(self, rows: Rows) -> Sequence[Column]:
        """Return its columns as these rows know them."""
        found: list[Column] = []
        inputs = rows.schema.expanded(self._inputs)
        if len(inputs) > len(self._inputs) and not self._takes_many:
            raise ValueError(
                f"{type(self).__name__} reads one column, but {self._inputs[0]!r} is a list of "
                f"{len(inputs):,}. Name one of its items, such as {inputs[0]!r}."
            )
        for column in inputs:
            if isinstance(column, str):
                if column not in rows.source.schema.columns:
                    kind = f"Its columns are {listing(rows.schema.columns)}."
                    kind = kind if rows.schema.named else "It is not a table; use positions."
                    raise ValueError(f"{rows.name} has no column {column!r}. {kind}")
                found.append(column)
            elif -len(rows.schema.columns) <= column < len(rows.schema.columns):
                found.append(rows.schema.columns[column])
            else:
                raise ValueError(
                    f"{rows.name} has no column {column}: it has {len(rows.schema.columns):,}."
                )
        return tuple(found)

    def _arguments(self) -> dict[str, Any]:
        """Return the keyword arguments that make this term again."""
        arguments: dict[str, Any] = {}
        if self._takes_many:
            arguments["columns"] = None if self._columns is None else list(self._columns)
        elif self._columns:
            arguments["column"] = self._columns[0]
        arguments.update({name: getattr(self, f"_{name}") for name in self._options})
        return {**arguments, "alpha": self._alpha}

    def _equals(self, other: "Term") -> bool:
        if type(self) is not type(other):
            return False
        pairs = zip(self._arguments().values(), other._arguments().values(), strict=True)
        return all(
            np.array_equal(a, b) if np.ndarray in (type(a), type(b)) else a == b for a, b in pairs
        )

    def _union(self, other: Self) -> Self | None:
        """Return a term with the features of both, or None if there is none."""
        return self if self._equals(other) else None

    def __repr__(self) -> str:
        words = []
        for name, value in self._arguments().items():
            if value is None or value is False:
                continue
            if isinstance(value, np.ndarray) or (
                isinstance(value, list | tuple) and len(value) > 8
            ):
                words.append(f"{name}=<{len(value):,} {name}>")
            else:
                text = f"{value:.6g}" if isinstance(value, float) else repr(value)
                words.append(text if name in ("column", "columns") else f"{name}={text}")
        return f"{type(self).__name__}({', '.join(words)})"
