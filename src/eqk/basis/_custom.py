"""Features from the user's own function."""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from eqk._design.features import Features, Traits
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk
from eqk._support.cached import cached_property
from eqk._support.errors import whole
from eqk.basis._arguments import as_columns
from eqk.basis._basis import Term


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
        features = _Computed(as_columns(columns), function, whole("size", size), uuid.uuid4())
        super().__init__(features, alpha)


class _Computed(Features):
    function: Callable[[Array], Any]
    count: int
    identity: uuid.UUID  # survives the pickling that gives a lambda a new address

    @property
    def size(self) -> int:
        return self.count

    @cached_property
    def traits(self) -> Traits:
        return Traits(takes_many=True, skips_text=True, temporaries=len(self.columns) + self.count)

    def arguments(self) -> dict[str, Any]:
        return {"function": self.function, "size": self.count, **super().arguments()}

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, _Computed)
            and (self.identity == other.identity or super().__eq__(other))
            and tuple(self.columns) == tuple(other.columns)
        )

    def names(self) -> list[str]:
        name = getattr(self.function, "__name__", "custom").replace("<lambda>", "custom")
        return [f"{name}[{j}]" for j in range(self.count)]

    def op(self, chunk: Chunk, offset: int) -> Op:
        x = np.ascontiguousarray(chunk.matrix(self.columns))
        usable = np.isfinite(x).all(axis=1)
        if usable.all():
            features = self._call(x, chunk, np.arange(chunk.n))
        else:  # the kernel then drops those rows, or refuses them
            features = np.full((chunk.n, self.count), np.nan)
            features[np.isinf(x).any(axis=1)] = np.inf
            if usable.any():
                features[usable] = self._call(x[usable], chunk, np.flatnonzero(usable))
        return Op(Kind.COPY, offset, self.count, (features,))

    def _call(self, x: Array, chunk: Chunk, rows: Array) -> Array:
        features = np.asarray(self.function(x))
        if features.shape == (len(x),) and self.count == 1:
            features = features[:, None]
        if features.shape != (len(x), self.count) or features.dtype.kind not in "biuf":
            raise ValueError(
                f"The function of a Custom term returned {features.dtype} of shape "
                f"{features.shape}, where real numbers of shape {(len(x), self.count)} are needed."
            )
        features = features.astype(np.float64, copy=False)
        if not np.isfinite(features).all():
            row, feature = np.argwhere(~np.isfinite(features))[0]
            raise ValueError(
                f"The function of a Custom term returned {features[row, feature]} as feature "
                f"{feature} of {chunk.place(rows[row])} of {chunk.name}. Features must be finite."
            )
        return features
