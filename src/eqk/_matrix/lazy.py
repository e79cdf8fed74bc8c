"""The public face of a `Product`."""

import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eqk._matrix import grouping, ranking, spectrum
from eqk._matrix.product import Product
from eqk._matrix.ranking import TopK
from eqk._numerics.block import Array
from eqk._numerics.csr import require_sound
from eqk._numerics.threads import one_blas_thread
from eqk._sources import Rows
from eqk._support.cached import cached_property
from eqk._support.errors import one_of, whole


class LazyMatrix:
    """A matrix A·Bᵀ that is never stored. It comes from a `Posterior` or a `LinearKernel`.

    Building, slicing or printing one reads no data. It refers to the rows that it was given, and
    reads them again for each evaluation.

    `K[rows, cols]` takes integers, slices, index arrays and masks. Two integers give a number, one
    keeps an axis of length 1, and two index arrays select the outer block. `K @ V` and `V @ K` go
    through the factors, in O(N·M), for a V of one or two dimensions.
    """

    __array_ufunc__ = None  # so that NumPy leaves `V @ K` to us

    def __init__(
        self,
        kind: str,
        build: Callable[[Rows, Rows], Product],
        left: Rows,
        right: Rows,
        flipped: bool = False,
    ) -> None:
        self._kind, self._build, self._flipped = kind, build, flipped
        first = left.watched()
        self._sides = (first, first if right is left else right.watched())  # as `build` takes them

    @cached_property
    def _product(self) -> Product:
        product = self._build(*self._sides)
        return product.transposed if self._flipped else product

    @property
    def _axes(self) -> tuple[Rows, ...]:
        return self._sides[::-1] if self._flipped else self._sides

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns). For a stream this may cost one pass, whose count is kept."""
        return self._axes[0].count(), self._axes[1].count()

    @property
    def ndim(self) -> int:
        """2."""
        return 2

    @property
    def dtype(self) -> np.dtype[np.float64]:
        """float64."""
        return np.dtype(np.float64)

    @property
    def T(self) -> "LazyMatrix":
        """The transpose."""
        return LazyMatrix(self._kind, self._build, *self._sides, not self._flipped)

    def __repr__(self) -> str:
        counts = (rows.known_count for rows in self._axes)
        shape = " × ".join("?" if count is None else f"{count:,}" for count in counts)
        return f"<LazyMatrix {shape}: {'transposed ' * self._flipped}{self._kind}>"

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > 2:
            raise IndexError(f"A matrix has two axes, but {len(keys)} indices were given.")
        keys = (*keys, slice(None), slice(None))[:2]
        left, right = map(Rows.select, self._sides, keys[::-1] if self._flipped else keys)
        matrix = LazyMatrix(self._kind, self._build, left, right, self._flipped)
        if all(isinstance(k, numbers.Integral) or getattr(k, "shape", None) == () for k in keys):
            return float(matrix.to_numpy()[0, 0])
        return matrix

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("A LazyMatrix is not iterable. Use rows() or tiles().")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("A LazyMatrix has no array to share, so copy=False is not possible.")
        return self.to_numpy().astype(dtype or np.float64, copy=False)

    def __matmul__(self, V: Any) -> Any:
        return self.matvec(V)

    def __rmatmul__(self, V: Any) -> Any:
        return self.rmatvec(_operand(V).T).T

    def matvec(self, V: Any) -> Any:
        """Return K @ V. V has a row for each column of K; a column's name will do for a table."""
        if isinstance(V, str):
            return self._product.times(V, 1, True)
        V = _operand(V)
        return self._product.times(V, V.shape[1] if V.ndim == 2 else 1, V.ndim == 1)

    def rmatvec(self, V: Any) -> Any:
        """Return K.T @ V."""
        return self.T.matvec(V)

    def row_sums(self) -> Any:
        """Return the sum of each row, as it is: nothing is normalised."""
        return self._product.times(None, 1, True)

    def diagonal(self) -> Any:
        """Return the entries (i, i), without forming any other."""
        return self._product.diagonal()

    def rows(
        self, batch: int | None = None, *, out: Array | None = None
    ) -> Iterator[tuple[slice, Array]]:
        """Yield (slice, array) for `batch` whole rows at a time, each in a pass over the columns.

        Parameters
        ----------
        batch : int, optional
            By default as many rows as `out` has, or else about 64 MB of them.
        out : ndarray or memmap, shape (batch, columns), optional
            A float array that every batch is written into, which is quicker than making a new one.
            Each array yielded is then a view of its first rows, and the next overwrites it.
            Without `out`, the caller may keep the arrays.
        """
        batch = None if batch is None else whole("batch", batch)
        return self._product.rows(batch) if out is None else self._product.rows_into(out, batch)

    def tiles(self) -> Iterator[tuple[slice, slice, Array]]:
        """Yield (row slice, column slice, array) for tiles of at most 16 MB that cover the matrix.

        The caller may keep the arrays.
        """
        return self._product.tiles()

    def to_numpy(self, *, out: Array | None = None) -> Array:
        """Return the whole matrix, exactly symmetric if K is.

        Parameters
        ----------
        out : ndarray or memmap, optional
            A float array of the result's shape, to fill and return.

        Raises
        ------
        MemoryError
            At once, if there is no `out` and the matrix would not fit.
        """
        with one_blas_thread:
            return self._product.dense(out)

    def top_k(self, k: int, *, by: str = "abs") -> TopK:
        """Return each row's `k` best entries, exactly, without storing the rest.

        Parameters
        ----------
        k : int
            How many entries to keep of each row.
        by : {"abs", "max", "min"}
            Whether the best are the largest in magnitude, the largest or the smallest.
        """
        k, by = whole("k", k), one_of("by", by, ("abs", "max", "min"))
        with one_blas_thread:
            return ranking.top_k(self._product, k, by)

    def sum_by(self, groups: Any, *, values: Any = None) -> tuple[Array, Array]:
        """Sum each row's entries by the group of their column, in one pass.

        Parameters
        ----------
        groups : array or column name
            A label of any type for each column of K.
        values : array or column name, optional
            Each entry is first multiplied by its column's value.

        Returns
        -------
        labels : ndarray, shape (groups,)
            Sorted.
        sums : ndarray, shape (rows, groups)
        """
        return grouping.sum_by(self._product, groups, values)

    def eigh(self, k: int | None = None) -> tuple[Array, Array]:
        """Return the eigenpairs of a symmetric matrix, through the smaller of N×N and M×M.

        Parameters
        ----------
        k : int, optional
            At most this many; by default all that are not zero.

        Returns
        -------
        values : ndarray, shape (r,)
            Descending. r is at most min(k, N, M).
        vectors : ndarray, shape (N, r)
            Orthonormal columns, each with its largest entry positive.
        """
        return spectrum.eigh(self._product, None if k is None else whole("k", k))


def _operand(V: Any) -> Any:
    if hasattr(V, "toarray"):
        require_sound(V, "V")
        V = V.toarray()
    elif not (np.ma.isMaskedArray(V) or hasattr(V, "to_delayed") or hasattr(V, "iloc")):
        V = np.asarray(V)
    if V.ndim not in (1, 2):
        raise ValueError(f"V must have one or two dimensions, but has shape {V.shape}.")
    return V
