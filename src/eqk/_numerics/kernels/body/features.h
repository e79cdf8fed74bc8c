/* The smooth basis functions. A value's result never depends on its place in the block. */

#define ROUNDER 0x1.8p52 /* adding this leaves the nearest integer in the lowest bits */

INLINE vec vround(vec x) { return vsub(vadd(x, vset(ROUNDER)), vset(ROUNDER)); }
INLINE vec vpower_of_two(vec n) { return vexponent(vadd(n, vset(ROUNDER + 1023))); }

INLINE vec vpolynomial(vec x, const double *highest_first, int count) {
    vec sum = vset(highest_first[0]);
    for (int i = 1; i < count; i++) sum = vfma(sum, x, vset(highest_first[i]));
    return sum;
}

static const double EXP_TAYLOR[] = {
    1 / 6227020800., 1 / 479001600., 1 / 39916800., 1 / 3628800., 1 / 362880., 1 / 40320.,
    1 / 5040., 1 / 720., 1 / 120., 1 / 24., 1 / 6., 1 / 2., 1, 1};

/* x - n log(2), for a whole n. */
INLINE vec vless_octaves(vec x, vec n) {
    return vfma(n, vset(-0x1.a39ef35793c76p-33), vfma(n, vset(-0x1.62e42feep-1), x));
}

/* exp(x) = 2^n exp(r), with |r| <= log(2) / 2. 2^n is applied in two halves, so that results
 * overflow and become subnormal where they should. */
INLINE vec vexp(vec x) {
    x = vmin(vmax(x, vset(-750)), vset(750));
    const vec n = vround(vmul(x, vset(1.4426950408889634)));
    const vec half = vround(vmul(n, vset(0.5)));
    return vmul(vmul(vpolynomial(vless_octaves(x, n), EXP_TAYLOR, 14), vpower_of_two(half)),
                vpower_of_two(vsub(n, half)));
}

/* sin(x + n pi), for |x| <= pi / 2 and a whole n. */
INLINE vec vsine(vec x, vec n) {
    static const double taylor[] = {
        1 / 51090942171709440000., -1 / 121645100408832000., 1 / 355687428096000.,
        -1 / 1307674368000., 1 / 6227020800., -1 / 39916800., 1 / 362880., -1 / 5040., 1 / 120.,
        -1 / 6.};
    const vec odd = vfma(vround(vmul(n, vset(0.5))), vset(-2), n); /* 0 or +-1 */
    const vec r = vmul(x, vfma(vmul(odd, odd), vset(-2), vset(1)));
    const vec square = vmul(r, r);
    return vfma(vmul(r, square), vpolynomial(square, taylor, 10), r);
}

#define COSINE_LIMIT 1e6 /* below it, multiples of the 32-bit pieces of pi / 2 are exact */

INLINE vec vcosine(vec x) {
    static const double half_pi[] = {
        0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104};
    const vec n = vround(vfma(x, vset(0.3183098861837907), vset(0.5)));
    const vec steps = vfma(n, vset(-2), vset(1));
    UNROLL for (int i = 0; i < 4; i++) x = vfma(steps, vset(half_pi[i]), x);
    return vsine(x, n);
}

KERNEL void arguments(const double *x, eqk_size n, eqk_size d, const double *b, eqk_size size,
                      int distance, double scale, double *out) {
    for (eqk_size r = 0; r < n; r++, x += d, out += size)
        for (eqk_size j = 0; j < size; j += 8) {
            vec sum[8 / LANES];
            UNROLL for (int v = 0; v < 8 / LANES; v++) sum[v] = vset(0);
            for (eqk_size c = 0; c < d; c++)
                UNROLL for (int v = 0; v < 8 / LANES; v++) {
                    const vec other = vload(b + c * size + j + v * LANES);
                    if (distance) {
                        const vec gap = vmul(vsub(vset(x[c]), other), vset(scale));
                        sum[v] = vfma(gap, gap, sum[v]);
                    } else {
                        sum[v] = vfma(vset(x[c]), other, sum[v]);
                    }
                }
            UNROLL for (int v = 0; v < 8 / LANES; v++) vstore(out + j + v * LANES, sum[v]);
        }
}

KERNEL void exponential(double *x, eqk_size n, double scale, int logistic) {
    for (eqk_size i = 0; i < n; i += LANES) {
        const vec e = vexp(vmul(vload(x + i), vset(scale)));
        vstore(x + i, logistic ? vdiv(vset(1), vadd(vset(1), e)) : e);
    }
}

KERNEL void cosines(double *x, eqk_size n, double scale) {
    vec excess = vset(0);
    for (eqk_size i = 0; i < n; i += LANES) {
        const vec over = vsub(vmagnitude(vload(x + i)), vset(COSINE_LIMIT));
        excess = vor(excess, vmax(vset(0), over));
    }
    const int any_large = vsum(excess) != 0;
    for (eqk_size i = 0; i < n; i += LANES) {
        double angle[LANES];
        vstore(angle, vload(x + i));
        vstore(x + i, vmul(vcosine(vload(angle)), vset(scale)));
        if (!any_large) continue;
        for (int j = 0; j < LANES; j++)
            if (fabs(angle[j]) > COSINE_LIMIT) x[i + j] = scale * cos(angle[j]);
    }
}

/* Reduced in quarter turns, exactly: a harmonic that vanishes on the rows gives 0, and not noise
 * that least squares would fit. */
KERNEL void harmonics(double *x, eqk_size n, double period) {
    static const double leads[] = {0, 1, 0, 1, 0, 1, 0, 1};
    const vec lead = vload(leads);
    for (eqk_size i = 0; i < n; i += LANES) {
        const vec quarters = vmul(vdiv(vload(x + i), vset(period)), vset(4));
        const vec halves = vround(vmul(vadd(quarters, lead), vset(0.5)));
        const vec rest = vadd(quarters, vfma(halves, vset(-2), lead));
        vstore(x + i, vsine(vmul(rest, vset(1.5707963267948966)), halves));
    }
}
