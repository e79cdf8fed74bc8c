"""The degrees of freedom of CR2 errors, for one estimate or for several at once.

They are those of the Wishart distribution with the same mean and total variance, if the noise is
even (Pustejovsky and Tipton, 2018). Let P be the covariance of two clusters' scores, scaled so that
a cluster's own add up to I. For q estimates they are q(q + 1)/Σ (tr(P²) + tr(P)²), over all pairs.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from eqk._inference.errors.adjusted import Adjusted
from eqk._numerics.block import Array
from eqk._numerics.threads import checkpoint, one_blas_thread
from eqk._posterior.estimates.joint import whitening

_SCRATCH = 1 << 21  # pairs of clusters at a time
_FULL = 0.1  # the share of nonzeros from which dense products are the quicker


class Wishart:
    """For two different clusters, P is minus the product of a left row and a right one."""

    def __init__(self, parts: Sequence[Adjusted]) -> None:
        self._own = np.concatenate([part.own for part in parts])
        self._is_heavy = np.concatenate([part.is_heavy for part in parts])
        n, count = self._own.shape[:2]
        sides = [sparse.vstack(own, "csr") for own in zip(*(p.sides for p in parts), strict=True)]
        self._is_paired = len(sides) > 1  # a left row is then [pᵀU, pᵀC], and a right [pᵀC, pᵀU]
        rows = _shared(sparse.vstack(sides, "csr"), np.tile(np.arange(n).repeat(count), len(sides)))
        del sides
        lengths, depths = np.diff(rows.indptr), np.bincount(rows.indices)
        if np.square(depths / count).sum() < np.square(lengths, dtype=float).sum() / count:
            self._is_heavy[:] = True  # as it is quicker to take the clusters pair by pair
        if rows.nnz >= _FULL * rows.shape[0] * rows.shape[1]:
            rows = rows.toarray()
        self._rows = [rows[j::count] for j in range(count)]
        self.each = np.array([self.of(axis[None]) for axis in np.eye(count)])

    def of(self, axes: Array) -> float:
        """Return those of some combinations of the estimates, taken together."""
        with one_blas_thread:
            axes = whitening(axes @ self._own.sum(axis=0) @ axes.T) @ axes
            if not (count := len(axes)):
                return len(self._own) - 1.0
            used = np.flatnonzero(axes.any(axis=0))
            own = axes[:, used] @ self._own[:, used[:, None], used] @ axes[:, used].T
            total = np.square(own).sum() + np.square(np.einsum("gss->g", own)).sum()
            mixed = [sum(axis[j] * self._rows[j] for j in used) for axis in axes]
            left, right = zip(*map(self._both, mixed), strict=True)
            total += _by_pairs(left, right, self._is_heavy)
            if len(light := np.flatnonzero(~self._is_heavy)):
                total += _by_sums([own[light] for own in left], [own[light] for own in right])
        return float(count * (count + 1) / total)

    def _both(self, rows: Any) -> tuple[Any, Any]:
        if not self._is_paired:
            return rows, rows
        halves = [rows[: len(self._own)], rows[len(self._own) :]]
        if sparse.issparse(rows):
            return sparse.hstack(halves, "csr"), sparse.hstack(halves[::-1], "csr")
        return np.hstack(halves), np.hstack(halves[::-1])


def _shared(rows: sparse.csr_array, clusters: Array) -> sparse.csr_array:
    """Return the columns that the rows of more than one cluster use."""
    clusters, owners = clusters.repeat(np.diff(rows.indptr)), np.empty(rows.shape[1], np.intp)
    owners[rows.indices] = clusters
    return rows[:, np.flatnonzero(np.bincount(rows.indices, owners[rows.indices] != clusters))]


def _by_pairs(left: Sequence[Any], right: Sequence[Any], is_heavy: Array) -> float:
    """Return the sum over the pairs of different clusters of which either is heavy."""
    heavy, total, step = np.flatnonzero(is_heavy), 0.0, max(1, _SCRATCH // len(is_heavy))
    for some in (heavy[start : start + step] for start in range(0, len(heavy), step)):
        counts = np.tile(2.0 - is_heavy, (len(some), 1))
        counts[np.arange(len(some)), some] = 0
        firsts, trace = [own[some] for own in left], 0
        for s, t in itertools.combinations_with_replacement(range(len(left)), 2):
            checkpoint()
            one = firsts[s] @ right[t].T
            if s == t:
                total, trace = total + (one * one * counts).sum(), trace + one
            else:
                total += 2 * (one * (firsts[t] @ right[s].T) * counts).sum()
        total += (trace * trace * counts).sum()
    return float(total)


def _by_sums(left: Sequence[Any], right: Sequence[Any]) -> float:
    """Return that over all the pairs of different clusters, in a time that is linear in them.

    Each one's pair with itself is subtracted, which would cancel if it were heavy.
    """
    total, trace = 0.0, 0
    for s, t in itertools.combinations_with_replacement(range(len(left)), 2):
        checkpoint()
        rights, own = right[s].T @ right[t], (left[s] * right[t]).sum(axis=1)
        part = ((left[s].T @ left[t]) * (rights + rights.T)).sum() - own @ own
        total, trace = (total + part, trace + own) if s == t else (total + 2 * part, trace)
    return float(total - np.square(trace).sum())
