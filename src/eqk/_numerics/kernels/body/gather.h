/* From the caller's memory to a block of doubles. x - x is 0 for a finite x and NaN otherwise,
 * so an OR of its bits finds bad values without a branch. */

INLINE uint64_t flaw_of(double x) {
    uint64_t bits;
    x -= x;
    memcpy(&bits, &x, 8);
    return bits;
}

INLINE void copy_item(void *item, const char *from, int size, int swapped) {
    if (!swapped) memcpy(item, from, size);
    else for (int i = 0; i < size; i++) ((char *)item)[i] = from[size - 1 - i];
}

/* A column at a time; meanwhile fetch the same column of the next block. */
#define GATHER_AS(type, convert) \
    for (eqk_size c = 0; c < s.columns; c++) { \
        const char *from = s.data + c * s.column_stride; \
        const double centre = shift[c]; \
        for (eqk_size r = 0; r < n; r++) { \
            type item; \
            copy_item(&item, from + r * s.row_stride, sizeof item, swapped); \
            PREFETCH((uintptr_t)from + (uintptr_t)((r + n) * s.row_stride)); \
            const double x = (double)(convert) - centre; \
            flaw |= flaw_of(x); \
            out[r * ld + c] = x; \
        } \
    } \
    return flaw != 0

INLINE int gather_any(eqk_strip s, int swapped, eqk_size n, const double *shift,
                      double *RESTRICT out, eqk_size ld) {
    uint64_t flaw = 0;
    switch (s.kind * 16 + s.itemsize) {
    case 'f' * 16 + 8: GATHER_AS(double, item);
    case 'f' * 16 + 4: GATHER_AS(float, item);
    case 'f' * 16 + 2: GATHER_AS(uint16_t, half_to_double(item));
    case 'i' * 16 + 8: GATHER_AS(int64_t, item);
    case 'i' * 16 + 4: GATHER_AS(int32_t, item);
    case 'i' * 16 + 2: GATHER_AS(int16_t, item);
    case 'i' * 16 + 1: GATHER_AS(int8_t, item);
    case 'u' * 16 + 8: GATHER_AS(uint64_t, item);
    case 'u' * 16 + 4: GATHER_AS(uint32_t, item);
    case 'u' * 16 + 2: GATHER_AS(uint16_t, item);
    case 'u' * 16 + 1: GATHER_AS(uint8_t, item);
    default: GATHER_AS(uint8_t, item != 0);
    }
}

INLINE vec load_floats(const char *from, int itemsize) {
    return itemsize == 8 ? vload(from) : itemsize == 4 ? vwiden(from) : vhalves(from);
}

#define FETCH_AHEAD 4096 /* bytes. The processor's own prefetcher stops at the end of a page. */

/* Rows of at least LANES neighbouring floats of any size. The first and last vectors overlap their
 * neighbours, so that no other store straddles two cache lines. */
INLINE int gather_rows(eqk_strip s, int itemsize, eqk_size n, const double *shift,
                       double *RESTRICT out, eqk_size ld) {
    const eqk_size last = s.columns - LANES;
    const eqk_size aligned = LANES - (eqk_size)((uintptr_t)out / 8 % LANES);
    vec flaw = vset(0);
#define MOVE(c) { \
        const vec x = vsub(load_floats(from + (c) * itemsize, itemsize), vload(shift + (c))); \
        PREFETCH((uintptr_t)from + (uintptr_t)((c) * itemsize + FETCH_AHEAD)); \
        flaw = vor(flaw, vsub(x, x)); \
        vstore(out + r * ld + (c), x); \
    }
    for (eqk_size r = 0; r < n; r++) {
        const char *from = s.data + r * s.row_stride;
        MOVE(0)
        for (eqk_size c = aligned; c < last; c += LANES) MOVE(c)
        MOVE(last)
    }
#undef MOVE
    return vsum(flaw) != 0;
}

/* One contiguous column of doubles. */
INLINE int gather_run(const char *from, eqk_size n, double centre, double *RESTRICT out,
                      eqk_size ld) {
    vec flaw = vset(0);
    for (eqk_size r = 0; r < n; r += LANES) {
        const vec x = vsub(vload(from + r * 8), vset(centre));
        PREFETCH((uintptr_t)from + (uintptr_t)(r + n) * 8);
        flaw = vor(flaw, vsub(x, x));
        if (ld == 1) {
            vstore(out + r, x);
        } else {
            double lanes[LANES];
            vstore(lanes, x);
            for (int i = 0; i < LANES; i++) out[(r + i) * ld] = lanes[i];
        }
    }
    return vsum(flaw) != 0;
}

/* Contiguous columns of floats or doubles, four at a time. The last two fours may overlap. */
INLINE int gather_columns(eqk_strip s, eqk_size n, const double *shift, double *out, eqk_size ld) {
    const eqk_size ahead = n * ld <= EQK_FETCHED_ENTRIES ? n : 0;
    int flawed = 0;
    for (eqk_size next = 0; next < s.columns; next += 4) {
        const eqk_size c = MIN(next, s.columns - 4);
        const char *columns[4];
        for (int i = 0; i < 4; i++) columns[i] = s.data + (c + i) * s.column_stride;
        flawed |= QUAD.interleave(columns, s.itemsize, n, shift + c, out + c, ld, ahead);
    }
    return flawed;
}

KERNEL int gather(const eqk_strip *strip, eqk_size first, eqk_size n, const double *shift,
                  double *out, eqk_size ld) {
    eqk_strip s = *strip;
    s.data += first * s.row_stride;
    if (s.swapped) return gather_any(s, 1, n, shift, out, ld);
    if (s.kind == 'f' && s.columns >= LANES && s.column_stride == s.itemsize) {
        if (s.itemsize == 8) return gather_rows(s, 8, n, shift, out, ld);
        if (s.itemsize == 4) return gather_rows(s, 4, n, shift, out, ld);
        return gather_rows(s, 2, n, shift, out, ld);
    }
    if (s.kind == 'f' && s.itemsize >= 4 && s.row_stride == s.itemsize) {
        if (s.columns >= 4 && n >= 4) return gather_columns(s, n, shift, out, ld);
        if (s.columns == 1 && s.itemsize == 8 && n % LANES == 0)
            return gather_run(s.data, n, shift[0], out, ld);
    }
    return gather_any(s, 0, n, shift, out, ld);
}

KERNEL void scale_rows(double *z, eqk_size n, eqk_size ld, const double *factor) {
    for (eqk_size r = 0; r < n; r++, z += ld) {
        const vec by = vset(factor[r]);
        for (eqk_size c = 0; c < ld; c += LANES) vstore(z + c, vmul(vload(z + c), by));
    }
}

KERNEL void extent(const double *z, eqk_size n, eqk_size ld, const double *weight, double *low,
                   double *high) {
    for (eqk_size c = 0; c < ld; c += LANES) {
        vec least = vload(low + c), most = vload(high + c);
        for (eqk_size r = 0; r < n; r++) {
            if (weight[r] == 0) continue;
            least = vmin(least, vload(z + r * ld + c));
            most = vmax(most, vload(z + r * ld + c));
        }
        vstore(low + c, least);
        vstore(high + c, most);
    }
}
