/* Double-double arithmetic: a number is hi + lo, and holds about 32 digits. */

/* a b - p exactly, where p is a b rounded. */
INLINE double product_error(double a, double b, double p) {
#if FUSED
    return fma(a, b, -p);
#else
    /* Dekker's method: halves of 26 bits multiply without rounding. */
    const double ta = a * 134217729., tb = b * 134217729.;
    const double a1 = ta - (ta - a), a2 = a - a1, b1 = tb - (tb - b), b2 = b - b1;
    return ((a1 * b1 - p) + a1 * b2 + a2 * b1) + a2 * b2;
#endif
}

INLINE void precise_add(double x_hi, double x_lo, double *hi, double *lo) {
    const double sum = *hi + x_hi, taken = sum - *hi;
    const double rest = ((*hi - (sum - taken)) + (x_hi - taken)) + (*lo + x_lo);
    *hi = sum + rest;
    *lo = rest - (*hi - sum);
}

KERNEL void precise_axpy(double a_hi, double a_lo, const double *RESTRICT x_hi,
                         const double *RESTRICT x_lo, double *RESTRICT y_hi,
                         double *RESTRICT y_lo, eqk_size n) {
    for (eqk_size i = 0; i < n; i++) {
        const double p = a_hi * x_hi[i];
        const double rest = product_error(a_hi, x_hi[i], p) + (a_hi * x_lo[i] + a_lo * x_hi[i]);
        precise_add(p, rest, y_hi + i, y_lo + i);
    }
}

/* What rounding took from after = before + a b. before - after must be exact. */
INLINE vec vstep_error(vec a, vec b, vec before, vec after) {
#if FUSED
    return vfma(a, b, vsub(before, after));
#else
    double x[LANES], y[LANES];
    vstore(x, a);
    vstore(y, b);
    for (int i = 0; i < LANES; i++) x[i] = product_error(x[i], y[i], x[i] * y[i]);
    return vadd(vadd(vmul(a, b), vsub(before, after)), vload(x));
#endif
}

/* Each sum starts from an anchor four times the largest it could reach (by Cauchy-Schwarz). It
 * then never leaves the anchor by more than a quarter, so that successive sums subtract exactly,
 * and one more multiply-add recovers each rounding error: four operations a product, not ten. */
INLINE void precise_tile(const double *a, eqk_size lda, const double *b, eqk_size n, eqk_size ld,
                         int rows, const double *a_norms, const double *b_norms, double *hi,
                         double *lo) {
    vec sum[4], rest[4];
#define ANCHOR(i) vmul(vset(4 * a_norms[i]), vload(b_norms))
    UNROLL for (int i = 0; i < rows; i++) {
        sum[i] = ANCHOR(i);
        rest[i] = vset(0);
    }
    for (eqk_size at = 0; at < n * ld; at += ld, a += lda) {
        const vec right = vload(b + at);
        UNROLL for (int i = 0; i < rows; i++) {
            const vec left = vset(a[i]), after = vfma(left, right, sum[i]);
            rest[i] = vadd(rest[i], vstep_error(left, right, sum[i], after));
            sum[i] = after;
        }
    }
    UNROLL for (int i = 0; i < rows; i++) {
        double x_hi[LANES], x_lo[LANES];
        double *RESTRICT to_hi = hi + i * ld, *RESTRICT to_lo = lo + i * ld;
        vstore(x_hi, vsub(sum[i], ANCHOR(i)));
        vstore(x_lo, rest[i]);
        for (int j = 0; j < LANES; j++) precise_add(x_hi[j], x_lo[j], to_hi + j, to_lo + j);
    }
#undef ANCHOR
}

INLINE void column_norms(const double *z, eqk_size n, eqk_size ld, double *norms) {
    memset(norms, 0, ld * sizeof(double));
    squares(z, n, ld, ld, norms);
    for (eqk_size c = 0; c < ld; c++) norms[c] = sqrt(norms[c]);
}

KERNEL void precise_gram(const double *z, eqk_size n, eqk_size ld, eqk_size width, double *hi,
                         double *lo, double *norms) {
    column_norms(z, n, ld, norms);
    for (eqk_size j = 0; j < width; j += LANES)
        for (eqk_size i = j; i < width; i += 4) {
            const eqk_size at = i * ld + j;
            if (width - i > 2)
                precise_tile(z + i, ld, z + j, n, ld, 4, norms + i, norms + j, hi + at, lo + at);
            else
                precise_tile(z + i, ld, z + j, n, ld, 2, norms + i, norms + j, hi + at, lo + at);
        }
}

INLINE void add_product(double a, double b, double *hi, double *lo, eqk_size at) {
    const double p = a * b;
    precise_add(p, product_error(a, b, p), hi + at, lo + at);
}

KERNEL void precise_cross(const double *t, eqk_size ldt, eqk_size count, const double *z,
                          eqk_size n, eqk_size ld, eqk_size width, double *hi, double *lo,
                          double *norms) {
    column_norms(z, n, ld, norms);
    column_norms(t, n, ldt, norms + ld);
    for (eqk_size j = 0; j < width; j += LANES)
        for (eqk_size i = 0; i < count; i += 4) {
            const eqk_size at = i * ld + j;
            precise_tile(t + i, ldt, z + j, n, ld, 4, norms + ld + i, norms + j, hi + at, lo + at);
        }
}

KERNEL void precise_squares(const double *RESTRICT z, eqk_size n, eqk_size ld, eqk_size width,
                            double *RESTRICT hi, double *RESTRICT lo) {
    for (eqk_size r = 0; r < n; r++, z += ld)
        for (eqk_size c = 0; c < width; c++) add_product(z[c], z[c], hi, lo, c);
}

KERNEL void precise_sparse_gram(const eqk_sparse *s, const double *z, eqk_size n, eqk_size ld,
                                eqk_size width, const int32_t *place, double *hi, double *lo,
                                eqk_size ldh) {
    for (eqk_size r = 0; r < n; r++, z += ld)
        for (eqk_size a = s->first[r]; a < s->first[r + 1]; a++) {
            const double value = s->value[a];
            const eqk_size row = s->column[a] * ldh;
            for (eqk_size d = 0; d < width; d++) add_product(value, z[d], hi, lo, row + place[d]);
            add_product(0.5 * value, value, hi, lo, row + s->column[a]);
            for (eqk_size b = a + 1; b < s->first[r + 1]; b++)
                add_product(value, s->value[b], hi, lo, row + s->column[b]);
        }
}
