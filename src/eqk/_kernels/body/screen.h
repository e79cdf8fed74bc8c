/* The 16-bit screen of top_k. screen.pxi proves its error bound. */

#define INT_LANES (2 * LANES)
#define SCREEN_PANEL (SCREEN_VECS * INT_LANES)

KERNEL double narrow(const double *z, eqk_size n, eqk_size ld, const double *balance, double scale,
                     int16_t *out) {
    double largest = 0;
    for (eqk_size r = 0; r < n; r++, z += ld, out += ld) {
        vec squares = vset(0);
        for (eqk_size c = 0; c < ld; c += LANES) {
            const vec x = vmul(vmul(vload(z + c), vload(balance + c)), vset(scale));
            squares = vfma(x, x, squares);
            vnarrow(out + c, x);
        }
        const double total = vsum(squares);
        if (total != total) return INFINITY;
        largest = MAX(largest, total);
    }
    return sqrt(largest);
}

INLINE eqk_size screen_tiles(const int16_t *rows, eqk_size n, eqk_size ld, const int16_t *queries,
                             eqk_size pairs, int vectors, int magnitude, const int32_t *bar,
                             eqk_hit *hits, eqk_ahead ahead) {
    const eqk_size step = vectors_for(ahead.bytes, vectors_for(n, TILE_ROWS) * pairs);
    eqk_size count = 0;
    for (eqk_size r = 0; r < n; r += TILE_ROWS, rows += TILE_ROWS * ld) {
        isum sum[TILE_ROWS][SCREEN_VECS] = {0};
        for (eqk_size k = 0; k < 2 * pairs; k += 2, ahead.address += step) {
            ivec right[SCREEN_VECS];
            PREFETCH(ahead.address);
            UNROLL for (int j = 0; j < vectors; j++)
                right[j] = iload(queries + k * SCREEN_PANEL + 2 * j * INT_LANES);
            UNROLL for (int i = 0; i < TILE_ROWS; i++) {
                int32_t pair;
                memcpy(&pair, rows + i * ld + k, sizeof pair);
                const ivec left = iset(pair);
                UNROLL for (int j = 0; j < vectors; j++)
                    sum[i][j] = imuladd(left, right[j], sum[i][j]);
            }
        }
        UNROLL for (int j = 0; j < vectors; j++) {
            ivec key[TILE_ROWS];
            UNROLL for (int i = 0; i < TILE_ROWS; i++) key[i] = itotal(sum[i][j]);
            if (magnitude) UNROLL for (int i = 0; i < TILE_ROWS; i++) key[i] = imagnitude(key[i]);
            ivec most = key[0];
            UNROLL for (int i = 1; i < TILE_ROWS; i++) most = imost(most, key[i]);
            if (!iexceeds(most, iload(bar + j * INT_LANES))) continue;
            int32_t largest[INT_LANES], tile[TILE_ROWS][INT_LANES];
            istore(largest, most);
            UNROLL for (int i = 0; i < TILE_ROWS; i++) istore(tile[i], key[i]);
            for (int lane = 0; lane < INT_LANES; lane++) {
                const int32_t q = j * INT_LANES + lane;
                if (largest[lane] <= bar[q]) continue;
                for (eqk_size i = 0; i < MIN(TILE_ROWS, n - r); i++)
                    if (tile[i][lane] > bar[q])
                        hits[count++] = (eqk_hit){(int32_t)(r + i), q, tile[i][lane]};
            }
        }
    }
    return count;
}

KERNEL eqk_size screen(const int16_t *rows, eqk_size n, eqk_size ld, const int16_t *queries,
                       eqk_size pairs, eqk_size columns, int magnitude, const int32_t *bar,
                       eqk_hit *hits, eqk_ahead ahead) {
#define TILES(k) screen_tiles(rows, n, ld, queries, pairs, k, magnitude, bar, hits, ahead)
    return columns > INT_LANES ? TILES(SCREEN_VECS) : TILES(1);
#undef TILES
}
