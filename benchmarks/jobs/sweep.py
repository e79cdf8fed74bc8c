"""One fit at every width and in every form of input, to show any cliff."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd

import eqk
from benchmarks.case import Case, Peer, assert_close
from benchmarks.jobs.inputs import normal_equations, regression, scaled

WIDTHS = (1, 2, 3, 4, 8, 16, 24, 32, 64, 128, 256, 512, 1024, 2048, 4096)
FORMS = {
    "plain": np.asarray,
    "fortran": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "weights": np.asarray,
    "table": lambda X: pd.DataFrame(X).add_prefix("x"),
}

# Timings of each side after its first. The close races get more, as far as their length allows.
_ROUNDS = {128: 5, 256: 5, 512: 5, 1024: 4, 4096: 1}

_regression = lru_cache(maxsize=1)(regression)  # the forms of one width run in a row


def _size(width: int, scale: float) -> tuple[int, int]:
    """Return rows and columns. A scaled-down fit gives up columns only to keep twice the rows."""
    rows = scaled(max(8_000_000 // width, 8192), scale)
    if rows >= 2 * width:
        return rows, width
    columns = round((rows * width**2 / 2) ** (1 / 3))  # the same work
    return 2 * columns, columns


def point(width: int, form: str, scale: float) -> Iterator[Case]:
    """Fit 8,000,000 values, or 8,192 rows if that is more, with α and β given."""
    rows, columns = _size(width, scale)
    X, y = _regression(rows, columns)
    X = FORMS[form](X)
    weights = np.random.default_rng(2).uniform(0.5, 2, rows) if form == "weights" else None

    def plain_numpy() -> np.ndarray:
        dense = np.asarray(X, dtype=np.float64)
        if weights is None:
            return normal_equations(dense, y)
        root = np.sqrt(weights)
        return normal_equations(dense * root[:, None], y * root)

    peer = Peer(
        "NumPy normal equations",
        plain_numpy,
        lambda post, coef: assert_close(post.coef, coef, 1e-9),
        target=0.95 if width >= 128 else None,
    )
    yield Case(
        f"`fit`, α and β given, {rows:,}×{columns:,}, {form}",
        lambda: eqk.fit(X, y, weights=weights, alpha=1.0, beta=1.0, intercept=False),
        [peer],
        flops=rows * columns**2,
        most_rounds=_ROUNDS.get(width, 2),
    )
