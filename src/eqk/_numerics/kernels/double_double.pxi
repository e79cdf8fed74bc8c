# M by M algebra in double-double: merging, multiplying and factoring Gram matrices.
#
# Each has a square for the inputs and the first target. Then comes a row for each later target: its
# products with the inputs, and last its own sum of squares.

cdef struct Pair:
    double hi, lo


cdef inline Pair multiply_add(Pair a, Pair b, Pair c) noexcept nogil:
    simd.precise_axpy(a.hi, a.lo, &b.hi, &b.lo, &c.hi, &c.lo, 1)
    return c


cdef inline Pair negative_reciprocal(Pair a) noexcept nogil:
    cdef double guess = -1 / a.hi
    return Pair(guess, guess * multiply_add(Pair(guess, 0), a, Pair(1, 0)).hi)


cdef int check_layout(const double[:, ::1] hi) except -1:
    if hi is None:
        refuse(TypeError, "hi", "the type ndarray", None)
    return require(2 <= hi.shape[1] <= hi.shape[0], "a Gram matrix has a constant and a target")


def merge(double[:, ::1] hi, double[:, ::1] lo, const double[::1] shift,
          const double[:, ::1] other_hi, const double[:, ::1] other_lo,
          const double[::1] other_shift, double factor=1.0):
    # Moving z by d adds d u' + u d' to its Gram matrix g, where u = g[0] + g[0, 0] d / 2.
    check_layout(hi)
    cdef size i, width, columns = hi.shape[0], order = hi.shape[1], depth = order - 1
    check_output_matrix("hi", hi, columns, order)
    check_output_matrix("lo", lo, columns, order)
    shift = input_vector("shift", shift, columns)
    other_hi = input_matrix("other_hi", other_hi, columns, order)
    if other_lo is not None:
        other_lo = input_matrix("other_lo", other_lo, columns, order)
    other_shift = input_vector("other_shift", other_shift, columns)
    cdef Arena arena = Arena()
    cdef double* zeros = arena.doubles(5 * columns)
    cdef double* d_hi = zeros + columns
    cdef double* d_lo = zeros + 2 * columns
    cdef double* u_hi = zeros + 3 * columns
    cdef double* u_lo = zeros + 4 * columns
    cdef const double* rest = <const double*>zeros if other_lo is None else &other_lo[0, 0]
    cdef size rest_step = 0 if other_lo is None else order
    cdef bint moved = False
    cdef Pair first
    with nogil:
        for i in range(columns):
            first = Pair(other_hi[i, 0], rest[i * rest_step])
            if factor != 1:
                first = multiply_add(Pair(factor, 0), first, Pair(0, 0))
            d_hi[i], u_hi[i], u_lo[i] = other_shift[i], first.hi, first.lo
            moved |= shift[i] != other_shift[i]
        simd.precise_axpy(-1, 0, &shift[0], zeros, d_hi, d_lo, columns)
        simd.precise_axpy(0.5 * u_hi[0], 0.5 * u_lo[0], d_hi, d_lo, u_hi, u_lo, columns)
        for i in range(columns):
            width = order if i < order else depth
            simd.precise_axpy(factor, 0, &other_hi[i, 0], rest + i * rest_step,
                              &hi[i, 0], &lo[i, 0], order)
            if d_hi[i] != 0:
                simd.precise_axpy(d_hi[i], d_lo[i], u_hi, u_lo, &hi[i, 0], &lo[i, 0], width)
            if moved:
                simd.precise_axpy(u_hi[i], u_lo[i], d_hi, d_lo, &hi[i, 0], &lo[i, 0], width)
            if i >= order:
                simd.precise_axpy(2 * d_hi[i], 2 * d_lo[i], u_hi + i, u_lo + i,
                                  &hi[i, depth], &lo[i, depth], 1)


def precise_product(const double[:, ::1] hi, const double[:, ::1] lo, const double[:, ::1] vectors,
                    double[:, ::1] out):
    check_layout(hi)
    cdef size i, j, columns = hi.shape[0], depth = hi.shape[1] - 1
    hi = input_matrix("hi", hi, columns, depth + 1)
    lo = input_matrix("lo", lo, columns, depth + 1)
    vectors = input_matrix("vectors", vectors, columns - depth, depth)
    check_output_matrix("out", out, columns - depth, depth)
    cdef Arena arena = Arena()
    cdef double* rest = arena.doubles(depth)
    with nogil:
        for j in range(columns - depth):
            for i in range(depth):
                out[j, i], rest[i] = hi[depth + j, i], lo[depth + j, i]
            for i in range(depth):
                simd.precise_axpy(-vectors[j, i], 0, &hi[i, 0], &lo[i, 0], &out[j, 0], rest, depth)


cdef inline void swap(double* values, size a, size b) noexcept nogil:
    values[a], values[b] = values[b], values[a]


def precise_root(const double[:, ::1] hi, const double[:, ::1] lo, const double[::1] floor,
                 double[:, ::1] root, double[::1] rests):
    # Left-looking LDL', with rows of D L' kept in pivot order.
    check_layout(hi)
    cdef size i, j, best, rank = 0, order = hi.shape[0], depth = hi.shape[1] - 1
    hi = input_matrix("hi", hi, order, depth + 1)
    lo = input_matrix("lo", lo, order, depth + 1)
    floor = input_vector("floor", floor, depth)
    check_output_matrix("root", root, depth, order)
    check_output_vector("rests", rests, order - depth)
    cdef Arena arena = Arena()
    cdef double* u_hi = arena.doubles(depth * order)
    cdef double* u_lo = arena.doubles(depth * order)
    cdef Pair* left = <Pair*>arena.take(order, sizeof(Pair))  # by column, what no row explains
    cdef Pair* inverse = <Pair*>arena.take(depth, sizeof(Pair))
    cdef size* column = <size*>arena.take(order, sizeof(size))
    cdef Pair entry, factor, zero = Pair(0, 0)
    cdef double most, pivot
    with nogil:
        for j in range(order):
            column[j], left[j] = j, Pair(hi[j, min(j, depth)], lo[j, min(j, depth)])
        while rank < depth:
            best, most = -1, 1
            for j in range(rank, depth):
                if left[column[j]].hi > most * floor[column[j]]:
                    best, most = j, left[column[j]].hi / floor[column[j]]
            if best < 0:
                break
            column[rank], column[best] = column[best], column[rank]
            for j in range(rank, depth):
                u_hi[rank * order + j] = hi[column[rank], column[j]]
                u_lo[rank * order + j] = lo[column[rank], column[j]]
            for j in range(depth, order):
                u_hi[rank * order + j] = hi[j, column[rank]]
                u_lo[rank * order + j] = lo[j, column[rank]]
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
        for j in range(depth, order):
            rests[j - depth] = left[j].hi
    return rank


cdef void invert_small(size n, const double* r, size ld, double* inverse,
                       double* variances) noexcept nogil:
    """Write the inverse of an upper triangle, and the sum of squares of each of its rows."""
    cdef size i, j, k
    cdef double* row
    for i in range(n):
        row = inverse + i * n
        memset(row, 0, n * sizeof(double))
        row[i], variances[i] = 1, 0
        for k in range(i, n):
            row[k] /= r[k * ld + k]
            variances[i] += row[k] * row[k]
            for j in range(k + 1, n):
                row[j] -= row[k] * r[k * ld + j]


def precise_ridge(const double[:, ::1] hi, const double[:, ::1] lo, const double[::1] penalty,
                  double[:, ::1] root, double[::1] rests, double[:, ::1] mean,
                  double[:, ::1] inverse, double[::1] variances):
    # Right-looking LDL', with the rows of D L' in u.
    check_layout(hi)
    cdef size i, j, at, failed = -1, order = hi.shape[0], depth = hi.shape[1] - 1
    hi = input_matrix("hi", hi, order, depth + 1)
    lo = input_matrix("lo", lo, order, depth + 1)
    penalty = input_vector("penalty", penalty, depth)
    check_output_matrix("root", root, depth, order)
    check_output_vector("rests", rests, order - depth)
    check_output_matrix("mean", mean, depth, order - depth)
    check_output_matrix("inverse", inverse, depth, depth)
    check_output_vector("variances", variances, depth)
    cdef Arena arena = Arena()
    cdef double* u_hi = arena.doubles(depth * order)
    cdef double* u_lo = arena.doubles(depth * order)
    cdef Pair* left = <Pair*>arena.take(order, sizeof(Pair))  # −1/pivot, then the targets' rests
    cdef Pair entry, factor, zero = Pair(0, 0)
    cdef double pivot
    with nogil:
        for j in range(order):
            for i in range(min(j + 1, depth)):
                u_hi[i * order + j], u_lo[i * order + j] = hi[j, i], lo[j, i]
            if j >= depth:
                left[j] = Pair(hi[j, depth], lo[j, depth])
        for i in range(depth):
            at = i * order + i
            entry = multiply_add(Pair(penalty[i], 0), Pair(1, 0), Pair(u_hi[at], u_lo[at]))
            if not (entry.hi > 0 and isfinite(entry.hi)):
                failed = i
                break
            left[i], pivot = negative_reciprocal(entry), sqrt(entry.hi)
            memset(&root[i, 0], 0, i * sizeof(double))
            root[i, i] = pivot
            for j in range(i + 1, order):
                at = i * order + j
                entry = Pair(u_hi[at], u_lo[at])
                factor, root[i, j] = multiply_add(entry, left[i], zero), entry.hi / pivot
                if j >= depth:
                    left[j] = multiply_add(factor, entry, left[j])
                else:
                    simd.precise_axpy(factor.hi, factor.lo, u_hi + at, u_lo + at,
                                      u_hi + j * order + j, u_lo + j * order + j, order - j)
        if failed < 0:
            for i in range(depth - 1, -1, -1):
                at = i * order
                for j in range(depth, order):  # the row's targets become −mean
                    entry = multiply_add(Pair(u_hi[at + j], u_lo[at + j]), left[i], zero)
                    u_hi[at + j], u_lo[at + j], mean[i, j - depth] = entry.hi, entry.lo, -entry.hi
                for j in range(i):
                    simd.precise_axpy(u_hi[j * order + i], u_lo[j * order + i],
                                      u_hi + at + depth, u_lo + at + depth,
                                      u_hi + j * order + depth, u_lo + j * order + depth,
                                      order - depth)
            for j in range(depth, order):
                rests[j - depth] = left[j].hi
            invert_small(depth, &root[0, 0], order, &inverse[0, 0], &variances[0])
    return failed
