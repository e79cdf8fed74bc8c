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

/* Several rows at once, which keeps as many streams of memory in flight. */
INLINE void dot_some(eqk_strip s, int itemsize, int rows, const double *shift, const double *v,
                     double *out, double *sums) {
    const eqk_size whole = s.columns - s.columns % LANES;
    vec total[4];
    UNROLL for (int i = 0; i < 4; i++) total[i] = vset(0);
    for (eqk_size c = 0; c < whole; c += LANES) {
        vec sum = vset(0);
        UNROLL for (int i = 0; i < rows; i++) {
            const char *from = s.data + i * s.row_stride + c * itemsize;
            const vec x = vsub(load_floats(from, itemsize), vload(shift + c));
            PREFETCH((uintptr_t)from + (uintptr_t)(rows * s.row_stride));
            total[i] = vfma(x, vload(v + c), total[i]);
            if (sums) sum = i ? vadd(sum, x) : x;
        }
        if (sums) vstore(sums + c, vadd(vload(sums + c), sum));
    }
    UNROLL for (int i = 0; i < rows; i++) out[i] = vsum(total[i]);
    if (whole == s.columns) return;
    for (int i = 0; i < rows; i++) {
        double last[LANES];
        const eqk_size start = s.columns - LANES;
        vstore(last, load_floats(s.data + i * s.row_stride + start * itemsize, itemsize));
        for (eqk_size c = whole; c < s.columns; c++) {
            const double x = last[c - start] - shift[c];
            out[i] += x * v[c];
            if (sums) sums[c] += x;
        }
    }
}

INLINE void dot_all(eqk_strip s, int itemsize, eqk_size n, const double *shift, const double *v,
                    double *out, double *sums) {
    eqk_size r = 0;
    for (; r + 4 <= n; r += 4, s.data += 4 * s.row_stride) {
        if (sums) dot_some(s, itemsize, 4, shift, v, out + r, sums);
        else dot_some(s, itemsize, 4, shift, v, out + r, NULL);
    }
    for (; r < n; r++, s.data += s.row_stride) dot_some(s, itemsize, 1, shift, v, out + r, sums);
}

KERNEL void dots_in_place(const eqk_strip *strip, eqk_size first, eqk_size n, const double *shift,
                          const double *v, double *out, double *sums) {
    eqk_strip s = *strip;
    s.data += first * s.row_stride;
    if (s.itemsize == 8) dot_all(s, 8, n, shift, v, out, sums);
    else if (s.itemsize == 4) dot_all(s, 4, n, shift, v, out, sums);
    else dot_all(s, 2, n, shift, v, out, sums);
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
#define TILES(k) product_tiles(z, n, ld, b, depth, k, square, out, ahead)
    WITH_VECTORS(vectors_for(columns, LANES), TILES);
#undef TILES
}
