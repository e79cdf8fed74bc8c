/* The working model of each likelihood. twins/links.py has the formulas, and explains the limits.
 * The work is cut into short loops, since one long chain would leave the processor idle. */

#define FURTHEST 300
#define FURTHEST_PROBIT 1e100
#define LEAST_INFORMATION 1e-100
#define LONGEST_RESIDUAL 1e8

enum { LOGIT, PROBIT, COUNT, GAMMA }; /* block.Likelihood */

/* Meanwhile fetch the next block: `ahead.bytes` holds the stride that covers it in four loops. */
INLINE void fetch_three(eqk_ahead *ahead) {
    UNROLL for (int i = 0; i < 3; i++) PREFETCH(ahead->address += ahead->bytes);
}
#define EACH_VECTOR for (eqk_size r = 0; r < n; r += LANES, fetch_three(&w->ahead))

/* Each of the next four writes the score, the information and half the deviance, at weight 1 and
 * without the terms in y log(y). In the first two, `usual` is the share that has the likelier
 * outcome, and `rest` has the other. */

INLINE void logit_terms(eqk_rows *w, eqk_size n) {
    EACH_VECTOR {
        const vec eta = vload(w->eta + r);
        vstore(w->deviance + r, vexp_above(vmin(eta, vnegative(eta)), -705));
    }
    EACH_VECTOR {
        const vec eta = vload(w->eta + r), y = vload(w->y + r), other = vsub(vset(1), y);
        const vec odds = vload(w->deviance + r);
        const vec likely = vdiv(vset(1), vadd(vset(1), odds)), rare = vmul(odds, likely);
        const vec one = vbelow(eta, vset(0), rare, likely);
        const vec zero = vbelow(eta, vset(0), likely, rare);
        vstore(w->score + r, vsub(vmul(y, zero), vmul(other, one)));
        vstore(w->information + r, vmul(likely, rare));
    }
    EACH_VECTOR {
        const vec eta = vload(w->eta + r), y = vload(w->y + r);
        const vec rest = vbelow(eta, vset(0), y, vsub(vset(1), y));
        vstore(w->deviance + r, vfma(rest, vmagnitude(eta), vlog_plus(vload(w->deviance + r), 1)));
    }
}

INLINE void probit_terms(eqk_rows *w, eqk_size n, int observed) {
    double tails[EQK_MOST_ROWS], hazards[EQK_MOST_ROWS];
#define DISTANCE vmin(vmagnitude(vload(w->eta + r)), vset(FURTHEST_PROBIT))
    EACH_VECTOR vstore(tails + r, vdensity(DISTANCE));
    EACH_VECTOR vstore(hazards + r, vhazard_excess(DISTANCE));
    EACH_VECTOR {
        const vec eta = vload(w->eta + r), y = vload(w->y + r), other = vsub(vset(1), y);
        const vec usual = vbelow(eta, vset(0), other, y), rest = vbelow(eta, vset(0), y, other);
        const vec a = DISTANCE, density = vload(tails + r), excess = vload(hazards + r);
        const vec hazard = vadd(a, excess), tail = vdiv(density, hazard);
        const vec slope = vdiv(density, vsub(vset(1), tail));
        const vec out = vmul(usual, slope), in = vmul(rest, hazard);
        vstore(w->score + r, vbelow(eta, vset(0), vsub(in, out), vsub(out, in)));
        vstore(w->information + r,
               observed ? vfma(out, vadd(slope, a), vmul(in, excess)) : vmul(slope, hazard));
        vstore(tails + r, vnegative(tail));
        vstore(hazards + r, vmul(hazard, vset(2.5066282746310007))); /* sqrt(2 pi) */
    }
    EACH_VECTOR vstore(tails + r, vlog_plus(vload(tails + r), 1));
    EACH_VECTOR {
        const vec eta = vload(w->eta + r), y = vload(w->y + r), other = vsub(vset(1), y);
        const vec usual = vbelow(eta, vset(0), other, y), rest = vbelow(eta, vset(0), y, other);
        const vec a = DISTANCE;
        const vec surprise = vfma(vmul(a, vset(0.5)), a, vlog_plus(vload(hazards + r), 0));
        vstore(w->deviance + r, vsub(vmul(rest, surprise), vmul(usual, vload(tails + r))));
    }
#undef DISTANCE
}

INLINE void count_terms(eqk_rows *w, eqk_size n, int observed, double excess) {
#define CUT vmin(vmax(vload(w->eta + r), vset(-FURTHEST)), vset(FURTHEST))
    const vec k = vset(excess), theta = vset(excess ? 1 / excess : 0);
    EACH_VECTOR vstore(w->information + r, vexp_normal(CUT));
    EACH_VECTOR {
        const vec y = vload(w->y + r), mean = vload(w->information + r);
        vec score = vsub(y, mean), gap = score;
        if (excess) { /* gap takes the log of a ratio, turned so that it is at least 1 */
            const vec damping = vdiv(vset(1), vfma(k, mean, vset(1)));
            const vec rise = vdiv(vmul(k, vmagnitude(score)), vfma(k, vmin(y, mean), vset(1)));
            const vec size = vmul(vadd(y, theta), vlog_plus(rise, 1));
            const vec expected = vmul(mean, damping);
            gap = vbelow(y, mean, vnegative(size), size);
            score = vmul(score, damping);
            vstore(w->information + r,
                   observed ? vmul(expected, vmul(vfma(k, y, vset(1)), damping)) : expected);
        }
        vstore(w->score + r, score);
        vstore(w->deviance + r, vnegative(vfma(y, CUT, gap)));
    }
#undef CUT
}

INLINE void gamma_terms(eqk_rows *w, eqk_size n, int observed) {
    EACH_VECTOR vstore(w->deviance + r, vlog(vload(w->y + r)));
    EACH_VECTOR {
        const vec log_y = vload(w->deviance + r), eta = vload(w->eta + r), y = vload(w->y + r);
        const vec gap = vsub(log_y, eta), log_ratio = vmin(gap, vset(FURTHEST));
        const vec rough = vexp_above(log_ratio, -FURTHEST), part = vsub(log_y, gap);
        const vec rounding = vadd(vsub(log_y, vadd(gap, part)), vsub(part, eta)); /* of gap */
        const vec lost = vbelow(gap, vset(FURTHEST), rounding, vset(0));
        const vec ratio = vfma(rough, lost, rough), over = vsub(rough, vset(1));
        const vec deviance = vfma(over, lost, vsub(over, log_ratio));
        vstore(w->score + r, vbelow(y, vset(0), vset(NAN), vsub(ratio, vset(1))));
        vstore(w->information + r, observed ? ratio : vset(1));
        vstore(w->deviance + r, vbelow(vset(0), y, deviance, vset(INFINITY)));
    }
}

INLINE vec vx_log_x(vec x) { return vbelow(x, vset(0), vset(NAN), vmul(x, vlog(x))); }

INLINE void add_entropy(eqk_rows *w, eqk_size n, int is_share) {
    EACH_VECTOR {
        const vec y = vload(w->y + r);
        const vec entropy = is_share ? vadd(vx_log_x(y), vx_log_x(vsub(vset(1), y))) : vx_log_x(y);
        vstore(w->deviance + r, vadd(entropy, vload(w->deviance + r)));
    }
}

/* From those terms to the weighted ones, the working target and the totals. */
INLINE int finish_terms(eqk_link link, int observed, eqk_rows *w, eqk_size n, eqk_totals *totals) {
    const vec none = vset(0), one = vset(1), least_weight = vset(link.has_y ? 0 : INFINITY);
    vec deviance = none, squares = none, raised = none, flaw = none;
    EACH_VECTOR {
        const vec weight = vload(w->weight + r);
        const vec score = vbelow(least_weight, weight, vload(w->score + r), none);
        const vec half = vbelow(least_weight, weight, vload(w->deviance + r), none);
        const vec size = vmagnitude(score), own = vmul(weight, vadd(half, half));
        const vec seen = vbelow(size, vset(1e-150), none, score); /* whose square is normal */
        vec information = vmax(vload(w->information + r), vset(LEAST_INFORMATION));
        if (observed) {
            const vec least = vmul(vmagnitude(seen), vset(1 / LONGEST_RESIDUAL));
            raised = vadd(raised, vbelow(information, least, one, none));
            information = vmax(information, least);
        }
        const vec target = vadd(vload(w->target + r), vdiv(score, information));
        flaw = vor(flaw, vsub(target, target));
        deviance = vadd(deviance, own);
        squares = vfma(vmul(weight, seen), seen, squares);
        vstore(w->target + r, target);
        vstore(w->weight + r, vmul(weight, information));
        vstore(w->deviance + r, own);
        vstore(w->score + r, vmul(weight, score));
    }
    totals->deviance += vsum(deviance);
    totals->squares += vsum(squares);
    totals->n_raised += (eqk_size)vsum(raised);
    return vsum(flaw) != 0;
}

/* Find eta, the deep rows and the move of the others. Return whether each target is 0 or 1. */
INLINE int place_rows(eqk_link link, eqk_rows *w, eqk_size n, eqk_totals *totals) {
    const vec none = vset(0), one = vset(1);
    const vec low = vset(link.low), high = vset(link.has_y ? link.high : INFINITY);
    vec deep = none, move = none, fraction = none;
    EACH_VECTOR {
        const vec counts = vbelow(none, vload(w->weight + r), one, none);
        const vec y = link.has_y ? vbelow(none, counts, vload(w->y + r), one) : one;
        const vec eta = vadd(vload(w->target + r), vload(w->offset + r));
        const vec from_zero = vmagnitude(y), from_one = vmagnitude(vsub(y, one));
        const vec is_deep = vor(vbelow(none, from_zero, none, vbelow(eta, low, counts, none)),
                                vbelow(none, from_one, none, vbelow(high, eta, counts, none)));
        deep = vadd(deep, is_deep);
        move = vmax(move, vbelow(is_deep, counts, vmagnitude(vload(w->move + r)), none));
        fraction = vmax(fraction, vmin(from_zero, from_one));
        vstore(w->y + r, y);
        vstore(w->eta + r, eta);
    }
    double moves[LANES];
    vstore(moves, move);
    for (int i = 0; i < LANES; i++) totals->move = MAX(totals->move, moves[i]);
    totals->n_deep += (eqk_size)vsum(deep);
    return vsum(fraction) == 0;
}

KERNEL int working(const eqk_link *link, const eqk_rows *rows, eqk_size n, eqk_totals *totals) {
    eqk_rows own = *rows, *w = &own;
    w->ahead.bytes /= 4 * 3 * vectors_for(n, LANES);
    for (; n % LANES; n++) w->weight[n] = w->target[n] = 0;
    const int is_binary = place_rows(*link, w, n, totals);
    switch (link->likelihood) {
    case LOGIT: logit_terms(w, n); break;
    case PROBIT: probit_terms(w, n, link->observed); break;
    case COUNT: count_terms(w, n, link->observed, link->excess); break;
    default: gamma_terms(w, n, link->observed);
    }
    if (!is_binary && link->likelihood != GAMMA) add_entropy(w, n, link->likelihood != COUNT);
    if (link->observed) return finish_terms(*link, 1, w, n, totals);
    return finish_terms(*link, 0, w, n, totals);
}
