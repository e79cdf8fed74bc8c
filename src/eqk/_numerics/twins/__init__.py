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
from eqk._numerics.twins.conjugate import conjugate_step, panel_product
from eqk._numerics.twins.crossed import crossed_sums, subtract_precisely
from eqk._numerics.twins.double_double import merge, precise_product, precise_ridge, precise_root
from eqk._numerics.twins.ordering import fill_round, mirror_links, pick_round
from eqk._numerics.twins.ratio_search import search_ratio
from eqk._numerics.twins.rotations import rotate_levels
from eqk._numerics.twins.rounds import factor_rounds, pattern_forms, select_inverse, substitute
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
    "conjugate_step",
    "count_codes",
    "crossed_sums",
    "eliminate",
    "entries",
    "factor_rounds",
    "features",
    "file_entries",
    "fill_round",
    "gram_tiles",
    "group_sums",
    "hash_text",
    "join_entries",
    "level_sums",
    "merge",
    "mirror_links",
    "moments",
    "norms",
    "pack_text",
    "panel_product",
    "pattern_forms",
    "pick_round",
    "precise_product",
    "precise_ridge",
    "precise_root",
    "project",
    "rotate_levels",
    "same_text",
    "search_ratio",
    "select",
    "select_inverse",
    "solve_triangular",
    "sparse_product",
    "substitute",
    "subtract_precisely",
    "text_words",
    "weighted_sums",
    "working",
]
