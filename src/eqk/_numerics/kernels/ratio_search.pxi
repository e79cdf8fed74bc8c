# The search for the ratio λ of greatest evidence, given a spectrum.

cdef double FLAT = log(1e13)
cdef double GRID_STEP = 0.5
cdef double LOG_RANGE = 690


cdef struct Profile:
    const double* s2  # (count,)
    const double* c2  # (count, targets)
    const double* rests  # (targets,)
    double* misfits  # (targets,), scratch
    double* costs  # (targets,), scratch
    size count, targets
    double nu, beta, alpha


cdef inline double precision(const Profile* p, double ratio, double misfit) noexcept nogil:
    if p.beta:
        return p.beta
    return p.alpha / ratio if p.alpha else p.nu / misfit


cdef double shrink(const Profile* p, double ratio) noexcept nogil:
    """Fill in each target's Q and the cost that it is judged by, and return the dof."""
    cdef double shrunk, kept, share, dof = 0
    cdef const double* c2
    cdef size i, t
    for t in range(p.targets):
        p.misfits[t], p.costs[t] = p.rests[t], 0
    for i in range(p.count):
        shrunk, kept = ratio / (ratio + p.s2[i]), p.s2[i] / (ratio + p.s2[i])
        dof += kept
        share = shrunk * shrunk if p.alpha else shrunk * kept  # of the RSS, or of the penalty
        c2 = p.c2 + i * p.targets
        if p.targets == 1:  # entering a vectorised loop would cost more than its one step
            p.misfits[0] += shrunk * c2[0]
            p.costs[0] += share * c2[0]
            continue
        for t in range(p.targets):
            p.misfits[t] += shrunk * c2[t]
            p.costs[t] += share * c2[t]
    return dof


cdef double deviance(const Profile* p, double x) noexcept nogil:
    cdef double beta, volume = 0, total = 0, ratio = exp(x)
    cdef size i, t
    for i in range(p.count):
        volume += log1p(p.s2[i] / ratio)
    shrink(p, ratio)
    for t in range(p.targets):
        beta = precision(p, ratio, p.misfits[t])
        total += beta * p.misfits[t] - p.nu * log(beta)
    return volume + total / p.targets


cdef double slope(const Profile* p, double x) noexcept nogil:
    cdef double total = 0, ratio = exp(x)
    cdef double dof = shrink(p, ratio)
    cdef size t
    if p.alpha:
        for t in range(p.targets):
            total += p.rests[t] + p.costs[t]
        return p.nu - dof - p.alpha / ratio * (total / p.targets)
    for t in range(p.targets):
        total += precision(p, ratio, p.misfits[t]) * p.costs[t]
    return total / p.targets - dof


cdef (double, double) limits(const Profile* p) noexcept nogil:
    cdef double least = INFINITY, most = 0, rest = 0, explained = 0, variance, low, high
    cdef bint interpolates = p.count >= p.nu
    cdef size i, t
    for i in range(p.count):
        least, most = min(least, p.s2[i]), max(most, p.s2[i])
    if p.alpha:
        for t in range(p.targets):
            rest += p.rests[t] / p.targets
        for i in range(p.count * p.targets):
            explained += p.c2[i] / p.targets
        low = log(rest / p.nu) + log(p.alpha) - 1
        high = log(rest + explained) + log(p.alpha) + 1
        if interpolates:
            low = min(max(low, log(least) - FLAT), high - 1)
    elif interpolates and not p.beta:
        low, high = log(least) - FLAT, log(most) + FLAT
    else:
        for t in range(p.targets):
            p.costs[t] = 0
        for i in range(p.count):
            for t in range(p.targets):
                p.costs[t] += p.c2[i * p.targets + t] * (least / p.s2[i])
        low = 0
        for t in range(p.targets):
            variance = 1 / p.beta if p.beta else p.rests[t] / p.nu
            low = min(low, log(variance) - log(p.costs[t]))
        low, high = log(least) + low - 3, log(most) + FLAT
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


def search_ratio(const double[::1] s2, const double[:, ::1] c2, const double[::1] rests, double nu,
                 double beta, double alpha):
    cdef size count = s2.shape[0], targets = rests.shape[0]
    s2 = input_vector("s2", s2, count)
    c2 = input_matrix("c2", c2, count, targets)
    rests = input_vector("rests", rests, targets)
    require(targets > 0, "there must be a target")
    cdef double[::1] scratch = numpy.empty(2 * targets)
    cdef Profile p = Profile(NULL, NULL, &rests[0], &scratch[0], &scratch[targets], count, targets,
                             nu, beta, alpha)
    cdef double low, high, at, best, x, value, before, after, candidate
    if count:
        p.s2, p.c2 = &s2[0], &c2[0, 0]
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
