"""A basis tied to columns: from chunks to the blocks that kernels take."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eqk._block import Array, Block, Outcome, Status, Tally
from eqk._cached import cached_property
from eqk._data import Chunk, Column, Rows
from eqk._data.kinds import Holds, Kinds, changes, doubt_change, require_days
from eqk._data.levels import disguised, doubt_look_alikes, refuse_strangers, renamed
from eqk._engine import Work

_UNRECORDED = Kinds()


class Stopped(Exception):
    """A task was told to give up, so nobody is waiting for its result."""


class Design:
    """Terms, and the columns that the rows must have. Feature j is column j + 1 of z."""

    def __init__(
        self,
        terms: tuple[Any, ...],
        columns: Sequence[Column],
        sparse: bool,
        kinds: Kinds = _UNRECORDED,
    ) -> None:
        self.terms, self.columns = terms, columns
        self.kinds = kinds  # what the columns held in the rows that it was made for
        self.sparse = sparse  # whether the rows that it was made for were
        edges = list(itertools.accumulate((term._size for term in terms), initial=1))
        self.spans = [slice(a, b) for a, b in itertools.pairwise(edges)]  # of z
        self.width: int = edges[-1] - 1

    def with_terms(self, terms: Iterable[Any]) -> "Design":
        """Return a design on the same columns."""
        return Design(tuple(terms), self.columns, self.sparse, self.kinds)

    def _read_as(self, labels: bool) -> Sequence[Column]:
        inputs = [term._inputs for term in self.terms if term._reads_labels == labels]
        return inputs[0] if len(inputs) == 1 else tuple(dict.fromkeys(itertools.chain(*inputs)))

    @cached_property
    def numeric(self) -> Sequence[Column]:
        """The columns read as numbers."""
        return self._read_as(labels=False)

    @cached_property
    def labelled(self) -> Sequence[Column]:
        """The columns read as labels."""
        return self._read_as(labels=True)

    @cached_property
    def _timed(self) -> list[Column]:
        """The columns read as numbers that held times or durations."""
        if not self.kinds.has_times:
            return []
        return [c for c in self.numeric if self.kinds[c] in (Holds.TIMES, Holds.DURATIONS)]

    def match(self, rows: Rows) -> Rows:
        """Find the columns in later rows, and doubt those that hold another kind of value."""
        return self.checked(rows.matched(self.columns))

    def checked(self, rows: Rows) -> Rows:
        """Doubt the columns of matched rows that hold another kind of value."""
        found = rows.schema.kinds
        for column, old, new in changes(self.kinds, found, self.numeric, rows.aliases):
            # An array of numbers has no other way than days to hold a time.
            if rows.schema.named or new != "numbers":
                doubt_change(rows.name, column, old, new)
        return rows

    def recognise(self, chunk: Chunk) -> None:
        """Give a chunk's levels their known names, and refuse those of another type."""
        for term in self.terms:
            if term._reads_labels and term.levels:
                column, known = term._inputs[0], term._params
                labels = chunk.labels(column)
                if new := [level for level in labels.levels if level not in known]:
                    refuse_strangers(chunk.name, column, term.levels, new)
                    kinds = self.kinds[column], chunk.kind(column)
                    if originals := disguised(column, known, new, *kinds):
                        chunk.relabel(column, renamed(labels, originals))

    def _check_values(self, chunk: Chunk) -> None:
        """Check what only the values can show, against what the columns held before."""
        for column in self._timed:
            if chunk.kind(column).quantity == "numbers":
                require_days(chunk.name, column, self.kinds[column], chunk.strips([column])[0])
        self.recognise(chunk)
        for term in self.terms:
            if term._reads_labels and not term._is_closed:
                column, known = term._inputs[0], term._params
                unseen = [level for level in chunk.labels(column).levels if level not in known]
                doubt_look_alikes(column, known, unseen)

    def is_sparse(self, term: Any) -> bool:
        """Return whether most of a term's features are zero in any row."""
        return term._nonzeros is not None or (self.sparse and term._takes_csr)

    @cached_property
    def nonzeros(self) -> int:
        """About how many entries of z are not zero."""
        return 2 + sum(
            (term._nonzeros or min(term._size, 32)) if self.is_sparse(term) else term._size
            for term in self.terms
        )

    def work(self, flops: float = 0, *, dense_passes: int = 0, **rest: Any) -> Work:
        """Return the cost of making a row's features and then spending `flops` on them."""
        per_row = 100 + 30 * self.nonzeros + 10 * dense_passes * self.width + flops
        held = sum(term._temporaries for term in self.terms) + rest.pop("temporaries", 0)
        columns = min(len(self.columns), self.nonzeros) if self.sparse else len(self.columns)
        return Work(per_row + 100 * len(self.labelled), columns=columns, temporaries=held, **rest)

    def block(self, chunk: Chunk, shift: Array, *, drop: bool = False) -> Block:
        """Describe a chunk's rows to the kernels."""
        if self._timed or self.labelled:
            self._check_values(chunk)
        ops, csr_allowed = [], True
        for term, span in zip(self.terms, self.spans, strict=True):
            if csr_allowed and term._takes_csr and (op := term._csr_op(chunk, span.start)):
                csr_allowed = False  # the kernels take one
            else:
                op = term._op(chunk, span.start)
            ops.append(op)
        y, weights = chunk.side("y"), chunk.side("weights")
        return Block(chunk.n, tuple(ops), shift, y, weights, drop=drop, stop=chunk.stop)

    def missing(self, chunk: Chunk) -> Array:
        """Return which rows have a missing value."""
        return chunk.missing(self.numeric, self.labelled)

    def check(self, outcome: Outcome, chunk: Chunk, *, drop: bool) -> Tally | None:
        """Return a kernel's tally, or turn its status into an error that names the cause."""
        if outcome.status == Status.STOPPED:
            raise Stopped
        if outcome.status:
            chunk.check(self.numeric, self.labelled, drop)
            raise ValueError(
                f"The values of {chunk.name} overflow float64 in the arithmetic, somewhere from "
                f"{chunk.place(0)} to {chunk.place(chunk.n - 1)}. Rescale the columns."
            )
        return outcome.tally

    def refuse_levels(self, chunk: Chunk, term: Any, strange: Array, drop: bool, why: str) -> None:
        """Raise for the first row that counts among those with a `strange` level."""
        if not strange.any():
            return
        if drop:
            strange = strange & ~self.missing(chunk)
        if "y" in chunk.sides and (weights := chunk.side("weights")) is not None:
            strange = strange & (weights != 0)
        if strange.any():
            row, column = int(np.argmax(strange)), term._inputs[0]
            levels, codes = chunk.labels(column)
            raise ValueError(
                f"{chunk.name} has {levels[codes[row]]!r} in {chunk.place(row, column)}, {why}"
            )

    def union(self, other: "Design") -> "Design":
        """Return a design with the levels of both, which must agree in all else."""
        if other is self:
            return self
        terms = [a._union(b) for a, b in zip(self.terms, other.terms, strict=False)]
        if len(self.terms) != len(other.terms) or any(term is None for term in terms):
            mine, theirs = (" + ".join(map(repr, design.terms)) for design in (self, other))
            raise ValueError(
                f"The bases differ: {mine} and {theirs}. Settle one basis, with basis.settle(X), "
                "and use it for every part."
            )
        unchanged = all(a is b for a, b in zip(terms, self.terms, strict=True))
        kinds = self.kinds.filled_from(other.kinds)
        if unchanged and kinds is self.kinds:
            return self
        return Design(tuple(terms), self.columns, self.sparse, kinds)

    def spelled_as(self, known: "Design", name: str) -> "Design":
        """Return this design, of rows from elsewhere, with its levels as another knows them."""
        if len(self.terms) != len(known.terms):
            return self  # `union` refuses it
        if self.kinds != known.kinds:
            for change in changes(known.kinds, self.kinds, self.numeric):
                doubt_change(name, *change)
        terms = []
        for term, other in zip(self.terms, known.terms, strict=True):
            if term._reads_labels and other._reads_labels and term._inputs == other._inputs:
                column = term._inputs[0]
                term = term._spelled_as(other, name, known.kinds[column], self.kinds[column])
            terms.append(term)
        is_same = all(a is b for a, b in zip(terms, self.terms, strict=True))
        return self if is_same else self.with_terms(terms)

    def places_in(self, wider: "Design") -> Array:
        """Return where each column of z lies in a design that has all of this one's levels."""
        places = [np.zeros(1, dtype=np.intp)]
        for term, other, span in zip(self.terms, wider.terms, wider.spans, strict=True):
            own = term._places_in(other) if term._reads_labels else np.arange(term._size)
            places.append(span.start + own)
        return np.concatenate([*places, [wider.width + 1]])
