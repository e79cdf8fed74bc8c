# One term's features, from its raw inputs. block.py documents the kinds and their parameters.

cdef enum:
    COPY, POWERS, GAUSSIAN, SIGMOID, FOURIER, COSINES, SPLINE, INDICATOR, CSR, CYCLIC, PRODUCT

cdef struct Term:
    int kind
    size offset, size  # its columns of z
    size place  # its first column of the dense block
    size slot  # its first entry in a sparse row
    size inputs  # raw columns
    size n_strips, n_params
    eqk_strip* strips  # its input, unless that is one of the next two
    const int32_t* codes
    Compressed csr
    const double* params
    bint is_sparse
    size count  # the entries that it makes for each row, unless it is CSR
    bint in_quads  # whether those are runs of four neighbouring columns
    size n_factors
    Term* factors
    eqk_sparse entries  # where a factor, or a dense product, puts them


cdef inline size raw_width(const Term* term) noexcept nogil:
    """Random features take a column of ones after their inputs, for the phases."""
    return term.inputs + (term.kind == COSINES)


cdef void evaluate(const Term* term, double* x, size n, double* out) noexcept nogil:
    """Write a dense term's features for n rows of x to out, padded to a multiple of 8."""
    cdef size r, j, d = raw_width(term), ld = round_up(term.size, 8)
    cdef double power
    cdef const double* p = term.params
    if term.kind == POWERS:
        for r in range(n):
            power = 1
            for j in range(term.size):
                power *= x[r]
                out[r * ld + j] = power
    elif term.kind == GAUSSIAN:
        simd.arguments(x, n, d, p + 1, ld, True, p[0], out)
        simd.exponential(out, n * ld, -0.5, False)
    elif term.kind == SIGMOID:
        for r in range(n):
            for j in range(ld):
                out[r * ld + j] = p[1 + j] - x[r]
        simd.exponential(out, n * ld, p[0], True)
    elif term.kind == FOURIER:
        for r in range(n):  # an exact remainder, so that a large x keeps its phase
            x[r] = fmod(x[r], p[0])
            if fabs(x[r]) > 0.5 * p[0]:
                x[r] -= p[0] if x[r] > 0 else -p[0]
        simd.arguments(x, n, 1, p + 1, ld, False, 1, out)
        simd.harmonics(out, n * ld, p[0])
    else:
        for r in range(n):
            x[r * d + d - 1] = 1
        simd.arguments(x, n, d, p + 1, ld, False, 1, out)
        simd.cosines(out, n * ld, p[0])


cdef int make_room(Arena arena, Term* term, size rows, bint with_columns) except -1:
    """Give a term entries of its own. A dense term's rows are padded as `evaluate` pads them."""
    cdef size r, j, ld = term.count if term.is_sparse else round_up(term.size, 8)
    term.entries.first = <eqk_size*>arena.take(rows, sizeof(eqk_size))
    term.entries.value = arena.doubles(rows * ld)
    for r in range(rows):
        term.entries.first[r] = r * ld
    if with_columns:
        term.entries.column = <int32_t*>arena.take(rows * ld, sizeof(int32_t))
        for r in range(rows):
            for j in range(ld):
                term.entries.column[r * ld + j] = <int32_t>j
    return 0


cdef bint multiply_factors(const Term* term, size n, const eqk_sparse* out) noexcept nogil:
    """Write a product's entries from its factors'. Return whether any is not finite."""
    cdef eqk_sparse left = term.factors[0].entries, product = out[0]
    cdef const Term* right
    cdef size i, offset, count = term.factors[0].count
    cdef bint flawed = False
    product.value += term.slot
    if term.is_sparse:
        product.column += term.slot
    for i in range(1, term.n_factors):
        right = &term.factors[i]
        offset = term.offset if i == term.n_factors - 1 else 0
        flawed |= simd.quad.kronecker(&left, count, &right.entries, right.count,
                                      <int32_t>right.size, <int32_t>offset, n, &product)
        left, count = product, count * right.count
    return flawed
