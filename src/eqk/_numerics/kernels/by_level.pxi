# Sums by level, and the sparse rows that hold them.

cdef extern from *:
    """
    #if defined(__GNUC__)
    #define eqk_fetch_to_write(address) __builtin_prefetch(address, 1)
    #else
    #define eqk_fetch_to_write(address) ((void)(address))
    #endif
    """
    void eqk_fetch_to_write(const void* address) noexcept nogil

cdef enum:
    LOOK_AHEAD = 16  # rows, whose scattered sums are fetched meanwhile


cdef int32_t* index_output(const char* name, array, size length) except? NULL:
    """Return the entries of a contiguous, writable vector of int32."""
    cdef eqk_strip strip = strip_of(name, array, 1, length, PyBUF_WRITABLE)
    check_packed(name, &strip, length, c"i", 4)
    require(is_aligned(strip.data, 4), "an output must be aligned")
    return <int32_t*>strip.data


def level_sums(block, codes, size slots, hi, lo, levels, columns, values):
    cdef Reader reader = Reader(block, True)
    cdef bint precise = lo is not None
    cdef size width = reader.width - 1, room = len(levels), n_sums = len(hi)
    require(reader.n_csr == 0, "sums by level take no CSR op")
    require(0 < slots <= width, "the slots must be among the dense columns")
    require(n_sums % slots == 0, "the sums must have a row for each slot of each level")
    cdef const int32_t* level = <const int32_t*>packed_input(reader.arena, "codes", codes,
                                                             reader.n_rows, c"i", 4)
    cdef double* top = <double*>packed_output("hi", hi, 2, n_sums, width, c"f")
    cdef double* bottom = NULL
    if precise:
        bottom = <double*>packed_output("lo", lo, 2, n_sums, width, c"f")
    cdef int32_t* out_level = index_output("levels", levels, room)
    cdef int32_t* out_column = index_output("columns", columns, room)
    cdef double* out = <double*>packed_output("values", values, 2, slots * (1 + precise), room,
                                              c"f")
    cdef double* zeros = reader.arena.doubles(width)
    cdef const eqk_sparse* sparse = &reader.sparse
    cdef const double* z
    cdef size r, i, j, at, code, count = 0, n_levels = n_sums // slots
    cdef Pair product
    with nogil:
        while reader.advance():
            if reader.weights.data != NULL:
                weigh(reader)
            for r in range(reader.n):
                if reader.start + r + LOOK_AHEAD < reader.n_rows:
                    code = level[reader.start + r + LOOK_AHEAD]
                    if 0 <= code < n_levels:
                        eqk_fetch_to_write(top + code * slots * width)
                        eqk_fetch_to_write(top + (code + 1) * slots * width - 1)
                if not reader.weight[r] > 0:
                    continue
                z, code = reader.z + r * reader.ld, level[reader.start + r]
                if code < 0:
                    reader.status = NOT_FINITE
                    break
                if code >= n_levels:
                    reader.broken_rule = "a level code must name a level"
                    break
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
                    if count == room:
                        reader.broken_rule = "the list must have room for every entry"
                        break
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
    cdef const int32_t* level = <const int32_t*>packed_input(arena, "levels", levels, n, c"i", 4)
    cdef const int32_t* column = <const int32_t*>packed_input(arena, "columns", columns, n, c"i",
                                                              4)
    values = input_view("values", values, planes, n)
    cdef int64_t* free_place = <int64_t*>packed_output("cursor", cursor, 1, n_levels, 1, c"i")
    cdef int32_t* filed_column = index_output("out_columns", out_columns, room)
    cdef double* filed = <double*>packed_output("out", out, 2, planes, room, c"f")
    cdef const char* broken_rule = NULL
    with nogil:
        for k in range(n):
            if not 0 <= level[k] < n_levels:
                broken_rule = "a level code must name a level"
                break
        for k in range(n if broken_rule == NULL else 0):
            if k + 2 * LOOK_AHEAD < n:
                eqk_fetch_to_write(free_place + level[k + 2 * LOOK_AHEAD])
                at = free_place[level[k + LOOK_AHEAD]]
                if 0 <= at < room:
                    eqk_fetch_to_write(filed_column + at)
                    eqk_fetch_to_write(filed + at)
            at = free_place[level[k]]
            if not 0 <= at < room:
                broken_rule = "a cursor must lie in the output"
                break
            free_place[level[k]] = at + 1
            filed_column[at] = column[k]
            for i in range(planes):
                filed[i * room + at] = values[i, k]
    require(broken_rule == NULL, broken_rule)


def join_entries(starts, columns, values, size width, bint precise):
    cdef Arena arena = Arena()
    cdef size n_rows = len(starts) - 1, room = len(columns), planes = len(values)
    cdef int64_t* start = <int64_t*>packed_output("starts", starts, 1, n_rows + 1, 1, c"i")
    cdef int32_t* column = index_output("columns", columns, room)
    cdef double* value = <double*>packed_output("values", values, 2, planes, room, c"f")
    require(not precise or planes % 2 == 0, "each plane must have its low parts")
    require(0 <= width <= INT_MAX, "width must be a count of columns")
    cdef bint rises = n_rows >= 0 and start[0] == 0 and start[n_rows] <= room
    cdef size r, k, i, at, count = 0, half = planes // 2, first = 0
    for r in range(n_rows):
        rises &= start[r] <= start[r + 1]
    require(rises, "starts must rise, and stay within the entries")
    cdef size* latest = <size*>arena.take(width, sizeof(size))  # one past each column's last place
    cdef bint in_range = True
    with nogil:
        for r in range(n_rows):
            for k in range(first, start[r + 1]):
                if not 0 <= column[k] < width:
                    in_range = False
                    continue
                at = latest[column[k]] - 1
                if at < start[r]:
                    column[count] = column[k]
                    for i in range(planes):
                        value[i * room + count] = value[i * room + k]
                    count += 1
                    latest[column[count - 1]] = count
                elif precise:
                    for i in range(half):
                        simd.precise_axpy(1, 0, value + i * room + k,
                                          value + (half + i) * room + k, value + i * room + at,
                                          value + (half + i) * room + at, 1)
                else:
                    for i in range(planes):
                        value[i * room + at] += value[i * room + k]
            first, start[r + 1] = start[r + 1], count
    require(in_range, "a CSR index must name a column")


def entries(block, starts, columns, values):
    cdef Reader reader = Reader(block, True)
    cdef size r, j, count = 0, room = len(columns), longest
    cdef int64_t* start = <int64_t*>packed_output("starts", starts, 1, reader.n_rows + 1, 1, c"i")
    cdef int32_t* column = index_output("columns", columns, room)
    cdef double* value = <double*>packed_output("values", values, 1, room, 1, c"f")
    cdef const eqk_sparse* sparse = &reader.sparse
    cdef size dense = reader.width - 1
    cdef double entry
    with nogil:
        start[0] = 0
        while reader.advance():
            for r in range(reader.n):
                longest = dense + (sparse.first[r + 1] - sparse.first[r] if reader.is_sparse else 0)
                for j in range(longest):
                    if j < dense:
                        entry = NAN if reader.missing[r] and j == 0 else reader.z[r * reader.ld + j]
                    else:
                        entry = sparse.value[sparse.first[r] + j - dense]
                    if entry == 0:
                        continue
                    if count == room:
                        reader.broken_rule = "the list must have room for every entry"
                        break
                    value[count] = entry
                    if j < dense:
                        column[count] = reader.place[j]
                    else:
                        column[count] = sparse.column[sparse.first[r] + j - dense]
                    count += 1
                start[reader.start + r + 1] = count
    return reader.outcome()


def count_codes(codes, counts):
    cdef Arena arena = Arena()
    cdef size k, n = len(codes), n_levels = len(counts)
    cdef const int32_t* code = <const int32_t*>packed_input(arena, "codes", codes, n, c"i", 4)
    cdef int64_t* count = <int64_t*>packed_output("counts", counts, 1, n_levels, 1, c"i")
    cdef bint in_range = True
    with nogil:
        for k in range(n):
            if 0 <= code[k] < n_levels:
                count[code[k]] += 1
            else:
                in_range = False
    require(in_range, "a level code must name a level")
