"""Which rows have a limit, in a fit with separated rows.

A row's signature is its product with a few irregular sums of the directions that the other rows
leave open. The separated rows' signatures, each with the sign of its limit, generate a cone. A
row's η tends to ∞ if its own lies in that cone, and to −∞ if its negative does.

There may be fewer probes than directions, and enough generators then add up to any signature. So
each test leaves probes spare, in which a row outside the cone all but never agrees by chance.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, spatial

from eqk._design.design import Design
from eqk._forms.null import NullSpace
from eqk._numerics.block import Array
from eqk._numerics.sparse_rows import sparse_rows
from eqk._rows import Chunk
from eqk._support.cached import cached_property

SPARE_PROBES = 2
RESOLUTION = 1e-12  # of a ray's entries
_THIN = 1e-9  # a cone that is no wider than this in some direction is flat there
_NEAR = 1e-3  # the search for a row's ray ends at this distance
_SEARCHED = 4  # probes, which are enough to tell any rays apart


def inputs_of(design: Design, chunk: Chunk, rows: Array) -> sparse.csr_array:
    """Return the unshifted inputs of some of a chunk's rows. A missing row is zero."""
    block = design.block(chunk.part(rows, chunk.start), np.zeros(design.layout.order), drop=True)
    return sparse_rows(block.plain()._replace(y=None))[0]


def signatures_of(rows: sparse.csr_array, null: NullSpace) -> tuple[Array, Array]:
    """Return the signatures of some unshifted rows, and the distances that rounding may explain."""
    signatures, reach = rows @ null.combinations, _sizes(rows @ null.gauges)
    return signatures, 1 + reach + 10 * RESOLUTION * _sizes(signatures)


def _sizes(vectors: Array) -> Array:
    return functools.reduce(np.maximum, np.abs(vectors).T)  # far faster than along short rows


def _nearest(rays: Array, point: Array) -> Array:
    """Return the weights, none below 0, with which the rays come nearest to a point.

    SciPy is slow among many rays, so it is given only those that have been seen to help.
    """
    weights, away, tried = np.zeros(len(rays)), point, []
    while True:
        best = int((rays @ away).argmax())
        rounding = RESOLUTION * np.abs(rays[best]).max() * np.abs(point).max()
        if best in tried or rays[best] @ away <= rounding:
            return weights
        tried.append(best)
        weights[tried] = optimize.nnls(rays[tried].T, point, maxiter=100 * len(tried))[0]
        away = point - weights[tried] @ rays[tried]


@dataclass(frozen=True, eq=False)
class Cone:
    """The distinct signatures of the separated rows."""

    null: NullSpace  # for the unshifted inputs, with any number of combinations
    rays: Array  # the generators, each with a largest entry of ±1
    # Inputs that only separated rows have, as a level of zeros is. The first rays are their
    # witnesses: those of rows with no other such input.
    witnessed: Array
    shares: Array  # of its witness's ray, for each unit of such an input

    def signs(self, rows: sparse.csr_array) -> Array:
        """Return −1 or 1 for each row whose η tends to that infinity, and 0 for any other."""
        signatures, slack = signatures_of(rows, self.null)
        signs = self._by_witnesses(rows, signatures, slack)
        for holds in (self._are_on_rays, self._are_between_rays):
            rest = np.flatnonzero((signs == 0) & (_sizes(signatures) > slack))
            if len(rest) and len(self.rays):
                rises, falls = (holds(side * signatures[rest], slack[rest]) for side in (1, -1))
                signs[rest] = 1.0 * rises - falls
        return signs

    def _by_witnesses(self, rows: sparse.csr_array, signatures: Array, slack: Array) -> Array:
        """Give its sign to each row that is the sum of its own inputs' witnesses."""
        weights = rows[:, self.witnessed]
        weights.data *= self.shares[weights.indices]
        rises, falls = ((side * weights > 0).sum(axis=1) > 0 for side in (1, -1))
        is_sum = _sizes(signatures - weights @ self.rays[: len(self.witnessed)]) <= slack
        return is_sum * (1.0 * rises - falls)

    @cached_property
    def _tree(self) -> spatial.KDTree:
        return spatial.KDTree(self.rays[:, :_SEARCHED])

    def _are_on_rays(self, signatures: Array, slack: Array) -> Array:
        sizes = _sizes(signatures)[:, None]
        units = signatures[:, :_SEARCHED] / sizes
        nearest = self._tree.query(units, distance_upper_bound=_NEAR)[1] % len(self.rays)
        return _sizes(signatures - sizes * self.rays[nearest]) <= slack

    @cached_property
    def _section(self) -> Array | None:
        """The rays, cut off at one plane; or None if they leave no probes spare.

        A search among these takes the outermost, which have many rows between them.
        """
        count, n_probes = self.rays.shape
        if np.linalg.matrix_rank(self.rays, _THIN) + SPARE_PROBES > n_probes:
            return None
        weights = _nearest(np.column_stack([self.rays, np.ones(count)]), np.eye(n_probes + 1)[-1])
        heights = self.rays @ (weights @ self.rays)
        return self.rays / heights[:, None] if heights.min() > _THIN else self.rays

    def _are_between_rays(self, signatures: Array, slack: Array) -> Array:
        """Find one row's nearest point in the cone, and let that settle all that it can."""
        is_inside, rest = np.zeros(len(slack), dtype=bool), np.arange(len(slack))
        while (rays := self._section) is not None and len(rest):
            own = signatures[rest]
            weights = _nearest(rays, own[0])
            used, away = rays[weights > 0], own[0] - weights @ rays
            if np.abs(away).max() > slack[rest[0]]:  # the whole cone lies behind this plane
                is_settled = own @ away > slack[rest] * np.abs(away).sum()
            else:
                sums = np.maximum(own @ np.linalg.pinv(used), 0) @ used
                is_inside[rest] = is_settled = _sizes(own - sums) <= slack[rest]
            rest = rest[1:][~is_settled[1:]]
        return is_inside
