"""The sums of a small array, without a pass. Opening its rows would cost as much as the solve.

Nothing is refused here: whatever is unusual is left to the pass, which gives the same sums. BLAS
keeps to one thread of its own accord on so few columns, so it need not be held.
"""

from typing import Any

import numpy as np

from eqk._design.design import Design
from eqk._forms.dense.sums import DenseSums
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram
from eqk._numerics.threads import claim_buffers
from eqk._rows import Chunk
from eqk._rows.frame import ArrayFrame

_MOST_ROWS, _MOST_COLUMNS = 1000, 40


def are_small(X: Any, y: Any) -> bool:
    """Return whether these are a small matrix of floats and its one target."""
    if not all(type(own) is np.ndarray and own.dtype.kind == "f" for own in (X, y)):
        return False
    if X.ndim != 2 or y.shape != X.shape[:1] or y.dtype != np.float64:
        return False
    return bool(0 < len(X) <= _MOST_ROWS and 0 < X.shape[1] < _MOST_COLUMNS)


def small_sums(X: Array, y: Array, design: Design, drop: bool) -> Sums | None:
    """Sum such rows, or return None if the design or a value calls for a pass."""
    if design.columns != range(X.shape[1]) or design.width >= _MOST_COLUMNS:
        return None
    if design.categories or design.kinds.has_times or design.kinds.lengths:
        return None
    claim_buffers()
    chunk = Chunk(ArrayFrame(X), {}, 0, range(len(X)), "X")
    block = design.block(chunk, np.zeros(design.layout.order), drop=False)
    gram, outcome = Gram.of(block._replace(y=y), precise=True)
    return None if outcome.status else DenseSums(design, gram, drop=drop)
