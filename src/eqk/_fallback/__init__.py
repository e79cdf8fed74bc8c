"""The NumPy back end: the twin of every compiled kernel, with its signature and its contract."""

from eqk._fallback.cholesky import cholesky, eliminate, solve_triangular
from eqk._fallback.double_double import merge, precise_product, precise_root
from eqk._fallback.passes import features, group_sums, moments, norms, project, weighted_sums
from eqk._fallback.search import search_ratio
from eqk._fallback.tiles import gram_tiles, select

__all__ = [
    "cholesky",
    "eliminate",
    "features",
    "gram_tiles",
    "group_sums",
    "merge",
    "moments",
    "norms",
    "precise_product",
    "precise_root",
    "project",
    "search_ratio",
    "select",
    "solve_triangular",
    "weighted_sums",
]
