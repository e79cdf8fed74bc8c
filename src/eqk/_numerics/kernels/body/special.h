/* The logarithm and the normal distribution. None of these makes a subnormal number. */

INLINE vec vnegative(vec x) { return vsub(vset(0), x); }

/* exp(x), or 0 below `least`. */
INLINE vec vexp_above(vec x, double least) {
    return vbelow(x, vset(least), vset(0), vexp(vmax(x, vset(least))));
}

/* log(x + one), where `one` is 0 or 1 and the sum, which is not rounded, lies within 2^+-1000.
 * The sum is 2^n (1 + f), and log(1 + f) = 2 atanh(f / (2 + f)). */
INLINE vec vlog_plus(vec x, double one) {
    static const double taylor[] = {
        2 / 19., 2 / 17., 2 / 15., 2 / 13., 2 / 11., 2 / 9., 2 / 7., 2 / 5., 2 / 3., 2};
    const vec biased = vtop(vfma(x, vset(1.4142135623730951), vset(one * 1.4142135623730951)));
    const vec n = vsub(vor(biased, vset(0x1p52)), vset(0x1p52 + 1023));
    const vec down = vpower_of_two(vnegative(n));
    const vec f = vfma(x, down, one ? vsub(down, vset(1)) : vset(-1));
    const vec s = vdiv(f, vadd(f, vset(2))), size = vmax(vmagnitude(s), vset(1e-30));
    return vfma(n, vset(0.6931471805599453), vmul(s, vpolynomial(vmul(size, size), taylor, 10)));
}

/* log(x), for any positive x. It is finite at 0, so that x log(x) is 0 there. */
INLINE vec vlog(vec x) {
    const vec n = vbelow(x, vset(1e-200), vset(-512), vbelow(x, vset(1e200), vset(0), vset(512)));
    const vec inside = vmax(vmul(x, vpower_of_two(vnegative(n))), vset(1e-200));
    return vfma(n, vset(0.6931471805599453), vlog_plus(inside, 0));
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
    const vec square = vmul(u, u);
    vec odd = vset(fit[0]), even = vset(fit[1]); /* two short chains */
    for (size_t i = 2; i < sizeof fit / sizeof *fit; i += 2) {
        odd = vfma(odd, square, vset(fit[i]));
        even = vfma(even, square, vset(fit[i + 1]));
    }
    return vmul(vfma(odd, u, even), t);
}
