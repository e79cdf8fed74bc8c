/* The 16-bit screen of top_k. screen.pxi proves its error bound. */

#define INT_LANES (2 * LANES)
#define SCREEN_PANEL (SCREEN_VECS * INT_LANES)

INLINE double larger(double largest, double x) { return x != x ? INFINITY : MAX(largest, x); }

/* Add a vector to memory, but for its first `repeated` lanes. */
INLINE void add_new_lanes(double *to, vec a, eqk_size repeated) {
    double lanes[LANES];
    if (!repeated) {
        vstore(to, vadd(vload(to), a));
        return;
    }
    vstore(lanes, a);
    for (eqk_size i = repeated; i < LANES; i++) to[i] += lanes[i];
}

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
        largest = larger(largest, vsum(squares));
    }
    return sqrt(largest);
}

/* Return the largest squared norm of a few rows. Their last two vectors may overlap. */
INLINE double narrow_some(eqk_strip s, int itemsize, int rows, const double *shift,
                          const double *balance, double scale, int16_t *out, eqk_size ld,
                          double *sums) {
    vec squares[4];
    UNROLL for (int i = 0; i < 4; i++) squares[i] = vset(0);
    for (eqk_size next = 0; next < s.columns; next += LANES) {
        const eqk_size c = MIN(next, s.columns - LANES);
        const vec factor = vmul(vload(balance + c), vset(scale));
        vec sum = vset(0);
        UNROLL for (int i = 0; i < rows; i++) {
            const char *from = s.data + i * s.row_stride + c * itemsize;
            const vec x = vsub(load_floats(from, itemsize), vload(shift + c));
            const vec scaled = vmul(x, factor);
            squares[i] = vfma(scaled, scaled, squares[i]);
            vnarrow(out + i * ld + c, scaled);
            sum = i ? vadd(sum, x) : x;
        }
        if (sums) add_new_lanes(sums + c, sum, next - c);
    }
    double largest = 0;
    UNROLL for (int i = 0; i < rows; i++) largest = larger(largest, vsum(squares[i]));
    return largest;
}

INLINE double narrow_all(eqk_strip s, int itemsize, eqk_size n, const double *shift,
                         const double *balance, double scale, int16_t *out, eqk_size ld,
                         double *sums) {
    double largest = 0;
    eqk_size r = 0;
#define SOME(rows) narrow_some(s, itemsize, rows, shift, balance, scale, out + r * ld, ld, sums)
    for (; r + 4 <= n; r += 4, s.data += 4 * s.row_stride) largest = larger(largest, SOME(4));
    for (; r < n; r++, s.data += s.row_stride) largest = larger(largest, SOME(1));
#undef SOME
    return sqrt(largest);
}

KERNEL double narrow_in_place(const eqk_strip *strip, eqk_size first, eqk_size n,
                              const double *shift, const double *balance, double scale,
                              int16_t *out, eqk_size ld, double *sums) {
    eqk_strip s = *strip;
    s.data += first * s.row_stride;
    if (s.itemsize == 8) return narrow_all(s, 8, n, shift, balance, scale, out, ld, sums);
    if (s.itemsize == 4) return narrow_all(s, 4, n, shift, balance, scale, out, ld, sums);
    return narrow_all(s, 2, n, shift, balance, scale, out, ld, sums);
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
