/* The two products of a Newton step with its rows: from coefficients to eta, and from the rows'
 * scores to the coefficients'. A row's last vector may overlap the one before. */

#if LANES == 4
INLINE vec vsums(vec *v) {
    vtranspose(v);
    return vadd(vadd(v[0], v[1]), vadd(v[2], v[3]));
}
#endif

INLINE void dot_pairs_as(eqk_strip s, int itemsize, eqk_size n, const double *centre,
                         const double *a, const double *b, double *out_a, double *out_b,
                         eqk_ahead ahead) {
    const eqk_size last = s.columns - LANES, overlap = (LANES - s.columns % LANES) % LANES;
    const eqk_size step = ahead.bytes / (n * vectors_for(s.columns, LANES));
    double end_a[LANES], end_b[LANES];
    for (int i = 0; i < LANES; i++) {
        end_a[i] = i < overlap ? 0 : a[last + i];
        end_b[i] = i < overlap ? 0 : b[last + i];
    }
    for (eqk_size r = 0; r < n; r += LANES, s.data += LANES * s.row_stride) {
        vec sum_a[LANES], sum_b[LANES];
        UNROLL for (int i = 0; i < LANES; i++) {
            const char *from = s.data + i * s.row_stride + last * itemsize;
            const vec x = vsub(load_floats(from, itemsize), vload(centre + last));
            if (step) PREFETCH(ahead.address += step);
            sum_a[i] = vmul(x, vload(end_a));
            sum_b[i] = vmul(x, vload(end_b));
        }
        for (eqk_size c = 0; c < last; c += LANES)
            UNROLL for (int i = 0; i < LANES; i++) {
                const char *from = s.data + i * s.row_stride + c * itemsize;
                const vec x = vsub(load_floats(from, itemsize), vload(centre + c));
                if (step) PREFETCH(ahead.address += step);
                sum_a[i] = vfma(x, vload(a + c), sum_a[i]);
                sum_b[i] = vfma(x, vload(b + c), sum_b[i]);
            }
        vstore(out_a + r, vsums(sum_a));
        vstore(out_b + r, vsums(sum_b));
    }
}

KERNEL void dot_pairs(const double *z, eqk_size n, eqk_size ld, const double *centre,
                      const double *a, const double *b, double *out_a, double *out_b) {
    const eqk_strip s = {(const char *)z, ld * 8, 8, ld, 'f', 8, 0};
    dot_pairs_as(s, 8, n, centre, a, b, out_a, out_b, (eqk_ahead){0, 0});
}

KERNEL void dot_pairs_in_place(const eqk_strip *strip, eqk_size first, eqk_size n,
                               const double *centre, const double *a, const double *b,
                               double *out_a, double *out_b, eqk_ahead ahead) {
    eqk_strip s = *strip;
    s.data += first * s.row_stride;
    if (s.itemsize == 8) dot_pairs_as(s, 8, n, centre, a, b, out_a, out_b, ahead);
    else dot_pairs_as(s, 4, n, centre, a, b, out_a, out_b, ahead);
}

/* `sum` plus eight rows' vectors at one column. Meanwhile fetch eight times, `bytes` apart. */
INLINE vec add_eight(const char *from, eqk_size stride, int itemsize, vec shift, const double *v,
                     vec sum, eqk_ahead *ahead) {
    vec part[2] = {sum, vset(0)};
    UNROLL for (int i = 0; i < 8; i++) {
        const vec x = vsub(load_floats(from + i * stride, itemsize), shift);
        PREFETCH(ahead->address += ahead->bytes);
        part[i % 2] = vfma(vset(v[i]), x, part[i % 2]);
    }
    return vadd(part[0], part[1]);
}

INLINE void combine_as(eqk_strip s, int itemsize, eqk_size n, const double *shift, const double *v,
                       double *RESTRICT out, eqk_ahead ahead) {
    const eqk_size last = s.columns - LANES, overlap = (LANES - s.columns % LANES) % LANES;
    vec end = vset(0);
    ahead.bytes /= n * vectors_for(s.columns, LANES);
    for (eqk_size r = 0; r < n; r += 8, s.data += 8 * s.row_stride) {
#define ADD(c, sum) \
    add_eight(s.data + c * itemsize, s.row_stride, itemsize, vload(shift + c), v + r, sum, &ahead)
        for (eqk_size c = 0; c < last; c += LANES) vstore(out + c, ADD(c, vload(out + c)));
        end = ADD(last, end);
#undef ADD
    }
    double ends[LANES];
    vstore(ends, end);
    for (eqk_size i = overlap; i < LANES; i++) out[last + i] += ends[i];
}

KERNEL void combine_in_place(const eqk_strip *strip, eqk_size first, eqk_size n,
                             const double *shift, const double *v, double *out, eqk_ahead ahead) {
    eqk_strip s = *strip;
    s.data += first * s.row_stride;
    if (s.itemsize == 8) combine_as(s, 8, n, shift, v, out, ahead);
    else combine_as(s, 4, n, shift, v, out, ahead);
}

#if LANES == 4
KERNEL void sparse_dot_pairs(const eqk_sparse *sparse, eqk_size n, const double *a, const double *b,
                             double *RESTRICT out_a, double *RESTRICT out_b) {
    const eqk_sparse s = *sparse;
    const eqk_size singles = 4 * s.quads;
    for (eqk_size r = 0; singles && r < n; r += 4) {
        vec sum_a[4], sum_b[4];
        eqk_size first[4];
        UNROLL for (int i = 0; i < 4; i++) {
            sum_a[i] = sum_b[i] = vset(0);
            first[i] = s.first[MIN(r + i, n - 1)];
        }
        for (eqk_size q = 0; q < singles; q += 4)
            UNROLL for (int i = 0; i < 4; i++) {
                const vec quad = vload(s.value + first[i] + q);
                sum_a[i] = vfma(quad, vload(a + s.column[first[i] + q]), sum_a[i]);
                sum_b[i] = vfma(quad, vload(b + s.column[first[i] + q]), sum_b[i]);
            }
        vstore(out_a + r, vadd(vload(out_a + r), vsums(sum_a)));
        vstore(out_b + r, vadd(vload(out_b + r), vsums(sum_b)));
    }
    for (eqk_size q = singles; q < s.slots; q++)
        for (eqk_size r = 0; r < n; r++) {
            const eqk_size i = s.first[r] + q;
            out_a[r] += s.value[i] * a[s.column[i]];
            out_b[r] += s.value[i] * b[s.column[i]];
        }
    if (s.first[n] == n * s.slots) return;
    for (eqk_size r = 0; r < n; r++) {
        double sum_a = out_a[r], sum_b = out_b[r];
        for (eqk_size i = s.first[r] + s.slots; i < s.first[r + 1]; i++) {
            sum_a += s.value[i] * a[s.column[i]];
            sum_b += s.value[i] * b[s.column[i]];
        }
        out_a[r] = sum_a;
        out_b[r] = sum_b;
    }
}

KERNEL void sparse_combine(const eqk_sparse *sparse, eqk_size n, const double *v, double *out,
                           double *held) {
    const eqk_sparse s = *sparse;
    for (eqk_size r = 0; s.quads && r < n; r++) {
        const eqk_size first = s.first[r];
        const double by = v[r];
        for (eqk_size i = first; i < first + 4 * s.quads; i += 4)
            add_quad(held + 4 * (eqk_size)s.column[i], by, vload(s.value + i));
    }
    for (eqk_size q = 4 * s.quads; q < s.slots; q++)
        for (eqk_size r = 0; r < n; r++)
            out[s.column[s.first[r] + q]] += v[r] * s.value[s.first[r] + q];
    if (s.first[n] == n * s.slots) return;
    for (eqk_size r = 0; r < n; r++)
        for (eqk_size i = s.first[r] + s.slots; i < s.first[r + 1]; i++)
            out[s.column[i]] += v[r] * s.value[i];
}
#endif
