# From an Op to a Term, refusing any that would lead a loop outside its arrays. Level codes and CSR
# indices are left to the loops that read them.

cdef enum:  # a spline's parameters
    SPLINE_HEADER = 2
    PIECE_LENGTH = 20
    PIECE_FIRST_COLUMN = 3


cdef int describe_op(Arena arena, op, size n_rows, Term* term, bint is_factor) except -1:
    term.kind, term.offset, term.size, inputs, params, factors = op
    require(COPY <= term.kind <= PRODUCT, "an op must be of a known kind")
    require(term.kind == PRODUCT or len(factors) == 0, "only a product has factors")
    if is_factor:
        require(term.kind not in (CSR, PRODUCT), "a factor may not be CSR or a product")
        term.offset = 0
    require(0 <= term.size <= INT_MAX, "an op's size must be a count of columns")
    term.n_params, term.n_strips = len(params), len(inputs)
    term.params = input_doubles(arena, "params", params, term.n_params)
    term.strips = <eqk_strip*>arena.take(term.n_strips, sizeof(eqk_strip))
    term.is_sparse, term.in_quads = SPLINE <= term.kind < PRODUCT, term.kind == SPLINE
    term.count = count_entries(term)
    if term.kind == INDICATOR:
        require(term.n_strips == 1, "an indicator takes one array of codes")
        term.codes = input_codes(arena, "codes", inputs[0], n_rows)
    elif term.kind == CSR:
        require(term.n_strips == 3, "a CSR op takes indptr, indices and data")
        term.csr = compressed_input(arena, n_rows, inputs[0], inputs[1], inputs[2])
        require(starts_rise(term.csr.start, n_rows, term.csr.n_entries),  # they size the scratch
                "indptr must rise, and stay within the entries")
    elif term.kind == PRODUCT:
        describe_factors(arena, factors, n_rows, term)
    else:
        describe_numbers(inputs, n_rows, term)
    if term.kind == SPLINE:
        return check_pieces(term)
    require(term.n_params == count_params(term), "an op's params must suit its size")
    if term.kind == CYCLIC:
        require(term.size >= 4, "a cyclic spline has at least four columns")
        require(0 < term.params[0] < INFINITY, "a period must be positive and finite")
    return 0


cdef size count_entries(const Term* term) noexcept:
    if term.kind in (SPLINE, CYCLIC):
        return 4
    if term.kind == INDICATOR:
        return 1
    return 0 if term.kind == CSR else term.size


cdef int describe_factors(Arena arena, factors, size n_rows, Term* term) except -1:
    cdef Term* factor
    cdef size i
    cdef int64_t columns = 1, too_many = <int64_t>INT_MAX + 1
    term.n_factors = len(factors)
    require(term.n_factors >= 2 and term.n_strips == 0, "a product takes two or more factors alone")
    term.factors = <Term*>arena.take(term.n_factors, sizeof(Term))
    for i in range(term.n_factors):
        factor = &term.factors[i]
        describe_op(arena, factors[i], n_rows, factor, True)
        columns = min(columns * factor.size, too_many)
    require(term.size == columns, "a product's size must be the product of its factors' sizes")
    term.count = term.size > 0
    for i in range(term.n_factors):
        term.count *= term.factors[i].count
        term.is_sparse |= term.factors[i].is_sparse
    term.in_quads = term.factors[term.n_factors - 1].in_quads
    return 0


cdef int describe_numbers(inputs, size n_rows, Term* term) except -1:
    cdef size j
    for j in range(term.n_strips):
        term.strips[j] = strip_of("an op's input", inputs[j], ONE_OR_TWO, n_rows)
        require(term.strips[j].columns <= INT_MAX - term.inputs, "an op has too many columns")
        term.inputs += term.strips[j].columns
    if term.kind == COPY:
        return require(term.inputs == term.size, "a copy must have as many columns as its input")
    if term.kind not in (GAUSSIAN, COSINES):
        require(term.inputs == 1, "an op of this kind takes one column")
    return 0


cdef size count_params(const Term* term) noexcept:
    if GAUSSIAN <= term.kind <= COSINES:
        return 1 + raw_width(term) * round_up(term.size, 8)
    return 1 if term.kind == CYCLIC else 0


cdef inline size count_pieces(const Term* term) noexcept nogil:
    return (term.n_params - SPLINE_HEADER) // PIECE_LENGTH


cdef int check_pieces(const Term* term) except -1:
    cdef size i, pieces = count_pieces(term)
    cdef double column
    require(pieces > 0 and term.n_params == SPLINE_HEADER + pieces * PIECE_LENGTH,
            "a spline's params must be whole pieces")
    for i in range(pieces):
        column = term.params[SPLINE_HEADER + i * PIECE_LENGTH + PIECE_FIRST_COLUMN]
        require(0 <= column <= term.size - 4, "a spline's pieces must lie within its columns")
    return 0
