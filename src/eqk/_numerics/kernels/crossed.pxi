# Sums in which every sparse feature is kept apart, and a residual of them in double-double.

cdef enum:
    RECENT_PAIRS = 256  # of a row, whose places in the list are remembered


def crossed_sums(block, hi, lo, rows, columns, values):
    cdef Reader reader = Reader(block, True)
    cdef bint precise = lo is not None
    cdef size width = reader.width - 1, room = len(rows), depth = reader.full_width - 1
    require(reader.features.n_csr == 0, "crossed sums take no CSR op")
    cdef double* top = <double*>packed_matrix("hi", hi, depth, width + 1, c"f")
    cdef double* bottom = NULL
    if precise:
        bottom = <double*>packed_matrix("lo", lo, depth, width + 1, c"f")
    cdef int32_t* out_row = <int32_t*>packed_vector("rows", rows, room, c"i", 4)
    cdef int32_t* out_column = <int32_t*>packed_vector("columns", columns, room, c"i", 4)
    cdef double* out = <double*>packed_matrix("values", values, 1 + precise, room, c"f")
    cdef double* zeros = reader.arena.doubles(width + 1)
    cdef size* recent = <size*>reader.arena.take(RECENT_PAIRS, sizeof(size))
    cdef const eqk_sparse* sparse = &reader.sparse
    cdef double* z
    cdef double value
    cdef size r, a, b, j, at, n_pairs, count = 0
    cdef int32_t low, high
    with nogil:
        while reader.advance() and reader.is_sparse:
            weigh(reader)
            for r in range(reader.n):
                if not reader.weight[r] > 0:
                    continue
                z, n_pairs = reader.z + r * reader.ld, 0
                for a in range(sparse.first[r], sparse.first[r + 1]):
                    if a + ROWS_AHEAD < sparse.first[reader.n]:
                        PREFETCH_NEAR(top + sparse.column[a + ROWS_AHEAD] * (width + 1))
                    value, at = sparse.value[a], sparse.column[a] * (width + 1)
                    if value == 0:
                        continue
                    z[width] = value  # in the place of the target, so that its square comes last
                    if precise:
                        simd.precise_axpy(value, 0, z, zeros, top + at, bottom + at, width + 1)
                    else:
                        for j in range(width + 1):
                            top[at + j] += value * z[j]
                    for b in range(sparse.first[r], a):
                        if sparse.value[b] == 0:
                            continue
                        low = min(sparse.column[a], sparse.column[b])
                        high = max(sparse.column[a], sparse.column[b])
                        at = recent[n_pairs % RECENT_PAIRS]
                        if at >= count or out_row[at] != low or out_column[at] != high:
                            require(count < room, "the list must have room for every pair")
                            at = recent[n_pairs % RECENT_PAIRS] = count
                            out_row[at], out_column[at] = low, high
                            out[at] = out[precise * room + at] = 0
                            count += 1
                        n_pairs += 1
                        if precise:
                            simd.precise_axpy(value, 0, sparse.value + b, zeros, out + at,
                                              out + room + at, 1)
                        else:
                            out[at] += value * sparse.value[b]
    return reader.outcome(), count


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
    require(starts_rise(a.start, n, a.n_entries), "starts must rise, and stay within the entries")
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
