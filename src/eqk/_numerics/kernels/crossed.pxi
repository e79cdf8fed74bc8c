# Sums in which every sparse feature is kept apart, and a residual of them in double-double.

cdef enum:
    RECENT_PAIRS = 256  # of a row, whose places in the list are remembered


cdef struct PairList:
    int32_t* row
    int32_t* column
    double* value  # and any low parts, `room` further on
    size* recent
    size room, count
    bint precise


cdef int list_pairs(PairList* pairs, const eqk_sparse* sparse, size n) except -1 nogil:
    """List the products of each row's entries. One that the row before had too is added to that."""
    cdef PairList out = pairs[0]  # copies, which stay in registers
    cdef const eqk_size* first = sparse.first
    cdef const int32_t* column = sparse.column
    cdef const double* value = sparse.value
    cdef size r, a, b, at, slot
    cdef int32_t low, high
    for r in range(n):
        slot = 0
        for a in range(first[r] + 1, first[r + 1]):
            for b in range(first[r], a):
                if value[a] == 0 or value[b] == 0:
                    continue
                low, high = min(column[a], column[b]), max(column[a], column[b])
                at = out.recent[slot]
                if at >= out.count or out.row[at] != low or out.column[at] != high:
                    require(out.count < out.room, "the list must have room for every pair")
                    at = out.recent[slot] = out.count
                    out.row[at], out.column[at] = low, high
                    out.value[at] = out.value[out.precise * out.room + at] = 0
                    out.count += 1
                slot = (slot + 1) & (RECENT_PAIRS - 1)
                if out.precise:
                    simd.precise_axpy(value[a], 0, value + b, ZEROS, out.value + at,
                                      out.value + out.room + at, 1)
                else:
                    out.value[at] += value[a] * value[b]
    pairs.count = out.count
    return 0


def crossed_sums(block, hi, lo, rows, columns, values):
    cdef Reader reader = Reader(block, True)
    cdef bint precise = lo is not None
    cdef size width = reader.width - 1, room = len(rows), depth = reader.full_width - 1
    require(reader.features.n_csr == 0, "crossed sums take no CSR op")
    cdef double* top = <double*>packed_matrix("hi", hi, depth, width + 1, c"f")
    cdef double* bottom = NULL
    if precise:
        bottom = <double*>packed_matrix("lo", lo, depth, width + 1, c"f")
    cdef PairList pairs
    pairs.row = <int32_t*>packed_vector("rows", rows, room, c"i", 4)
    pairs.column = <int32_t*>packed_vector("columns", columns, room, c"i", 4)
    pairs.value = <double*>packed_matrix("values", values, 1 + precise, room, c"f")
    pairs.recent = <size*>reader.arena.take(RECENT_PAIRS, sizeof(size))
    pairs.room, pairs.count, pairs.precise = room, 0, precise
    cdef double* zeros = reader.arena.doubles(width + 1)
    cdef const eqk_sparse* sparse = &reader.sparse
    cdef double* z
    cdef size r, k, at
    with nogil:
        while reader.advance() and reader.is_sparse:
            weigh(reader)
            list_pairs(&pairs, sparse, reader.n)
            if not precise:
                simd.quad.scatter(sparse, reader.z, reader.n, reader.ld, width, top)
                continue
            for r in range(reader.n):
                z = reader.z + r * reader.ld
                for k in range(sparse.first[r], sparse.first[r + 1]):
                    # It takes the place of the target, so that its square comes last.
                    z[width], at = sparse.value[k], sparse.column[k] * (width + 1)
                    if z[width] != 0:
                        simd.precise_axpy(z[width], 0, z, zeros, top + at, bottom + at, width + 1)
    return reader.outcome(), pairs.count


def subtract_precisely(starts, columns, values, low_values, const double[:, ::1] x, hi, lo,
                       bint mirrored):
    cdef Arena arena = Arena()
    cdef size r, k, c, n = len(starts) - 1, height = x.shape[0], width = x.shape[1]
    cdef Compressed a = compressed_input(arena, n, starts, columns, values)
    cdef const double* low = input_doubles(arena, "low_values", low_values, a.n_entries)
    cdef double* top = <double*>packed_matrix("hi", hi, n, width, c"f")
    cdef double* bottom = <double*>packed_matrix("lo", lo, n, width, c"f")
    cdef double* zeros = arena.doubles(width)
    x = input_matrix("x", x, n if mirrored else height, width)
    check_starts(&a)
    with nogil:
        for r in range(n if width else 0):
            for k in range(a.start[r], a.start[r + 1]):
                c = a.column[k]
                require(0 <= c < height, "a CSR index must name a column")
                simd.precise_axpy(-a.value[k], -low[k], &x[c, 0], zeros, top + r * width,
                                  bottom + r * width, width)
                if mirrored:
                    simd.precise_axpy(-a.value[k], -low[k], &x[r, 0], zeros, top + c * width,
                                      bottom + c * width, width)
