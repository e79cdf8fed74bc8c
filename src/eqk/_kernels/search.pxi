# The search for the ratio λ of greatest evidence, given a spectrum.

cdef double FLAT = log(1e13)
cdef double GRID_STEP = 0.5
cdef double LOG_RANGE = 690


cdef struct Profile:
    const double* s2
    const double* c2
    size count
    double rest, nu, beta, alpha


cdef inline double precision(const Profile* p, double ratio, double misfit) noexcept nogil:
    if p.beta:
        return p.beta
    return p.alpha / ratio if p.alpha else p.nu / misfit


cdef double deviance(const Profile* p, double x) noexcept nogil:
    cdef double odds, beta, total = 0, misfit = p.rest, ratio = exp(x)
    cdef size i
    for i in range(p.count):
        odds = p.s2[i] / ratio
        misfit += p.c2[i] / (1 + odds)
        total += log1p(odds)
    beta = precision(p, ratio, misfit)
    return total + (beta * misfit - p.nu * log(beta))


cdef double slope(const Profile* p, double x) noexcept nogil:
    cdef double shrunk, kept, dof = 0, rss = 0, cost = 0, ratio = exp(x)
    cdef size i
    for i in range(p.count):
        shrunk, kept = ratio / (ratio + p.s2[i]), p.s2[i] / (ratio + p.s2[i])
        dof += kept
        rss += shrunk * shrunk * p.c2[i]
        cost += shrunk * kept * p.c2[i]
    if p.alpha:
        return p.nu - dof - p.alpha / ratio * (p.rest + rss)
    return precision(p, ratio, p.rest + rss + cost) * cost - dof


cdef (double, double) limits(const Profile* p) noexcept nogil:
    cdef double least = INFINITY, most = 0, largest = -INFINITY, explained = 0, total = 0
    cdef double low, high
    cdef bint interpolates = p.count >= p.nu
    cdef size i
    for i in range(p.count):
        least, most = min(least, p.s2[i]), max(most, p.s2[i])
        largest = max(largest, log(p.c2[i]) - log(p.s2[i]))
        explained += p.c2[i]
    if p.alpha:
        low = log(p.rest / p.nu) + log(p.alpha) - 1
        high = log(p.rest + explained) + log(p.alpha) + 1
        if interpolates:
            low = min(max(low, log(least) - FLAT), high - 1)
    elif interpolates and not p.beta:
        low, high = log(least) - FLAT, log(most) + FLAT
    else:
        if isfinite(largest):
            for i in range(p.count):
                total += exp(log(p.c2[i]) - log(p.s2[i]) - largest)
            largest += log(total)
        low = min(log(least), log(1 / p.beta if p.beta else p.rest / p.nu) - largest) - 3
        high = log(most) + FLAT
    return max(low, -LOG_RANGE), min(high, LOG_RANGE)


cdef double polish(const Profile* p, double low, double high, double before,
                   double after) noexcept nogil:
    cdef double middle, found
    for _ in range(20):
        middle = 0.5 * (low + high)
        found = slope(p, middle)
        if found >= 0:
            high, after = middle, found
        else:
            low, before = middle, found
    return low + (high - low) * before / (before - after) if isfinite(before - after) else low


cdef inline bint beats(double value, double best) noexcept nogil:
    return value + 1e-11 + 4 * EPSILON * fabs(value) < best or (isnan(best) and not isnan(value))


def search_ratio(const double[::1] s2, const double[::1] c2, double rest, double nu, double beta,
                 double alpha):
    s2 = input_vector("s2", s2, s2.shape[0])
    c2 = input_vector("c2", c2, s2.shape[0])
    cdef Profile p = Profile(NULL, NULL, s2.shape[0], rest, nu, beta, alpha)
    cdef double low, high, at, best, x, value, before, after, candidate
    if p.count:
        p.s2, p.c2 = &s2[0], &c2[0]
    with nogil:
        low, high = limits(&p)
        at, best = high, deviance(&p, high)
        if beats(deviance(&p, low), best):
            at, best = low, deviance(&p, low)
        x, after = low, slope(&p, low)
        while x < high:
            x += GRID_STEP
            before, after = after, slope(&p, x)
            if before < 0 <= after:
                candidate = polish(&p, x - GRID_STEP, x, before, after)
                value = deviance(&p, candidate)
                if beats(value, best):
                    at, best = candidate, value
    return at, low, high
