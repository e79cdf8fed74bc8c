/* z'z of a tall, narrow block, and t'z for further targets t, a register tile at a time. */

INLINE void add_outer(const double *a, const double *b, int rows, int vectors,
                      vec (*sum)[TILE_VECS]) {
    vec right[TILE_VECS];
    UNROLL for (int j = 0; j < vectors; j++) right[j] = vload(b + j * LANES);
    UNROLL for (int i = 0; i < rows; i++) {
        const vec left = vset(a[i]);
        UNROLL for (int j = 0; j < vectors; j++) sum[i][j] = vfma(left, right[j], sum[i][j]);
    }
}

INLINE void gram_tile(const double *a, eqk_size lda, const double *b, eqk_size n, eqk_size ld,
                      int rows, int vectors, double *g, uintptr_t ahead, eqk_size step) {
    /* A small tile has too few sums to hide the latency of each, so odd rows get their own.
     * A full tile takes one row a turn: given two, GCC rereads its operands for every product. */
    const int banks = rows * vectors <= 2 * TILE_VECS ? 2 : 1;
    vec sum[2][4][TILE_VECS];
    UNROLL for (int i = 0; i < 4; i++)
        UNROLL for (int j = 0; j < TILE_VECS; j++) sum[0][i][j] = sum[1][i][j] = vset(0);
    eqk_size at = 0, left = 0;
    for (; at + (banks - 1) * ld < n * ld; at += banks * ld, left += banks * lda) {
        PREFETCH(ahead);
        ahead += banks * step;
        add_outer(a + left, b + at, rows, vectors, sum[0]);
        if (banks == 2) add_outer(a + left + lda, b + at + ld, rows, vectors, sum[1]);
    }
    if (at < n * ld) add_outer(a + left, b + at, rows, vectors, sum[0]);
    UNROLL for (int i = 0; i < rows; i++)
        UNROLL for (int j = 0; j < vectors; j++) {
            double *to = g + i * ld + j * LANES;
            vstore(to, vadd(vload(to), vadd(sum[0][i][j], sum[1][i][j])));
        }
}

KERNEL void gram(const double *z, eqk_size n, eqk_size ld, eqk_size width, double *g,
                 eqk_ahead ahead) {
    eqk_size tiles = 0;
    for (eqk_size j = 0; j < width; j += PANEL) tiles += vectors_for(width - j, 4);
    const eqk_size step = vectors_for(ahead.bytes, tiles * n);

    for (eqk_size j = 0; j < width; j += PANEL)
        for (eqk_size i = j; i < width; i += 4, ahead.address += step * n) {
#define TILE(rows, k) \
    gram_tile(z + i, ld, z + j, n, ld, rows, k, g + i * ld + j, ahead.address, step)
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

KERNEL void cross(const double *t, eqk_size ldt, eqk_size count, const double *z, eqk_size n,
                  eqk_size ld, eqk_size width, double *g, eqk_ahead ahead) {
    const eqk_size tiles = vectors_for(width, PANEL) * vectors_for(count, 4);
    const eqk_size step = vectors_for(ahead.bytes, tiles * n);
    for (eqk_size j = 0; j < width; j += PANEL)
        for (eqk_size i = 0; i < count; i += 4, ahead.address += step * n) {
#define TILE(k) gram_tile(t + i, ldt, z + j, n, ld, 4, k, g + i * ld + j, ahead.address, step)
            WITH_VECTORS(vectors_for(width - j, LANES), TILE);
#undef TILE
        }
}

KERNEL void squares(const double *z, eqk_size n, eqk_size ld, eqk_size width, double *out) {
    for (eqk_size c = 0; c < width; c += LANES) {
        vec sum = vset(0);
        for (eqk_size r = 0; r < n; r++)
            sum = vfma(vload(z + r * ld + c), vload(z + r * ld + c), sum);
        vstore(out + c, vadd(vload(out + c), sum));
    }
}
