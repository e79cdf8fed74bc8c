/* A block times vectors, or times a matrix that has been packed into panels. */

KERNEL void dots(const double *z, eqk_size n, eqk_size ld, const double *v, double *out) {
    for (eqk_size r = 0; r < n; r++, z += ld) {
        vec even = vset(0), odd = vset(0);
        eqk_size c = 0;
        for (; c + LANES < ld; c += 2 * LANES) {
            even = vfma(vload(z + c), vload(v + c), even);
            odd = vfma(vload(z + c + LANES), vload(v + c + LANES), odd);
        }
        if (c < ld) even = vfma(vload(z + c), vload(v + c), even);
        out[r] = vsum(vadd(even, odd));
    }
}

INLINE void combine_panel(const double *z, eqk_size n, eqk_size ld, const double *v, int vectors,
                          double *out) {
    vec sum[4][TILE_VECS];
    UNROLL for (int i = 0; i < 4; i++)
        UNROLL for (int j = 0; j < TILE_VECS; j++) sum[i][j] = vset(0);
    eqk_size r = 0;
    for (; r + 4 <= n; r += 4)
        UNROLL for (int i = 0; i < 4; i++)
            add_outer(v + r + i, z + (r + i) * ld, 1, vectors, sum + i);
    for (; r < n; r++) add_outer(v + r, z + r * ld, 1, vectors, sum);
    UNROLL for (int j = 0; j < vectors; j++) {
        const vec total = vadd(vadd(sum[0][j], sum[1][j]), vadd(sum[2][j], sum[3][j]));
        vstore(out + j * LANES, vadd(vload(out + j * LANES), total));
    }
}

KERNEL void combine(const double *z, eqk_size n, eqk_size ld, const double *v, double *out) {
    for (eqk_size c = 0; c < ld; c += PANEL) {
#define COMBINE(k) combine_panel(z + c, n, ld, v, k, out + c)
        WITH_VECTORS((ld - c) / LANES, COMBINE);
#undef COMBINE
    }
}

KERNEL void axpy(double a, const double *x, double *y, eqk_size n) {
    eqk_size i = 0;
    for (; i + LANES <= n; i += LANES) vstore(y + i, vfma(vset(a), vload(x + i), vload(y + i)));
    for (; i < n; i++) y[i] += a * x[i];
}

INLINE void product_tiles(const double *z, eqk_size n, eqk_size ld, const double *b,
                          eqk_size depth, int vectors, int square, double *out, eqk_ahead ahead) {
    const eqk_size step = vectors_for(ahead.bytes, MAX(1, vectors_for(n, TILE_ROWS) * depth));
    for (eqk_size r = 0; r < n; r += TILE_ROWS, z += TILE_ROWS * ld) {
        vec sum[TILE_ROWS][TILE_VECS];
        UNROLL for (int i = 0; i < TILE_ROWS; i++)
            UNROLL for (int j = 0; j < TILE_VECS; j++) sum[i][j] = vset(0);
        for (eqk_size k = 0; k < depth; k++, ahead.address += step) {
            vec right[TILE_VECS];
            PREFETCH(ahead.address);
            UNROLL for (int j = 0; j < vectors; j++) right[j] = vload(b + k * PANEL + j * LANES);
            UNROLL for (int i = 0; i < TILE_ROWS; i++) {
                const vec left = vset(z[i * ld + k]);
                UNROLL for (int j = 0; j < vectors; j++)
                    sum[i][j] = vfma(left, right[j], sum[i][j]);
            }
        }
        UNROLL for (int i = 0; i < TILE_ROWS; i++) {
            if (square) {
                vec total = vload(out + (r + i) * LANES);
                UNROLL for (int j = 0; j < vectors; j++) total = vfma(sum[i][j], sum[i][j], total);
                vstore(out + (r + i) * LANES, total);
            } else {
                UNROLL for (int j = 0; j < vectors; j++)
                    vstore(out + (r + i) * PANEL + j * LANES, sum[i][j]);
            }
        }
    }
}

KERNEL void product(const double *z, eqk_size n, eqk_size ld, const double *b, eqk_size depth,
                    eqk_size columns, int square, double *out, eqk_ahead ahead) {
    (void)columns;
#define TILES(k) product_tiles(z, n, ld, b, depth, k, square, out, ahead)
    WITH_VECTORS(vectors_for(columns, LANES), TILES);
#undef TILES
}
