# Sums by level, and the sparse rows that hold them.


def level_sums(block, codes, size slots, hi, lo, levels, columns, values):
    cdef Reader reader = Reader(block, True)
    cdef bint precise = lo is not None
    cdef size width = reader.width - 1, room = len(levels), n_sums = len(hi)
    require(reader.features.n_csr == 0, "sums by level take no CSR op")
    require(0 < slots <= width, "the slots must be among the dense columns")
    require(n_sums % slots == 0, "the sums must have a row for each slot of each level")
    cdef const int32_t* level = input_codes(reader.arena, "codes", codes, reader.n_rows)
    cdef double* top = <double*>packed_matrix("hi", hi, n_sums, width, c"f")
    cdef double* bottom = NULL
    if precise:
        bottom = <double*>packed_matrix("lo", lo, n_sums, width, c"f")
    cdef int32_t* out_level = <int32_t*>packed_vector("levels", levels, room, c"i", 4)
    cdef int32_t* out_column = <int32_t*>packed_vector("columns", columns, room, c"i", 4)
    cdef double* out = <double*>packed_matrix("values", values, slots * (1 + precise), room, c"f")
    cdef double* zeros = reader.arena.doubles(width)
    cdef const eqk_sparse* sparse = &reader.sparse
    cdef const double* z
    cdef size r, i, j, at, code, count = 0, n_levels = n_sums // slots
    cdef Pair product
    with nogil:
        while reader.advance():
            weigh(reader)
            for r in range(reader.n):
                if reader.start + r + ROWS_AHEAD < reader.n_rows:
                    code = level[reader.start + r + ROWS_AHEAD]
                    if 0 <= code < n_levels:
                        PREFETCH_NEAR(top + code * slots * width)
                        PREFETCH_NEAR(top + (code + 1) * slots * width - 1)
                if not reader.weight[r] > 0:
                    continue
                z, code = reader.z + r * reader.ld, level[reader.start + r]
                if code < 0:
                    reader.status = NOT_FINITE
                    break
                require(code < n_levels, "a level code must name a level")
                for i in range(slots):
                    at = (code * slots + i) * width
                    if precise:
                        simd.precise_axpy(z[width - slots + i], 0, z, zeros, top + at,
                                          bottom + at, width)
                    else:
                        simd.axpy(z[width - slots + i], z, top + at, width)
                for j in range(sparse.first[r], sparse.first[r + 1]):
                    if sparse.value[j] == 0:
                        continue
                    require(count < room, "the list must have room for every entry")
                    out_level[count], out_column[count] = <int32_t>code, sparse.column[j]
                    for i in range(slots):
                        if precise:
                            product = multiply_add(Pair(z[width - slots + i], 0),
                                                   Pair(sparse.value[j], 0), Pair(0, 0))
                            out[i * room + count] = product.hi
                            out[(slots + i) * room + count] = product.lo
                        else:
                            out[i * room + count] = z[width - slots + i] * sparse.value[j]
                    count += 1
    return reader.outcome(), count


def file_entries(levels, columns, const double[:, :] values, cursor, out_columns, out):
    cdef Arena arena = Arena()
    cdef size n = len(levels), n_levels = len(cursor), room = len(out_columns)
    cdef size k, i, at, planes = values.shape[0]
    cdef const int32_t* level = input_codes(arena, "levels", levels, n)
    cdef const int32_t* column = input_codes(arena, "columns", columns, n)
    values = input_view("values", values, planes, n)
    cdef int64_t* free_place = <int64_t*>packed_vector("cursor", cursor, n_levels, c"i", 8)
    cdef int32_t* filed_column = <int32_t*>packed_vector("out_columns", out_columns, room, c"i", 4)
    cdef double* filed = <double*>packed_matrix("out", out, planes, room, c"f")
    with nogil:
        for k in range(n):
            require(0 <= level[k] < n_levels, "a level code must name a level")
        for k in range(n):
            if k + 2 * ROWS_AHEAD < n:
                PREFETCH_NEAR(free_place + level[k + 2 * ROWS_AHEAD])
                at = free_place[level[k + ROWS_AHEAD]]
                if 0 <= at < room:
                    PREFETCH_NEAR(filed_column + at)
                    PREFETCH_NEAR(filed + at)
            at = free_place[level[k]]
            require(0 <= at < room, "a cursor must lie in the output")
            free_place[level[k]] = at + 1
            filed_column[at] = column[k]
            for i in range(planes):
                filed[i * room + at] = values[i, k]


def join_entries(starts, columns, values, size width, bint precise):
    cdef Arena arena = Arena()
    cdef size n_rows = len(starts) - 1, room = len(columns), planes = len(values)
    cdef int64_t* start = <int64_t*>packed_vector("starts", starts, n_rows + 1, c"i", 8)
    cdef int32_t* column = <int32_t*>packed_vector("columns", columns, room, c"i", 4)
    cdef double* value = <double*>packed_matrix("values", values, planes, room, c"f")
    require(planes > 0, "values must have a plane")
    require(not precise or planes % 2 == 0, "each plane must have its low parts")
    require(0 <= width <= INT_MAX, "width must be a count of columns")
    require(n_rows >= 0 and start[0] == 0 and starts_rise(start, n_rows, room),
            "starts must rise, and stay within the entries")
    cdef size r, k, i, at, count = 0, half = planes // 2, first = 0
    cdef size* latest = <size*>arena.take(width, sizeof(size))  # one past each column's last place
    with nogil:
        for r in range(n_rows):
            for k in range(first, start[r + 1]):
                require(0 <= column[k] < width, "a CSR index must name a column")
                at = latest[column[k]] - 1
                if at < start[r]:
                    latest[column[k]] = count + 1
                    if count < k:
                        column[count], value[count] = column[k], value[k]
                        for i in range(1, planes):
                            value[i * room + count] = value[i * room + k]
                    count += 1
                elif precise:
                    for i in range(half):
                        simd.precise_axpy(1, 0, value + i * room + k,
                                          value + (half + i) * room + k, value + i * room + at,
                                          value + (half + i) * room + at, 1)
                else:
                    for i in range(planes):
                        value[i * room + at] += value[i * room + k]
            first, start[r + 1] = start[r + 1], count


def entries(block, starts, columns, values):
    cdef Reader reader = Reader(block, True)
    cdef size r, j, count = 0, room = len(columns), longest
    cdef int64_t* start = <int64_t*>packed_vector("starts", starts, reader.n_rows + 1, c"i", 8)
    cdef int32_t* column = <int32_t*>packed_vector("columns", columns, room, c"i", 4)
    cdef double* value = <double*>packed_vector("values", values, room, c"f", 8)
    cdef const eqk_sparse* sparse = &reader.sparse
    cdef size dense = reader.width - 1
    cdef int32_t place
    cdef double entry
    with nogil:
        start[0] = 0
        while reader.advance():
            for r in range(reader.n):
                longest = dense + (sparse.first[r + 1] - sparse.first[r] if reader.is_sparse else 0)
                for j in range(longest):
                    if j < dense:
                        place = reader.place[j]
                        entry = NAN if reader.missing[r] and j == 0 else reader.z[r * reader.ld + j]
                    else:
                        place = sparse.column[sparse.first[r] + j - dense]
                        entry = sparse.value[sparse.first[r] + j - dense]
                    if entry == 0:
                        continue
                    require(count < room, "the list must have room for every entry")
                    column[count], value[count] = place, entry
                    count += 1
                start[reader.start + r + 1] = count
    return reader.outcome()


def count_codes(codes, counts):
    cdef Arena arena = Arena()
    cdef size k, n = len(codes), n_levels = len(counts)
    cdef const int32_t* code = input_codes(arena, "codes", codes, n)
    cdef int64_t* count = <int64_t*>packed_vector("counts", counts, n_levels, c"i", 8)
    cdef bint is_sorted = True
    with nogil:
        for k in range(n):
            require(0 <= code[k] < n_levels, "a level code must name a level")
            count[code[k]] += 1
            is_sorted &= k == 0 or code[k - 1] <= code[k]
    return is_sorted
