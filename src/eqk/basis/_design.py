"""A basis tied to columns: from chunks to the blocks that kernels take."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eqk._block import Array, Block, Status
from eqk._cached import cached_property
from eqk._data import Chunk, Column
from eqk._engine import Work


class Stopped(Exception):
    """A task was told to give up, so nobody is waiting for its result."""


class Design:
    """Terms, and the columns that the rows must have. Feature j is column j + 1 of z."""

    def __init__(self, terms: tuple[Any, ...], columns: Sequence[Column], sparse: bool) -> None:
        self.terms, self.columns = terms, columns
        self.sparse = sparse  # whether the rows that it was made for were
        edges = list(itertools.accumulate((term._size for term in terms), initial=1))
        self.spans = [slice(a, b) for a, b in itertools.pairwise(edges)]  # of z
        self.width: int = edges[-1] - 1

    def with_terms(self, terms: Iterable[Any]) -> "Design":
        """Return a design on the same columns."""
        return Design(tuple(terms), self.columns, self.sparse)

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

    def check(self, status: int, chunk: Chunk, *, drop: bool) -> None:
        """Turn a kernel's status into an error that names the cause."""
        if status == Status.STOPPED:
            raise Stopped
        if status:
            chunk.check(self.numeric, self.labelled, drop)
            raise ValueError(
                f"The values of {chunk.name} overflow float64 in the arithmetic, somewhere from "
                f"{chunk.place(0)} to {chunk.place(chunk.n - 1)}. Rescale the columns."
            )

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
        return self if unchanged else self.with_terms(terms)

    def places_in(self, wider: "Design") -> Array:
        """Return where each column of z lies in a design that has all of this one's levels."""
        places = [np.zeros(1, dtype=np.intp)]
        for term, other, span in zip(self.terms, wider.terms, wider.spans, strict=True):
            own = term._places_in(other) if term._reads_labels else np.arange(term._size)
            places.append(span.start + own)
        return np.concatenate([*places, [wider.width + 1]])
