"""faiss's exact search as a peer of a smoother's `top_k(10, by="max")`."""

from __future__ import annotations

import faiss
import numpy as np

import eqk
from benchmarks.case import Peer, assert_close


def _same_rows(top: eqk.TopK, found: tuple[np.ndarray, np.ndarray]) -> None:
    assert_close(top.value, found[0], 1e-5)
    assert np.mean(top.index == found[1]) > 0.99  # float32 may swap near-ties


def faiss_peer(post: eqk.Posterior, Q: np.ndarray, X: np.ndarray, target: float) -> Peer:
    """Return a search that is handed float32 rows, and queries that are already whitened."""
    queries, rows = (Q @ post.coef_covariance).astype(np.float32), X.astype(np.float32, copy=False)
    return Peer(
        "`faiss.knn` in float32",
        lambda: faiss.knn(queries, rows, 10, metric=faiss.METRIC_INNER_PRODUCT),
        _same_rows,
        target=target,
    )
