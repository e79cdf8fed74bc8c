"""Which flat coordinates to drop, and what explains them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqk._design.design import Design
from eqk._design.part import Part
from eqk._evidence.orthogonal import dependent_columns
from eqk._forms.coordinates import Coordinates
from eqk._forms.null import NullSpace, irregular
from eqk._numerics.block import Array
from eqk._numerics.linalg import invert_triangular, solve_triangular, triangle
from eqk._numerics.moments.gram import Gram

# A row departs from a dependence if it does so by this share of the columns' sizes, and by this
# many times their resolution, which is the larger where values lie far from 0.
LEAST_DEPARTURE = 1e-9
_MARGIN = 100
LEAST_SIZE = 1e-100  # for a column of zeros, from which any other value departs
# Nearly dependent columns blur each other's multiples, but a large one must still be named.
_MOST_BLURRED = 1e3


class Dependence(NamedTuple):
    """What is found among the flat coordinates."""

    dropped: Array  # coordinates, in order
    null: NullSpace
    # Those to warn of, which leaves out dependence wholly among absorbed categories.
    reported: Array
    explaining: Array  # the coordinates that explain those

    @classmethod
    def empty(cls, depth: int) -> "Dependence":
        none = np.empty(0, dtype=np.intp)
        return cls(none, NullSpace.empty(depth), none, none)


def precedence(design: Design) -> list[Part]:
    """Return the terms in the order in which they keep a direction that several share."""

    def key(part: Part) -> tuple[int, int, str]:
        if not part.categories:
            return 2, 0, ""
        if len(part.factors) > 1:
            return 1, 0, ""
        return 0, -part.size, str(part.columns[0])

    return sorted(design.parts, key=key)


def find_dependence(
    design: Design,
    gram: Gram,
    coordinates: Coordinates,
    inputs: Array,
    resolution: Array,
    n_probes: int,
) -> Dependence:
    """Examine the columns of u, which are `inputs`, each known to within its `resolution`."""
    if len(flat := coordinates.flat()) > 1:
        ranks = np.full(len(design.parts) + 1, -1)  # the last is the intercept's
        ranks[[part.place for part in precedence(design)]] = np.arange(len(design.parts))
        flat = flat[np.argsort(ranks[coordinates.term[flat]], kind="stable")]
    places = dependent_columns(inputs.take(flat, axis=1), resolution[flat])
    if not places:
        return Dependence.empty(gram.depth)

    dropped, kept = np.sort(flat[places]), np.delete(flat, places)
    multiples, inverse = _regress(inputs[:, kept], inputs[:, dropped])
    squares, _ = coordinates.reduce_errors(gram.diagonal[: gram.depth], np.zeros(gram.n_targets))
    slack = LEAST_DEPARTURE * np.sqrt(squares) + _MARGIN * resolution
    # For each null vector, the norm over the training rows under which it counts as zero.
    sizes = np.hypot(slack[dropped], np.linalg.norm(multiples * slack[kept, None], axis=0))
    root_weight = math.sqrt(gram.weight)
    typical = np.maximum(sizes / (root_weight or 1), LEAST_SIZE)
    shares = irregular(len(dropped), n_probes) / typical[:, None]
    combinations, gauges = np.zeros((2, len(resolution), shares.shape[1]))
    combinations[dropped], combinations[kept] = shares, -multiples @ shares
    gauges[kept] = root_weight * inverse @ irregular(len(kept), n_probes)
    null = NullSpace(combinations, gauges).mapped(coordinates.expand)

    blur = np.minimum(np.linalg.norm(inverse, axis=1), _MOST_BLURRED / np.sqrt(squares[kept]))
    explains = np.abs(multiples) > np.outer(blur, sizes)
    is_shown = np.array([*(not part.is_absorbed for part in design.parts), False])[coordinates.term]
    is_reported = is_shown[dropped] | explains[is_shown[kept]].any(axis=0)
    explaining = np.sort(kept[explains[:, is_reported].any(axis=1)])
    return Dependence(dropped, null, dropped[is_reported], explaining)


def _regress(kept: Array, dropped: Array) -> tuple[Array, Array]:
    """Return the multiples of the kept columns that make the dropped, and the former's R⁻¹."""
    count = kept.shape[1]
    if not count:
        return np.zeros((0, dropped.shape[1])), np.zeros((0, 0))
    r = triangle(np.hstack([kept, dropped]))
    own = np.ascontiguousarray(r[:count, :count])
    return solve_triangular(own, r[:count, count:]), invert_triangular(own)


class Dropped(NamedTuple):
    """A `Dependence`, in the terms of a design."""

    inputs: Array  # those whose coefficients are fixed at 0
    null: NullSpace
    involved: Sequence[Part] = ()  # the terms that are to be warned of
    description: str = ""
