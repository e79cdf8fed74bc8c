# A term's inputs for a run of rows: numbers, level codes, or rows of a CSR matrix.

from libc.stdint cimport uint32_t, uint64_t

cdef enum:
    MISSING_CODE = -1
    UNSEEN_CODE = -2


cdef void load_numbers(Run run, const Term* term, const double* shift, double* out,
                       size ld) noexcept nogil:
    cdef size j = 0, c = 0
    while j < term.n_strips:
        if j + 4 <= term.n_strips and load_four(run, term.strips + j, shift + c, out + c, ld):
            j, c = j + 4, c + 4
        else:
            run.load(&term.strips[j], shift + c, out + c, ld, run.drop)
            j, c = j + 1, c + term.strips[j].columns


cdef bint load_four(Run run, const eqk_strip* strips, const double* shift, double* out,
                    size ld) noexcept nogil:
    """Load four columns of a table at once. Return False unless they are alike and finite."""
    cdef const char* columns[4]
    cdef int i, itemsize = strips.itemsize
    for i in range(4):
        if not (
            strips[i].kind == c"f" and strips[i].columns == 1 and not strips[i].swapped
            and strips[i].row_stride == strips[i].itemsize == itemsize >= 4
        ):
            return False
        columns[i] = strips[i].data + run.start * itemsize
    cdef size ahead = run.n if run.n * ld <= FETCHED_ENTRIES else 0
    return run.n >= 4 and not simd.quad.interleave(columns, itemsize, run.n, shift, out, ld, ahead)


cdef int load_codes(Run run, const Term* term, const eqk_sparse* out) except -1 nogil:
    """Write each row's level as a sparse entry."""
    cdef const int32_t* codes = term.codes + run.start
    cdef const eqk_size* start = out.first
    cdef int32_t* column = out.column + term.slot
    cdef double* value = out.value + term.slot
    cdef size r, code, levels = term.size
    cdef size first = term.offset if levels else 0  # with no levels, it has no column
    cdef double absent
    for r in range(run.n):
        code = codes[r]
        if <size_t>code < <size_t>levels:
            column[start[r]], value[start[r]] = <int32_t>(first + code), 1
            continue
        require(UNSEEN_CODE <= code < 0, "a level code must name a level")
        column[start[r]], value[start[r]] = <int32_t>first, 0
        if code == MISSING_CODE:
            absent = NAN
            run.judge(&absent, r, run.drop)


cdef inline bint copy_csr(Run run, const Term* term, size r, size n, size at) noexcept nogil:
    """Copy n rows to the run's sparse entries from `at`. Return whether all are sound."""
    cdef size i, first = term.csr.start[run.start + r]
    cdef size count = term.csr.start[run.start + r + n] - first
    cdef const int32_t* columns = term.csr.column + first
    cdef const double* values = term.csr.value + first
    cdef int32_t* column = run.sparse.column + at
    cdef double* value = run.sparse.value + at
    cdef uint32_t strays = 0, width = <uint32_t>term.size, offset = <uint32_t>term.offset
    cdef uint64_t bits, flaws = 0
    cdef double zero
    for i in range(count):
        column[i] = <int32_t>(offset + <uint32_t>columns[i])
        strays |= <uint32_t>columns[i] >= width
    for i in range(count):
        value[i] = values[i]
        zero = values[i] - values[i]  # unless it is not finite
        memcpy(&bits, &zero, 8)
        flaws |= bits
    return not (strays or flaws)


cdef inline size load_csr_row(Run run, const Term* term, size r, size at) except -1 nogil:
    """Copy row r to the run's sparse entries from `at`, and judge it. Return their end."""
    cdef size i, first = term.csr.start[run.start + r]
    cdef size count = term.csr.start[run.start + r + 1] - first
    if not copy_csr(run, term, r, 1, at):
        for i in range(count):
            require(0 <= term.csr.column[first + i] < term.size, "a CSR index must name a column")
            run.judge(run.sparse.value + at + i, r, run.drop)
    return at + count
