"""What both back ends take: a block of rows, and how to turn each into features.

Kernels see row n as z = [1, φ(x) − shift, t − shift]: M + 2 columns, the last 0 without a target.
"""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

MISSING_CODE = -1
UNSEEN_CODE = -2
TALLIED_FEATURES = 1 << 14  # so that a task's tally stays small however many levels there are


class Status(IntEnum):
    """What a kernel reports. The caller looks for the row at fault."""

    OK = 0
    NOT_FINITE = 1
    STOPPED = 2


class Kind(IntEnum):
    """How an `Op` makes features. The comments give its `params`."""

    COPY = 0  # none
    POWERS = 1  # none
    GAUSSIAN = 2  # 1/width, then the centres as columns, zero-padded to a multiple of 8
    SIGMOID = 3  # 1/width, then the centres, padded likewise
    FOURIER = 4  # period, then each feature's harmonic, padded likewise
    COSINES = 5  # amplitude, then the frequencies as columns over a row of phases, padded likewise
    # The next four kinds are sparse.
    # The first break and the pieces per unit, then 20 numbers a piece: its bounds, origin and first
    # column, and the 4 × 4 coefficients, highest power first, of (x − origin)·(pieces per unit).
    SPLINE = 6
    INDICATOR = 7  # none; the input is one contiguous int32 array of level codes
    CSR = 8  # none; the inputs are int64 indptr, int32 indices and float64 data
    CYCLIC = 9  # the period, over which `size` ≥ 4 cubic B-splines on even knots wrap around
    # None, and no inputs: the row-wise Kronecker product of `factors`, with the last fastest.
    PRODUCT = 10


class Op(NamedTuple):
    """One term's recipe for columns `offset` to `offset + size` of z."""

    kind: Kind
    offset: int
    size: int
    inputs: tuple[Array, ...]  # side by side; 1-D or 2-D, of any real dtype and stride
    params: Array = np.empty(0)
    factors: "tuple[Op, ...]" = ()  # two or more, none a product or CSR; their offsets are ignored

    @property
    def is_sparse(self) -> bool:
        """Whether a row is mostly zeros, which a shift would fill in."""
        if self.kind == Kind.PRODUCT:
            return any(factor.is_sparse for factor in self.factors)
        return self.kind >= Kind.SPLINE


class Likelihood(IntEnum):
    """A family and its link, as the kernels know them."""

    LOGIT = 0
    PROBIT = 1
    COUNT = 2  # the log link, and the variance μ + `excess`·μ²
    GAMMA = 3  # the log link


class Link(NamedTuple):
    """What turns a block's targets and weights into those of a Newton step, at a given η.

    `twins/links.py` has the formulas.
    """

    likelihood: Likelihood
    excess: float  # 1/θ; 0 for Poisson counts
    observed: bool  # whether W is the observed information, or the expected
    origin: Array  # (M + 1,): η = ([1, φ] − origin)·coefficients + offset
    coefficients: Array  # (M + 1,)
    step: Array  # (M + 1,): by which they last moved
    low: float  # a row whose target is 0 is deep if η is below this
    high: float  # and one whose target is 1, above this
    offset: Array | None = None  # (n,)


class LinkTotals(NamedTuple):
    """What a kernel found of a block with a link and a target, over the rows that count."""

    deviance: float = 0.0
    squares: float = 0.0  # Σ ω·s², where s is the score
    move: float = 0.0  # the most by which the step moved the η of a row that is not deep
    n_deep: int = 0
    n_raised: int = 0  # whose observed W was raised to bound the working target

    def joined(self, other: "LinkTotals") -> "LinkTotals":
        """Return those of both blocks."""
        total = LinkTotals(*map(operator.add, self, other))
        return total._replace(move=max(self.move, other.move))


class Block(NamedTuple):
    """Rows for a kernel."""

    n: int
    ops: tuple[Op, ...]
    shift: Array  # (M + 2,), 0 for the constant
    y: Array | None = None  # (n,); only `moments` also takes (n, T)
    weights: Array | None = None  # ω, which enters only sums of products, a link and the tally
    scale: Array | None = None  # multiplies z after the tally; NaN marks a row as missing
    drop: bool = False  # whether NaN marks a row as missing, or is an error
    audited: bool = False  # whether the kernel is to return a tally
    stop: bytearray | None = None  # the kernel gives up once this byte is set
    link: Link | None = None  # only `moments` and `working` take one

    def level_codes(self) -> list[Array]:
        """Return each row's level, for each category in turn, including those in products."""
        simple = (factor for op in self.ops for factor in op.factors or (op,))
        return [op.inputs[0] for op in simple if op.kind == Kind.INDICATOR]

    def has_unseen(self, categories: Iterable[int]) -> Array:
        """Return a mask of the rows that have an unseen level in any of some categories."""
        codes, found = self.level_codes(), np.zeros(self.n, dtype=bool)
        for category in categories:
            found |= codes[category] == UNSEEN_CODE
        return found

    def plain(self) -> "Block":
        """Return the rows with no scale and no audit."""
        return self._replace(scale=None, audited=False)


def dense_block(features: Array) -> Block:
    """Return the block whose features are this array's rows. A row with a NaN is missing."""
    n, width = features.shape
    op = Op(Kind.COPY, 1, width, (features,))
    return Block(n, (op,), np.zeros(width + 2), drop=True)


def folded(values: Array) -> Array:
    """Return values by column of z as a tally holds them: features that far apart share a sum."""
    features = values[..., 1:-1]
    if features.shape[-1] <= TALLIED_FEATURES:
        return values
    rounds, extra = divmod(features.shape[-1], TALLIED_FEATURES)
    whole = features[..., : rounds * TALLIED_FEATURES]
    sums = whole.reshape(*values.shape[:-1], rounds, TALLIED_FEATURES).sum(axis=-2)
    sums[..., :extra] += features[..., whole.shape[-1] :]
    return np.concatenate([values[..., :1], sums, values[..., -1:]], axis=-1)


@dataclass(frozen=True, eq=False)
class Tally:
    """What an audited pass saw, before any scale. The tallies of blocks add up."""

    counted: int  # rows with ω > 0
    sums: Array  # Σωz and Σωtz, `folded`
    hidden: int = 0  # of the rows that count, those that got no result, as for a scale of NaN

    def __add__(self, other: "Tally") -> "Tally":
        counted, hidden = self.counted + other.counted, self.hidden + other.hidden
        return Tally(counted, self.sums + other.sums, hidden)


class Outcome(NamedTuple):
    """What a kernel that reads a block returns."""

    status: int
    tally: Tally | None
    totals: LinkTotals | None = None  # if the block has a link
