"""Features from the user's own function."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from eqk._design.codec import Decoder, Encoder, Json
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk, Column
from eqk._sources import Rows
from eqk._support.errors import whole
from eqk.basis._arguments import as_columns
from eqk.basis._term import Term


class Custom(Term):
    """Features from a function of your own.

    Parameters
    ----------
    function : callable
        Takes a float64 array of some rows, and returns their features, shape (rows, size). It must
        treat each row alone, and is called from several threads at once.
    size : int
        The number of features that it returns.
    columns : column or list of columns, optional
        Those of the array, in this order. By default those of the training rows, but for a table's
        text and category columns and those that a `Categorical` term reads.
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    _options = ("function", "size")
    _takes_many = True

    def __init__(
        self,
        function: Callable[[Array], Any],
        size: int,
        *,
        columns: Any = None,
        alpha: float | None = None,
    ) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable, not {type(function).__name__}.")
        super().__init__(as_columns(columns), alpha)
        self._function, self._count = function, whole("size", size)
        self._identity = uuid.uuid4()  # survives the pickling that gives a lambda a new address

    @property
    def _size(self) -> int:
        return self._count

    @property
    def _temporaries(self) -> int:
        return len(self._inputs) + self._count

    def _choose(self, free: Sequence[Column], rows: Rows) -> Sequence[Column]:
        # The function takes numbers, so text is left out.
        if text := rows.schema.text:
            free = tuple(column for column in free if column not in text)
        return super()._choose(free, rows)

    def _arguments(self) -> dict[str, Any]:
        columns = None if self._columns is None else list(self._columns)
        return {
            "function": self._function,
            "size": self._count,
            "columns": columns,
            "alpha": self._alpha,
        }

    def _to_json(self, codec: Encoder) -> dict[str, Json]:
        function = codec.function(self._function)
        return {"function": function, "size": self._count, "alpha": self._alpha}

    @classmethod
    def _from_json(
        cls, options: dict[str, Json], columns: Sequence[Column], codec: Decoder
    ) -> Self:
        function = codec.function(options["function"])
        return cls(function, options["size"], alpha=options["alpha"])._on(columns)

    def _equals(self, other: Term) -> bool:
        return (
            isinstance(other, Custom)
            and (self._identity == other._identity or super()._equals(other))
            and tuple(self._inputs) == tuple(other._inputs)
        )

    def _names(self) -> list[str]:
        name = getattr(self._function, "__name__", "custom").replace("<lambda>", "custom")
        return [f"{name}[{j}]" for j in range(self._count)]

    def _op(self, chunk: Chunk, offset: int) -> Op:
        x = np.ascontiguousarray(chunk.matrix(self._inputs))
        usable = np.isfinite(x).all(axis=1)
        if usable.all():
            features = self._call(x, chunk, np.arange(chunk.n))
        else:  # the kernel then drops those rows, or refuses them
            features = np.full((chunk.n, self._count), np.nan)
            features[np.isinf(x).any(axis=1)] = np.inf
            if usable.any():
                features[usable] = self._call(x[usable], chunk, np.flatnonzero(usable))
        return Op(Kind.COPY, offset, self._count, (features,))

    def _call(self, x: Array, chunk: Chunk, rows: Array) -> Array:
        features = np.asarray(self._function(x))
        if features.shape == (len(x),) and self._count == 1:
            features = features[:, None]
        if features.shape != (len(x), self._count) or features.dtype.kind not in "biuf":
            raise ValueError(
                f"The function of a Custom term returned {features.dtype} of shape "
                f"{features.shape}, where real numbers of shape {(len(x), self._count)} are needed."
            )
        features = features.astype(np.float64, copy=False)
        if not np.isfinite(features).all():
            row, feature = np.argwhere(~np.isfinite(features))[0]
            raise ValueError(
                f"The function of a Custom term returned {features[row, feature]} as feature "
                f"{feature} of {chunk.place(rows[row])} of {chunk.name}. Features must be finite."
            )
        return features
