"""The form of the sums that is the rows themselves, which is the smallest when they are wide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np
from scipy import sparse

from eqk._design.design import Design
from eqk._numerics.block import Array, Block, Kind, Op
from eqk._numerics.csr import column_squares, parts_of
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import Summed
from eqk._numerics.threads import run_all
from eqk._support.cached import cached_property

Matrix: TypeAlias = Array | sparse.csr_array

T = TypeVar("T")

_NEAR = 1e-12  # more than a mean can be rounded by
_SAMPLE_ROWS = 8  # for the extent, which the other forms also take from a sample
_TASK_ENTRIES = 1 << 22
_FEW_VECTORS = 3  # BLAS multiplies by these sooner one at a time, as it then packs nothing


def as_array(values: Matrix) -> Array:
    return values if isinstance(values, np.ndarray) else values.toarray()


def _by_columns(values: Array, task: Callable[[slice], T]) -> list[T]:
    """Run a task for each run of columns, on our threads."""
    step = max(1024, _TASK_ENTRIES // max(1, len(values)))
    runs = [slice(start, start + step) for start in range(0, max(1, values.shape[1]), step)]
    return run_all([partial(task, run) for run in runs], light=len(runs) == 1)


def _column_sums(values: Matrix, v: Array) -> Array:
    """Return vᵀ·values."""
    if not isinstance(values, np.ndarray):
        return np.asarray(v.T @ values)

    def task(run: slice) -> Array:
        if 0 < v.shape[1] <= _FEW_VECTORS:
            return np.stack([vector @ values[:, run] for vector in np.ascontiguousarray(v.T)])
        return v.T @ values[:, run]

    return np.hstack(_by_columns(values, task))


def _column_squares(values: Matrix, weights: Array) -> Array:
    """Return Σ ω·x² for each column."""
    if not isinstance(values, np.ndarray):
        return column_squares(values, weights)

    def task(run: slice) -> Array:
        own = values[:, run]
        if (weights == 1).all():
            return np.asarray(np.einsum("ij,ij->j", own, own))
        return np.asarray(np.einsum("i,ij,ij->j", weights, own, own))

    return np.hstack(_by_columns(values, task))


def _subtract(values: Array, row: Array) -> None:
    _by_columns(values, lambda run: np.subtract(values[:, run], row[run], out=values[:, run]))


@dataclass(eq=False)
class HeldRows(Summed):
    """The rows that count. Their arrays are never changed, so copies share them."""

    features: Matrix  # (N, M), less the shift, which is 0 if they are sparse
    targets: Array  # (N, T), less the shift
    weights: Array  # ω, times any discounts
    shift: Array
    count: int
    log_weight: float
    discounted_count: float | None = None

    @classmethod
    def of(cls, features: Matrix, targets: Array, weights: Array) -> "HeldRows":
        """Take over rows without a shift."""
        shift = np.zeros(1 + features.shape[1] + targets.shape[1])
        return cls(features, targets, weights, shift, len(weights), float(np.log(weights).sum()))

    @np.errstate(all="ignore")
    def centred(self, design: Design) -> "HeldRows":
        """Return the rows about their means. It changes these arrays, so is only for new ones."""
        shift, layout = self.shift.copy(), self.layout
        are_sparse = np.zeros(len(shift), dtype=bool)  # which no form shifts
        for part in design.parts:
            are_sparse[part.span] = part.is_sparse
        for values, span in ((self.features, layout.features), (self.targets, layout.targets)):
            if isinstance(values, np.ndarray) and len(values):
                first = values[0]
                means = _column_sums(values, self.weights[:, None])[0] / self.weight
                # A column that may be constant moves by one of its values, to exactly 0.
                means = np.where(np.abs(means - first) < _NEAR * np.abs(first), first, means)
                moved = np.where(are_sparse[span], 0, shift[span] + means)
                _subtract(values, moved - shift[span])
                shift[span] = moved
        return replace(self, shift=shift)

    def times(self, w: Array) -> Array:
        """Return [1, φ]·w."""
        return w[0] + self.features @ w[1:]

    def transposed_times(self, v: Array) -> Array:
        """Return vᵀ·[1, φ], for v of N rows."""
        return np.hstack([v.sum(axis=0)[:, None], _column_sums(self.features, v)])

    @property
    def depth(self) -> int:
        return int(self.features.shape[1]) + 1

    @property
    def n_targets(self) -> int:
        return int(self.targets.shape[1])

    @cached_property
    @np.errstate(all="ignore")
    def _totals(self) -> tuple[Array, Array, Array]:
        """Σ ω·z, Σ ω·z² and the targets' products with the inputs."""
        weights, weighted = self.weights, self.weights[:, None]
        products = self.transposed_times(np.hstack([weighted, weighted * self.targets]))
        squares = _column_squares(self.features, weights)
        diagonal = np.concatenate([[self.weight], squares, weights @ self.targets**2])
        return np.append(products[0], products[1:, 0]), diagonal, products[1:]

    @property
    def sums(self) -> Array:
        return self._totals[0]

    @property
    def diagonal(self) -> Array:
        return self._totals[1]

    @property
    def cross(self) -> Array:
        return self._totals[2]

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def rounded(self) -> Array:  # type: ignore[override]
        return np.zeros(len(self.shift))

    @cached_property
    def extent(self) -> Array:
        first = as_array(self.features[:_SAMPLE_ROWS])
        sample = np.abs(np.hstack([first, self.targets[:_SAMPLE_ROWS]]))
        return np.append(0, sample.max(axis=0, initial=0)) + np.abs(self.shift)

    def among(self, span: slice) -> Array:
        own = as_array(self.features[:, span.start - 1 : span.stop - 1])
        return (own.T * self.weights) @ own

    def gradient(self, w: Array) -> Array:
        return self.transposed_times(self.weights[:, None] * (self.targets - self.times(w))).T

    def residual_squares(self, w: Array) -> Array:
        return self.weights @ np.square(self.targets - self.times(w))

    def scaled(self, c: float) -> "HeldRows":
        if c == 1:
            return self
        weights, log_weight = c * self.weights, c * self.log_weight
        return replace(
            self, weights=weights, log_weight=log_weight, discounted_count=c * self.effective
        )

    def target(self, j: int) -> "HeldRows":
        shift = np.append(self.shift[: self.depth], self.shift[self.depth :][j])
        return replace(self, targets=self.targets[:, [j]], shift=shift)

    def copy(self) -> "HeldRows":
        return self

    def emptied(self) -> "HeldRows":
        """Return no rows of the same width."""
        return HeldRows.of(self.features[:0], self.targets[:0], self.weights[:0])

    def moved(self, source: Array, places: Array, depth: int) -> "HeldRows":
        """Return the rows with inputs `source` at `places`, and zeros in any others."""
        if depth == self.depth == len(source) and (source == places).all():
            return self
        ones = np.ones(len(source) - 1)
        move = sparse.csr_array(
            (ones, (source[1:] - 1, places[1:] - 1)), (self.depth - 1, depth - 1)
        )
        shift = np.append(np.zeros(depth), self.shift[self.depth :])
        shift[places] = self.shift[source]
        return replace(self, features=self.features @ move, shift=shift)

    def dense_gram(self) -> Gram:
        """Return their sums in the dense form, in double-double."""
        features, width = self.features, self.depth - 1
        if isinstance(features, np.ndarray):
            op = Op(Kind.COPY, 1, width, (features,))
        else:
            op = Op(Kind.CSR, 1, width, parts_of(features))
        y = self.targets[:, 0] if self.n_targets == 1 else self.targets
        block = Block(len(y), (op,), np.zeros(width + 2), y, self.weights)
        own, _ = Gram.of(block, precise=True)
        # Their shift and the kernel's own would round if added, so the kernel's is taken out.
        gram = Gram.empty(self.depth, self.n_targets)
        gram.add(own, 1.0)
        gram.shift, gram.extent = self.shift.copy(), own.extent + np.abs(self.shift)
        gram.count, gram.log_weight = self.count, self.log_weight
        gram.discounted_count = self.discounted_count
        return gram


def stacked(parts: Sequence[HeldRows]) -> HeldRows:
    """Return several sets of rows as one, in new arrays."""
    layout, features = parts[0].layout, [part.features for part in parts]
    shift, counts = max(parts, key=lambda part: part.weight).shift, [len(p.weights) for p in parts]
    targets = np.vstack([p.targets + (p.shift - shift)[layout.targets] for p in parts])
    whole: Matrix
    if any(isinstance(own, np.ndarray) for own in features):
        whole = np.vstack([as_array(own) for own in features])
        for part, own in zip(parts, np.split(whole, np.cumsum(counts)[:-1]), strict=True):
            own += (part.shift - shift)[layout.features]
    else:
        whole = sparse.csr_array(sparse.vstack(features, format="csr"))
    is_discounted = any(part.is_discounted for part in parts)
    return HeldRows(
        features=whole,
        targets=targets,
        weights=np.concatenate([part.weights for part in parts]),
        shift=shift,
        count=sum(part.count for part in parts),
        log_weight=sum(part.log_weight for part in parts),
        discounted_count=sum(part.effective for part in parts) if is_discounted else None,
    )
