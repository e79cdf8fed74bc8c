# Each level's own small least-squares problem.


cdef inline double inverse_or_zero(double value) noexcept nogil:
    return 1 / value if value != 0 else 0


cdef inline void rotate_in(double* top, double* row, size count) noexcept nogil:
    """Rotate a row into a triangle. Both are `2 count` wide, and the row's first half is spent."""
    cdef size j, k
    cdef double length, inverse, cosine, sine, own
    for j in range(count):
        if row[j] != 0:
            length = sqrt(top[j] * top[j] + row[j] * row[j])
            inverse = inverse_or_zero(length)
            cosine, sine = top[j] * inverse + (length == 0), row[j] * inverse
            top[j] = length
            for k in range(j + 1, 2 * count):
                own = top[k]
                top[k], row[k] = cosine * own + sine * row[k], cosine * row[k] - sine * own
        top += 2 * count


def rotate_levels(unit, pivots, penalty, is_free, triangle, root, gain, leftover):
    require(numpy.ndim(penalty) == 2, "penalty must be (slots, levels)")
    cdef size count = len(penalty), n_levels = len(numpy.transpose(penalty))
    for array in (pivots, is_free):
        require(numpy.shape(array) == (count, n_levels), "each vector must be (slots, levels)")
    for array in (unit, triangle, root, gain, leftover):
        require(numpy.shape(array) == (count, count, n_levels), "a matrix must suit the vectors")
    for array in (triangle, root, gain, leftover):
        require(numpy.asarray(array).flags.aligned, "an output must be aligned")
    cdef const double[:, :, :] units = numpy.require(unit, requirements="A")
    cdef const double[:, :] squares = numpy.require(pivots, requirements="A")
    cdef const double[:, :] penalties = numpy.require(penalty, requirements="A")
    cdef const unsigned char[:, :] are_free = is_free
    cdef double[:, :, :] triangles = triangle, roots = root, gains = gain, leftovers = leftover
    cdef Arena arena = Arena()
    cdef size g, i, j, k, ld = 2 * count
    cdef double* top = arena.doubles(count * ld)
    cdef double* row = arena.doubles(ld)
    cdef double length, inverse, total
    with nogil:
        for g in range(n_levels):
            for i in range(count):
                for j in range(ld):
                    top[i * ld + j] = sqrt(penalties[i, g]) if i == j and are_free[i, g] else 0
            for i in range(count):
                length = sqrt(squares[i, g])
                for j in range(count):
                    row[j] = length * units[i, j, g] if are_free[j, g] else 0
                    row[count + j] = inverse_or_zero(length) if i == j else 0
                rotate_in(top, row, count)
                for j in range(count):
                    leftovers[i, j, g] = row[count + j]
            for i in range(count - 1, -1, -1):
                inverse = inverse_or_zero(top[i * ld + i])
                for j in range(count):
                    triangles[i, j, g], total = top[i * ld + j], 1 if i == j else 0
                    for k in range(i + 1, j + 1):
                        total -= top[i * ld + k] * roots[k, j, g]
                    roots[i, j, g] = inverse * total
                for j in range(count):
                    total = 0
                    for k in range(i, count):
                        total += roots[i, k, g] * top[k * ld + count + j]
                    gains[i, j, g] = total
