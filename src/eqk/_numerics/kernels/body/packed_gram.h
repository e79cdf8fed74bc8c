/* z'z of a wide block. Its rows lie too far apart for the first cache, so it is first packed into
 * strips of LANES columns. BLAS would pack it twice, but here one copy serves both sides. */

#define GROUP_ENTRIES (288 * 256) /* of the strips that stay in the second cache */
#define ROWS_AHEAD 8

/* Strip s is n rows of LANES, and starts at packed + s LANES n. */
INLINE void pack_strips(const double *z, eqk_size n, eqk_size ld, eqk_size width,
                        double *RESTRICT packed) {
    for (eqk_size top = 0; top < n; top += 8)
        for (eqk_size c = 0; c < width; c += LANES)
            for (eqk_size r = top; r < MIN(top + 8, n); r++)
                vstore(packed + c * n + r * LANES, vload(z + r * ld + c));
}

/* The same from a source that lies by rows. Nonzero if any value is not finite. */
INLINE int pack_rows(eqk_source s, eqk_size n, eqk_size width, double *RESTRICT packed) {
    vec flaw = vset(0);
    for (eqk_size top = 0; top < n; top += 8)
        for (eqk_size c = 0; c < width; c += LANES)
            for (eqk_size r = top; r < MIN(top + 8, n); r++) {
                double edge[LANES];
                const char *from = (const char *)edge;
                if (c > 0 && c + LANES < width) {
                    from = s.columns[c] + r * s.row_stride;
                    PREFETCH((uintptr_t)from + 512);
                } else {
                    for (eqk_size j = c; j < c + LANES; j++) {
                        const eqk_size stride = j > 0 && j < width - 1 ? s.row_stride : 8;
                        memcpy(edge + j - c, s.columns[j] + r * stride, 8);
                    }
                }
                const vec x = vsub(vload(from), vload(s.shift + c));
                flaw = vor(flaw, vsub(x, x));
                vstore(packed + c * n + r * LANES, x);
            }
    return vsum(flaw) != 0;
}

/* What a tile fetches: its rows are cut into equal parts, each of which starts at an address. */
typedef struct {
    const char *const *starts;
    eqk_size rows, step; /* of a part; bytes for each row */
} fetches;

/* Add to g the products of the first `rows` columns of strip a with `vectors` strips from b on. */
INLINE void strip_tile(const double *a, const double *b, eqk_size n, int rows, int vectors,
                       double *g, eqk_size ldg, fetches fetch) {
    vec sum[LANES][TILE_VECS];
    UNROLL for (int i = 0; i < LANES; i++)
        UNROLL for (int j = 0; j < TILE_VECS; j++) sum[i][j] = vset(0);
    UNROLL for (int i = 0; i < rows; i++) {
        UNROLL for (int j = 0; j < vectors; j++) PREFETCH(g + i * ldg + j * LANES);
        PREFETCH(g + i * ldg + vectors * LANES - 1);
    }
    for (eqk_size top = 0; top < n; top += fetch.rows) {
        const double *end = a + MIN(fetch.rows, n - top) * LANES;
        uintptr_t ahead = (uintptr_t)*fetch.starts++;
        do {
            vec right[TILE_VECS];
            PREFETCH(ahead);
            UNROLL for (int j = 0; j < vectors; j++) {
                right[j] = vload(b + j * LANES * n);
                PREFETCH_NEAR((uintptr_t)(b + j * LANES * n) + ROWS_AHEAD * LANES * 8);
            }
            UNROLL for (int i = 0; i < rows; i++) {
                const vec left = vset(a[i]);
                UNROLL for (int j = 0; j < vectors; j++)
                    sum[i][j] = vfma(left, right[j], sum[i][j]);
            }
            a += LANES, b += LANES, ahead += fetch.step;
        } while (a < end);
    }
    UNROLL for (int i = 0; i < rows; i++)
        UNROLL for (int j = 0; j < vectors; j++) {
            double *to = g + i * ldg + j * LANES;
            vstore(to, vadd(vload(to), sum[i][j]));
        }
}

/* The tile at row i and column j, where the diagonal or the last row cuts it. */
INLINE void edge_tile(const double *packed, eqk_size n, eqk_size i, eqk_size j, eqk_size rows,
                      double *g, eqk_size ldg, fetches fetch) {
    double tile[LANES * PANEL] = {0};
#define TILE(rows, k) strip_tile(packed + i * n, packed + j * n, n, rows, k, tile, PANEL, fetch)
#define ALL_ROWS(k) TILE(LANES, k)
#define HALF_THE_ROWS(k) TILE(LANES / 2, k)
    if (rows > LANES / 2) {
        WITH_VECTORS((i - j) / LANES + 1, ALL_ROWS);
    } else {
        WITH_VECTORS((i - j) / LANES + 1, HALF_THE_ROWS);
    }
#undef TILE
    for (eqk_size r = 0; r < rows; r++) {
        double *to = g + (i + r) * ldg + j;
        const eqk_size columns = MIN(PANEL, i + r + 1 - j);
        for (eqk_size c = 0; c < columns; c++) to[c] += tile[r * PANEL + c];
    }
}

/* A source that lies by columns is packed a strip at a time, just before the strip's first tile,
 * and the tiles of the strip before share the work of fetching it. */
KERNEL int packed_gram(const double *z, const eqk_source *source, eqk_size n, eqk_size ld,
                       eqk_size width, double *g, eqk_size ldg, double *packed, eqk_ahead ahead) {
    const eqk_size group = GROUP_ENTRIES / (n * PANEL) * PANEL;
    const int by_columns = source && source->row_stride == 8;
    eqk_size tiles = 0;
    for (eqk_size j = 0; j < width; j += PANEL) tiles += vectors_for(width - j, LANES);
    /* If there is one group, the cache has room for the next input. If not, fetch the next strip. */
    const eqk_size step = width <= group ? vectors_for(ahead.bytes, tiles * n) : 8;
    int flawed = 0;

    if (!source) pack_strips(z, n, ld, width, packed);
    else if (!by_columns) flawed = pack_rows(*source, n, width, packed);
    for (eqk_size first = 0; first < width; first += group)
        for (eqk_size i = first; i < width; i += LANES) {
            const eqk_size rows = MIN(LANES, width - i), stop = MIN(first + group, i + 1);
            eqk_size wanted = 0, parts = 1; /* columns of the next strip: in all, and a tile */
            if (by_columns && first == 0) {
                for (eqk_size c = i; c < i + LANES; c += 4)
                    flawed |= QUAD.interleave(source->columns + c, 8, n, source->shift + c,
                                              packed + i * n + c - i, LANES, 0);
                if (i + LANES < width) wanted = LANES;
                while (parts * vectors_for(stop, PANEL) < LANES) parts *= 2;
            }
            if (width > group) ahead.address = (uintptr_t)(packed + (i + LANES) * n);
            for (eqk_size j = first; j < stop; j += PANEL, ahead.address += step * n) {
                const char *next = (const char *)ahead.address;
                fetches fetch = {&next, n, step};
                if (wanted) {
                    wanted -= parts;
                    fetch = (fetches){source->columns + i + LANES + wanted, vectors_for(n, parts),
                                      8 * parts};
                }
                if (rows == LANES && j + PANEL <= i)
                    strip_tile(packed + i * n, packed + j * n, n, LANES, TILE_VECS, g + i * ldg + j,
                               ldg, fetch);
                else
                    edge_tile(packed, n, i, j, rows, g, ldg, fetch);
            }
        }
    return flawed;
}
