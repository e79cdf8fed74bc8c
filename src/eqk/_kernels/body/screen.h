/* The single-precision screen of top_k. select.pxi proves its error bound. */

#define FLOAT_LANES (2 * LANES)
#define FLOAT_PANEL (2 * PANEL)

KERNEL double narrow(const double *z, eqk_size n, eqk_size ld, const double *balance, float *out) {
    double lanes[LANES], largest = 0;
    vec most = vset(0);
    for (eqk_size r = 0; r < n; r++)
        for (eqk_size c = 0; c < ld; c += LANES)
            most = vmax(most, vmagnitude(vmul(vload(z + r * ld + c), vload(balance + c))));
    vstore(lanes, most);
    for (int i = 0; i < LANES; i++) largest = MAX(largest, lanes[i]);
    if (!(largest > 1e-290 && largest < 1e290)) {
        memset(out, 0, (size_t)(n * ld) * sizeof *out);
        return 0;
    }
    const vec shrink = vset(1 / largest);
    for (eqk_size r = 0; r < n; r++)
        for (eqk_size c = 0; c < ld; c += LANES)
            vnarrow(out + r * ld + c,
                    vmul(vmul(vload(z + r * ld + c), vload(balance + c)), shrink));
    return largest;
}

INLINE eqk_size screen_tiles(const float *rows, eqk_size n, eqk_size ld, const float *queries,
                             eqk_size depth, eqk_size columns, int vectors, const float *low,
                             const float *high, int32_t *hits) {
    eqk_size count = 0;
    for (eqk_size r = 0; r < n; r += 4, rows += 4 * ld) {
        fvec sum[4][TILE_VECS];
        UNROLL for (int i = 0; i < 4; i++)
            UNROLL for (int j = 0; j < TILE_VECS; j++) sum[i][j] = fset(0);
        for (eqk_size k = 0; k < depth; k++) {
            fvec right[TILE_VECS];
            UNROLL for (int j = 0; j < vectors; j++)
                right[j] = fload(queries + k * FLOAT_PANEL + j * FLOAT_LANES);
            UNROLL for (int i = 0; i < 4; i++) {
                const fvec left = fset(rows[i * ld + k]);
                UNROLL for (int j = 0; j < vectors; j++)
                    sum[i][j] = fmuladd(left, right[j], sum[i][j]);
            }
        }
        int any = 0;
        UNROLL for (int j = 0; j < vectors; j++) {
            const fvec most = fmost(fmost(sum[0][j], sum[1][j]), fmost(sum[2][j], sum[3][j]));
            const fvec least = fleast(fleast(sum[0][j], sum[1][j]), fleast(sum[2][j], sum[3][j]));
            any |= freaches(most, fload(high + j * FLOAT_LANES));
            any |= freaches(fload(low + j * FLOAT_LANES), least);
        }
        if (!any) continue;
        float tile[4][FLOAT_PANEL];
        UNROLL for (int i = 0; i < 4; i++)
            UNROLL for (int j = 0; j < vectors; j++) fstore(tile[i] + j * FLOAT_LANES, sum[i][j]);
        for (eqk_size i = 0; i < MIN(4, n - r); i++)
            for (eqk_size q = 0; q < MIN(columns, vectors * FLOAT_LANES); q++)
                if (tile[i][q] >= high[q] || tile[i][q] <= low[q])
                    hits[count++] = (int32_t)((r + i) * FLOAT_PANEL + q);
    }
    return count;
}

KERNEL eqk_size screen(const float *rows, eqk_size n, eqk_size ld, const float *queries,
                       eqk_size depth, eqk_size columns, const float *low, const float *high,
                       int32_t *hits) {
#define TILES(k) return screen_tiles(rows, n, ld, queries, depth, columns, k, low, high, hits)
    WITH_VECTORS(vectors_for(columns, FLOAT_LANES), TILES);
#undef TILES
}
