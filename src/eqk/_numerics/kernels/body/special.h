/* The logarithm and the normal distribution. None of these makes a subnormal number. */

#define LOG_TWO 0.6931471805599453
#define ROOT_TWO 1.4142135623730951

INLINE vec vnegative(vec x) { return vsub(vset(0), x); }

/* The floor of log2(x), for a positive, normal x. */
INLINE vec voctave(vec x) { return vsub(vor(vtop(x), vset(0x1p52)), vset(0x1p52 + 1023)); }

/* As vpolynomial, for an even count, in half as many dependent steps. */
INLINE vec vtwo_chains(vec x, const double *highest_first, int count) {
    const vec square = vmul(x, x);
    vec odd = vset(highest_first[0]), even = vset(highest_first[1]);
    for (int i = 2; i < count; i += 2) {
        odd = vfma(odd, square, vset(highest_first[i]));
        even = vfma(even, square, vset(highest_first[i + 1]));
    }
    return vfma(odd, x, even);
}

/* exp(x), for |x| <= 705. */
INLINE vec vexp_normal(vec x) {
    const vec biased = vfma(x, vset(1 / LOG_TWO), vset(ROUNDER + 1023));
    const vec r = vless_octaves(x, vsub(biased, vset(ROUNDER + 1023)));
    return vmul(vtwo_chains(r, EXP_TAYLOR, 14), vexponent(biased));
}

/* The same, but 0 for any x below `least`. */
INLINE vec vexp_above(vec x, double least) {
    return vbelow(x, vset(least), vset(0), vexp_normal(vmax(x, vset(least))));
}

/* log(x + one), where `one` is 0 or 1 and the sum, which is not rounded, lies within 2^+-1000.
 * The sum is 2^n (1 + f), and log(1 + f) = 2 atanh(f / (2 + f)). */
INLINE vec vlog_plus(vec x, double one) {
    static const double taylor[] = {
        2 / 19., 2 / 17., 2 / 15., 2 / 13., 2 / 11., 2 / 9., 2 / 7., 2 / 5., 2 / 3., 2};
    const vec n = voctave(vfma(x, vset(ROOT_TWO), vset(one * ROOT_TWO)));
    const vec down = vpower_of_two(vnegative(n));
    const vec f = vfma(x, down, one ? vsub(down, vset(1)) : vset(-1));
    const vec s = vdiv(f, vadd(f, vset(2))), size = vmax(vmagnitude(s), vset(1e-30));
    return vfma(n, vset(LOG_TWO), vmul(s, vtwo_chains(vmul(size, size), taylor, 10)));
}

/* log(x), for any positive x. It is finite at 0, so that x log(x) is 0 there. */
INLINE vec vlog(vec x) {
    const vec n = vbelow(x, vset(1e-200), vset(-512), vbelow(x, vset(1e200), vset(0), vset(512)));
    const vec inside = vmax(vmul(x, vpower_of_two(vnegative(n))), vset(1e-200));
    return vfma(n, vset(LOG_TWO), vlog_plus(inside, 0));
}

/* The normal density at a >= 0, or 0 once it is below 1e-304. The square of `head` is exact. */
INLINE vec vdensity(vec a) {
    static const double taylor[] = {1 / 6., 1 / 2., 1, 1};
    a = vmin(a, vset(40));
    const vec head = vsub(vadd(a, vset(0x1.8p32)), vset(0x1.8p32));
    const vec rest = vmul(vmul(vsub(head, a), vadd(head, a)), vset(0.5));
    const vec most = vexp_above(vmul(vmul(head, head), vset(-0.5)), -700);
    return vmul(vmul(most, vset(0.3989422804014327)), vpolynomial(rest, taylor, 4));
}

/* The normal hazard at a >= 0, less a: sqrt(2 / pi) / erfcx(a / sqrt(2)) - a. The polynomial is
 * mpmath's `chebyfit` of that times a + 5, in u = (a - 5) / (a + 5). */
INLINE vec vhazard_excess(vec a) {
    static const double fit[] = {
        6.518298339179853e-08, -1.7176002904866972e-07, -3.954128891446794e-07,
        1.659931777096505e-06, 8.23370328648332e-08, -7.022722617145764e-06,
        8.231653393999628e-06, 1.2821520542922187e-05, -4.4286638394073616e-05,
        2.304412859553926e-05, 0.00010909378019678742, -0.0002369232354576834,
        -3.7995032224832368e-06, 0.0007603041828120961, -0.0010813220777327094,
        -0.0007880557216475592, 0.004398055696113869, -0.004041601765265638,
        -0.006933591804814905, 0.02223241133187009, -0.014677291898301711, -0.04060626213472945,
        0.11308979128397195, -0.08631347402150004, -0.1849722441526999, 0.7386350010143911,
        -1.404603790452801, 1.865039671258421};
    const vec t = vdiv(vset(1), vadd(a, vset(5))), u = vmul(vsub(a, vset(5)), t);
    return vmul(vtwo_chains(u, fit, sizeof fit / sizeof *fit), t);
}

/* The roots are normal numbers, so their exponents can be added and the rest multiplied. */
KERNEL double roots(double *weight, eqk_size n, double *out) {
    vec octaves = vset(0), product = vset(1);
    for (; n % LANES; n++) weight[n] = 0;
    for (eqk_size r = 0; r < n; r += LANES) {
        const vec root = vsqrt(vload(weight + r)), factor = vbelow(vset(0), root, root, vset(1));
        const vec octave = voctave(vmul(factor, vset(ROOT_TWO)));
        vstore(out + r, root);
        octaves = vadd(octaves, octave);
        product = vmul(product, vmul(factor, vpower_of_two(vnegative(octave))));
    }
    double lanes[LANES], all = 1;
    vstore(lanes, product);
    for (int i = 0; i < LANES; i++) all *= lanes[i];
    return 2 * (log(all) + LOG_TWO * vsum(octaves));
}
