/* Substitution in a small triangle, for many right-hand sides. BLAS does it at a sixth of the
 * speed of its products. */

/* Solve for `rows` rows from row `top` on, once those above are known. */
INLINE void solve_tile(const double *l, eqk_size down, eqk_size across, eqk_size top, int rows,
                       double *b, eqk_size ldb, int vectors) {
    vec sum[4][TILE_VECS];
    UNROLL for (int i = 0; i < 4; i++)
        UNROLL for (int j = 0; j < TILE_VECS; j++) sum[i][j] = vset(0);
    l += top * down;
    for (eqk_size k = 0; k < top; k++) {
        double column[4];
        UNROLL for (int i = 0; i < rows; i++) column[i] = l[i * down + k * across];
        add_outer(column, b + k * ldb, rows, vectors, sum);
    }
    l += top * across, b += top * ldb;
    UNROLL for (int i = 0; i < rows; i++) {
        const vec inverse = vset(1 / l[i * (down + across)]);
        UNROLL for (int j = 0; j < vectors; j++) {
            double *own = b + i * ldb + j * LANES;
            const vec x = vmul(vsub(vload(own), sum[i][j]), inverse);
            vstore(own, x);
            UNROLL for (int below = i + 1; below < rows; below++)
                sum[below][j] = vfma(vset(l[below * down + i * across]), x, sum[below][j]);
        }
    }
}

INLINE void solve_panel(const double *l, eqk_size down, eqk_size across, eqk_size n, double *b,
                        eqk_size ldb, int vectors) {
    eqk_size top = 0;
    for (; top + 4 <= n; top += 4) solve_tile(l, down, across, top, 4, b, ldb, vectors);
    for (; top < n; top++) solve_tile(l, down, across, top, 1, b, ldb, vectors);
}

KERNEL void solve(const double *l, eqk_size down, eqk_size across, eqk_size n, double *b,
                  eqk_size ldb, eqk_size columns) {
    for (eqk_size c = 0; c < columns; c += PANEL) {
#define SOLVE(k) solve_panel(l, down, across, n, b + c, ldb, k)
        WITH_VECTORS((columns - c) / LANES, SOLVE);
#undef SOLVE
    }
}
