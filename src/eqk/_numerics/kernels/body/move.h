/* Turning columns into rows, and writing large outputs. */

INLINE int interleave_as(const char *const *columns, int itemsize, eqk_size n, const double *shift,
                         double *RESTRICT out, eqk_size ld, eqk_size ahead) {
    const char *const from[4] = {columns[0], columns[1], columns[2], columns[3]};
    const vec centre = vload(shift);
    vec flaw = vset(0);
    for (eqk_size next = 0; next < n; next += 4) {
        const eqk_size r = MIN(next, n - 4); /* the last four overlap the ones before */
        vec v[4];
        UNROLL for (int i = 0; i < 4; i++) {
            v[i] = itemsize == 8 ? vload(from[i] + r * 8) : vwiden(from[i] + r * 4);
            PREFETCH((uintptr_t)from[i] + (uintptr_t)((r + ahead) * itemsize));
        }
        vtranspose(v);
        UNROLL for (int i = 0; i < 4; i++) {
            const vec x = vsub(v[i], centre);
            flaw = vor(flaw, vsub(x, x));
            vstore(out + (r + i) * ld, x);
            PREFETCH_NEAR((uintptr_t)(out + (r + i) * ld) + 64); /* for the columns to come */
        }
    }
    return vsum(flaw) != 0;
}

KERNEL int interleave(const char *const *columns, int itemsize, eqk_size n, const double *shift,
                      double *out, eqk_size ld, eqk_size ahead) {
    if (itemsize == 8) return interleave_as(columns, 8, n, shift, out, ld, ahead);
    return interleave_as(columns, 4, n, shift, out, ld, ahead);
}

KERNEL int turn(const double *tile, eqk_size rows, eqk_size columns, eqk_size ld,
                double *RESTRICT out, eqk_size ld_out) {
    vec flaw = vset(0);
    for (eqk_size left = 0; left < columns; left += 4) {
        const eqk_size c = MIN(left, columns - 4);
        for (eqk_size top = 0; top < rows; top += 4) {
            const eqk_size r = MIN(top, rows - 4);
            vec v[4];
            UNROLL for (int i = 0; i < 4; i++) v[i] = vload(tile + (r + i) * ld + c);
            vtranspose(v);
            UNROLL for (int i = 0; i < 4; i++) {
                flaw = vor(flaw, vsub(v[i], v[i]));
                vstore(out + (c + i) * ld_out + r, v[i]);
            }
        }
    }
    return vsum(flaw) != 0;
}

/* Whole cache lines bypass the cache, which spares reading each before it is overwritten. */
KERNEL int stream(const double *tile, eqk_size rows, eqk_size columns, eqk_size ld, double *out,
                  eqk_size ld_out) {
    vec flaw = vset(0);
    uint64_t edge_flaw = 0;
    for (eqk_size r = 0; r < rows; r++, tile += ld, out += ld_out) {
        eqk_size c = 0;
        PREFETCH((uintptr_t)out + (uintptr_t)(4 * ld_out) * 8);
        PREFETCH((uintptr_t)out + (uintptr_t)(4 * ld_out + columns - 1) * 8);
        for (; c < columns && (uintptr_t)(out + c) % 64; c++)
            edge_flaw |= flaw_of(out[c] = tile[c]);
        for (; c + 8 <= columns; c += 8)
            UNROLL for (int half = 0; half < 8; half += 4) {
                const vec x = vload(tile + c + half);
                flaw = vor(flaw, vsub(x, x));
                vstream(out + c + half, x);
            }
        for (; c < columns; c++) edge_flaw |= flaw_of(out[c] = tile[c]);
    }
    vfence();
    return edge_flaw || vsum(flaw) != 0;
}
