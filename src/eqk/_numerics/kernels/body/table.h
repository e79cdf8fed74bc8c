/* Every loop of simd.h, in the vocabulary of the including file. */
#define PANEL (TILE_VECS * LANES)

/* Run CALL(k) with k the constant equal to `vectors`, so that each tile is unrolled. */
#if TILE_VECS == 1
#define WITH_VECTORS(vectors, CALL) CALL(1)
#else
#define WITH_VECTORS(vectors, CALL) \
    if ((vectors) >= 3) CALL(3); \
    else if ((vectors) == 2) CALL(2); \
    else CALL(1)
#endif

INLINE eqk_size vectors_for(eqk_size count, eqk_size lanes) { return (count + lanes - 1) / lanes; }
INLINE vec vmagnitude(vec a) { return vmax(a, vsub(vset(0), a)); }

extern const eqk_quad QUAD;

#include "features.h"
#include "gather.h"
#include "gram.h"
#include "precise.h"
#include "product.h"
#include "screen.h"
#include "special.h"
#include "triangle.h"

#if TILE_ROWS == 8
#include "packed_gram.h"
#endif

#if LANES == 4
#include "move.h"
#include "panels.h"
#include "sparse.h"
#endif

#include "links.h"
#include "predictor.h"

#if LANES == 4
const eqk_quad QUAD = {
    spline, cyclic, kronecker, sparse_gram, release, interleave, turn, stream, sparse_dot_pairs,
    sparse_combine, sparse_rows, scatter_rows, mirrored_cells, gram_cells, substitute};
#endif

const eqk_simd TABLE = {
    .name = NAME,
    .lanes = LANES,
    .panel = PANEL,
    .screen_panel = SCREEN_PANEL,
    .quad = &QUAD,
    .gather = gather,
    .roots = roots,
    .scale_rows = scale_rows,
    .extent = extent,
    .gram = gram,
#if TILE_ROWS == 8
    .packed_gram = packed_gram,
#endif
    .cross = cross,
    .squares = squares,
    .dots = dots,
    .dots_in_place = dots_in_place,
    .combine = combine,
    .axpy = axpy,
    .product = product,
    .solve = solve,
    .arguments = arguments,
    .exponential = exponential,
    .cosines = cosines,
    .harmonics = harmonics,
    .dot_pairs = dot_pairs,
    .dot_pairs_in_place = dot_pairs_in_place,
    .combine_in_place = combine_in_place,
    .working = working,
    .precise_gram = precise_gram,
    .precise_cross = precise_cross,
    .precise_squares = precise_squares,
    .precise_sparse_gram = precise_sparse_gram,
    .precise_axpy = precise_axpy,
    .narrow = narrow,
    .narrow_in_place = narrow_in_place,
    .screen = screen,
};
