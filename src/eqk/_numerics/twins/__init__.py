"""The NumPy back end: the twin of every compiled kernel, with its signature and its contract."""

from eqk._numerics.twins.by_level import (
    count_codes,
    entries,
    file_entries,
    join_entries,
    level_sums,
)
from eqk._numerics.twins.cholesky import cholesky, eliminate, solve_triangular
from eqk._numerics.twins.codes import (
    add_rows,
    add_scores,
    code_integers,
    hash_text,
    pack_text,
    same_text,
    text_words,
)
from eqk._numerics.twins.double_double import merge, precise_product, precise_root
from eqk._numerics.twins.ratio_search import search_ratio
from eqk._numerics.twins.row_kernels import (
    features,
    group_sums,
    moments,
    norms,
    project,
    weighted_sums,
    working,
)
from eqk._numerics.twins.sparse import sparse_product
from eqk._numerics.twins.tiles import gram_tiles, select

__all__ = [
    "add_rows",
    "add_scores",
    "cholesky",
    "code_integers",
    "count_codes",
    "eliminate",
    "entries",
    "features",
    "file_entries",
    "gram_tiles",
    "group_sums",
    "hash_text",
    "join_entries",
    "level_sums",
    "merge",
    "moments",
    "norms",
    "pack_text",
    "precise_product",
    "precise_root",
    "project",
    "same_text",
    "search_ratio",
    "select",
    "solve_triangular",
    "sparse_product",
    "text_words",
    "weighted_sums",
    "working",
]
