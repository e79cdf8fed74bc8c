# M by M algebra in double-double: merging, multiplying and factoring Gram matrices.

cdef struct Pair:
    double hi, lo


cdef inline Pair multiply_add(Pair a, Pair b, Pair c) noexcept nogil:
    simd.precise_axpy(a.hi, a.lo, &b.hi, &b.lo, &c.hi, &c.lo, 1)
    return c


cdef inline Pair negative_reciprocal(Pair a) noexcept nogil:
    cdef double guess = -1 / a.hi
    return Pair(guess, guess * multiply_add(Pair(guess, 0), a, Pair(1, 0)).hi)


def merge(double[:, ::1] hi, double[:, ::1] lo, const double[::1] shift,
          const double[:, ::1] other_hi, const double[:, ::1] other_lo,
          const double[::1] other_shift):
    # Moving z by d adds d u' + u d' to its Gram matrix g, where u = g[0] + g[0, 0] d / 2.
    cdef size i, order = hi.shape[0]
    check_output_matrix("hi", hi, order, order)
    check_output_matrix("lo", lo, order, order)
    require(order > 0, "a Gram matrix must have the constant's column")
    shift = input_vector("shift", shift, order)
    other_hi = input_matrix("other_hi", other_hi, order, order)
    if other_lo is not None:
        other_lo = input_matrix("other_lo", other_lo, order, order)
    other_shift = input_vector("other_shift", other_shift, order)
    cdef Arena arena = Arena()
    cdef double* zeros = arena.doubles(5 * order)
    cdef double* d_hi = zeros + order
    cdef double* d_lo = zeros + 2 * order
    cdef double* u_hi = zeros + 3 * order
    cdef double* u_lo = zeros + 4 * order
    cdef const double* rest = <const double*>zeros if other_lo is None else &other_lo[0, 0]
    cdef size rest_step = 0 if other_lo is None else order
    cdef bint moved = False
    with nogil:
        for i in range(order):
            d_hi[i], u_hi[i], u_lo[i] = other_shift[i], other_hi[0, i], rest[i]
            moved |= shift[i] != other_shift[i]
        simd.precise_axpy(-1, 0, &shift[0], zeros, d_hi, d_lo, order)
        simd.precise_axpy(0.5 * other_hi[0, 0], 0.5 * rest[0], d_hi, d_lo, u_hi, u_lo, order)
        for i in range(order):
            simd.precise_axpy(1, 0, &other_hi[i, 0], rest + i * rest_step,
                              &hi[i, 0], &lo[i, 0], order)
            if d_hi[i] != 0:
                simd.precise_axpy(d_hi[i], d_lo[i], u_hi, u_lo, &hi[i, 0], &lo[i, 0], order)
            if moved:
                simd.precise_axpy(u_hi[i], u_lo[i], d_hi, d_lo, &hi[i, 0], &lo[i, 0], order)


def precise_product(const double[:, ::1] hi, const double[:, ::1] lo, const double[::1] vector,
                    double[::1] out):
    cdef size i, order = hi.shape[0]
    hi = input_matrix("hi", hi, order, order)
    lo = input_matrix("lo", lo, order, order)
    vector = input_vector("vector", vector, order)
    check_output_vector("out", out, order)
    cdef Arena arena = Arena()
    cdef double* rest = arena.doubles(order)
    with nogil:
        memset(&out[0], 0, order * sizeof(double))
        for i in range(order):
            simd.precise_axpy(vector[i], 0, &hi[i, 0], &lo[i, 0], &out[0], rest, order)


cdef inline void swap(double* values, size a, size b) noexcept nogil:
    values[a], values[b] = values[b], values[a]


def precise_root(const double[:, ::1] hi, const double[:, ::1] lo, const double[::1] floor,
                 double[:, ::1] root):
    # Left-looking LDL', with rows of D L' kept in pivot order.
    cdef size i, j, best, rank = 0, order = hi.shape[0]
    hi = input_matrix("hi", hi, order, order)
    lo = input_matrix("lo", lo, order, order)
    floor = input_vector("floor", floor, order)
    check_output_matrix("root", root, order, order)
    cdef Arena arena = Arena()
    cdef double* u_hi = arena.doubles(order * order)
    cdef double* u_lo = arena.doubles(order * order)
    cdef Pair* left = <Pair*>arena.take(order, sizeof(Pair))  # by column, what no row explains
    cdef Pair* inverse = <Pair*>arena.take(order, sizeof(Pair))
    cdef size* column = <size*>arena.take(order, sizeof(size))
    cdef Pair entry, factor, zero = Pair(0, 0)
    cdef double most, pivot
    with nogil:
        for j in range(order):
            column[j], left[j] = j, Pair(hi[j, j], lo[j, j])
        while rank < order:
            best, most = -1, 1
            for j in range(rank, order):
                if left[column[j]].hi > most * floor[column[j]]:
                    best, most = j, left[column[j]].hi / floor[column[j]]
            if best < 0:
                break
            column[rank], column[best] = column[best], column[rank]
            for j in range(rank, order):
                u_hi[rank * order + j] = hi[column[rank], column[j]]
                u_lo[rank * order + j] = lo[column[rank], column[j]]
            for i in range(rank):
                swap(u_hi + i * order, rank, best)
                swap(u_lo + i * order, rank, best)
                entry = Pair(u_hi[i * order + rank], u_lo[i * order + rank])
                factor = multiply_add(entry, inverse[i], zero)
                if factor.hi != 0:
                    simd.precise_axpy(factor.hi, factor.lo,
                                      u_hi + i * order + rank, u_lo + i * order + rank,
                                      u_hi + rank * order + rank, u_lo + rank * order + rank,
                                      order - rank)
            inverse[rank] = negative_reciprocal(left[column[rank]])
            pivot = sqrt(left[column[rank]].hi)
            for j in range(rank, order):
                entry = Pair(u_hi[rank * order + j], u_lo[rank * order + j])
                factor = multiply_add(entry, inverse[rank], zero)
                left[column[j]] = multiply_add(factor, entry, left[column[j]])
                root[rank, column[j]] = entry.hi / pivot
            rank += 1
    return rank
