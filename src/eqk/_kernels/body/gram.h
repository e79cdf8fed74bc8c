/* z'z of a tall, narrow block, one register tile of the lower triangle at a time. */

INLINE void gram_tile(const double *a, const double *b, eqk_size n, eqk_size ld, int rows,
                      int vectors, double *g, uintptr_t ahead, eqk_size step) {
    vec sum[4][TILE_VECS];
    UNROLL for (int i = 0; i < 4; i++)
        UNROLL for (int j = 0; j < TILE_VECS; j++) sum[i][j] = vset(0);
    for (eqk_size at = 0; at < n * ld; at += ld, ahead += step) {
        vec right[TILE_VECS];
        PREFETCH(ahead);
        UNROLL for (int j = 0; j < vectors; j++) right[j] = vload(b + at + j * LANES);
        UNROLL for (int i = 0; i < rows; i++) {
            const vec left = vset(a[at + i]);
            UNROLL for (int j = 0; j < vectors; j++) sum[i][j] = vfma(left, right[j], sum[i][j]);
        }
    }
    UNROLL for (int i = 0; i < rows; i++)
        UNROLL for (int j = 0; j < vectors; j++) {
            double *to = g + i * ld + j * LANES;
            vstore(to, vadd(vload(to), sum[i][j]));
        }
}

KERNEL void gram(const double *z, eqk_size n, eqk_size ld, eqk_size width, double *g,
                 eqk_ahead ahead) {
    eqk_size tiles = 0;
    for (eqk_size j = 0; j < width; j += PANEL) tiles += vectors_for(width - j, 4);
    const eqk_size step = vectors_for(ahead.bytes, tiles * n);

    for (eqk_size j = 0; j < width; j += PANEL)
        for (eqk_size i = j; i < width; i += 4, ahead.address += step * n) {
#define TILE(rows, k) gram_tile(z + i, z + j, n, ld, rows, k, g + i * ld + j, ahead.address, step)
#define FOUR_ROWS(k) TILE(4, k)
#define TWO_ROWS(k) TILE(2, k)
            if (width - i > 2) {
                WITH_VECTORS(vectors_for(i + 4 - j, LANES), FOUR_ROWS);
            } else {
                WITH_VECTORS(vectors_for(i + 2 - j, LANES), TWO_ROWS);
            }
#undef TILE
        }
}
