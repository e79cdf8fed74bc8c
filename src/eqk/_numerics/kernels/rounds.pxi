# A sparse Cholesky factor, its solves and its selected inverse.
#
# The factor lies by columns. A column's rows ascend, and are all below the diagonal.


cdef Compressed factor_input(Arena arena, starts, rows, values, size n_eliminated) except *:
    cdef size j, k, n = len(starts) - 1
    cdef Compressed factor = sound_input(arena, n, starts, rows, values)
    cdef bint ascends = True
    require(n_eliminated <= n, "scales must not outnumber the columns")
    with nogil:
        for j in range(n):
            for k in range(factor.start[j], factor.start[j + 1]):
                ascends &= factor.column[k] > (factor.column[k - 1] if k > factor.start[j] else j)
    require(ascends, "a column's rows must ascend from below the diagonal")
    return factor


cdef inline size place_of(const Compressed* factor, size row, size low, size high) noexcept nogil:
    """Return the first place from `low` to `high` whose row is no less than this one."""
    cdef size middle
    while low < high:
        middle = (low + high) // 2
        if factor.column[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


def factor_rounds(matrix_starts, matrix_columns, matrix_values, order, starts, rows, size n_applied,
                  double tolerance, diagonal, values, scales, probes):
    cdef Arena arena = Arena()
    cdef size n = len(starts) - 1, n_eliminated = len(scales)
    cdef Compressed factor = factor_input(arena, starts, rows, None, n_eliminated)
    cdef Compressed a = sound_input(arena, n, matrix_starts, matrix_columns, matrix_values)
    require(a.n_rows == n and a.value != NULL, "the matrix must have a row for each column")
    require(0 <= n_applied <= n_eliminated, "only eliminated columns can be applied")
    cdef const int32_t* node = input_codes(arena, "order", order, n)
    cdef double* pivot = <double*>packed_vector("diagonal", diagonal, n, c"f", 8)
    cdef double* value = <double*>packed_vector("values", values, factor.n_entries, c"f", 8)
    cdef double* scale = <double*>packed_vector("scales", scales, n_eliminated, c"f", 8)
    cdef double* probe = <double*>packed_matrix("probes", probes, n, PANEL, c"f")
    cdef int32_t* place = <int32_t*>arena.take(n, sizeof(int32_t))
    # An applied column waits in the list of each of its rows but the last. Links are one too high.
    cdef int32_t* first = <int32_t*>arena.take(n, sizeof(int32_t))
    cdef int32_t* link = <int32_t*>arena.take(n, sizeof(int32_t))
    cdef int64_t* cursor = <int64_t*>arena.take(n, sizeof(int64_t))
    cdef double* work = arena.doubles(n)
    cdef double* taken = arena.doubles(n)  # from each pivot
    cdef size i, j, k, c, at, earlier, following
    cdef double entry, squares
    cdef double own[PANEL]
    with nogil:
        for j in range(n):
            require(0 <= node[j] < n, "order must name the nodes")
            place[node[j]] = <int32_t>j
        for j in range(n):
            if factor.start[j] < factor.start[j + 1]:
                for k in range(a.start[node[j]], a.start[node[j] + 1]):
                    work[place[a.column[k]]] = a.value[k]
            squares, following = pivot[j], first[j]
            pivot[j] -= taken[j]
            while following:
                earlier, following = following - 1, link[following - 1]
                at = cursor[earlier]
                entry = value[at]
                for k in range(at + 1, factor.start[earlier + 1]):
                    work[factor.column[k]] -= entry * value[k]
                if at + 2 < factor.start[earlier + 1]:
                    cursor[earlier], i = at + 1, factor.column[at + 1]
                    link[earlier], first[i] = first[i], <int32_t>earlier + 1
            entry = 1
            if j < n_eliminated:
                for c in range(PANEL):
                    squares += probe[j * PANEL + c] * probe[j * PANEL + c] / PANEL
                entry = scale[j] = 1 / sqrt(pivot[j]) if pivot[j] > tolerance * squares else 0
                for c in range(PANEL):
                    probe[j * PANEL + c] *= entry
            for c in range(PANEL):
                own[c] = probe[j * PANEL + c] if j < n_eliminated else 0
            for k in range(factor.start[j], factor.start[j + 1]):
                if k + ROWS_AHEAD < factor.start[n]:
                    PREFETCH_NEAR(probe + <size>factor.column[k + ROWS_AHEAD] * PANEL)
                i = factor.column[k]
                value[k], work[i] = entry * work[i], 0
                if j < n_applied:
                    taken[i] += value[k] * value[k]
                for c in range(PANEL):
                    probe[i * PANEL + c] -= value[k] * own[c]
            if j < n_applied and factor.start[j] + 1 < factor.start[j + 1]:
                cursor[j], i = factor.start[j], factor.column[factor.start[j]]
                link[j], first[i] = first[i], <int32_t>j + 1


def substitute(starts, rows, values, scales, double[:, ::1] x, bint backward):
    cdef Arena arena = Arena()
    cdef size n = len(starts) - 1, n_eliminated = len(scales), width = x.shape[1]
    cdef Compressed factor = compressed_input(arena, n, starts, rows, values)
    cdef const double* scale = input_doubles(arena, "scales", scales, n_eliminated)
    check_output_matrix("x", x, n, width)
    require(n_eliminated <= n, "scales must not outnumber the columns")
    check_starts(&factor)
    cdef bint is_bad
    if n and width:
        with nogil:
            is_bad = simd.quad.substitute(&factor, scale, n_eliminated, backward, &x[0, 0], width)
        require(not is_bad, "a column's rows must lie below the diagonal")


def select_inverse(starts, rows, values, scales, const double[:, ::1] core, entries, diagonal):
    cdef Arena arena = Arena()
    cdef size n = len(starts) - 1, n_eliminated = len(scales)
    cdef Compressed factor = factor_input(arena, starts, rows, values, n_eliminated)
    require(factor.value != NULL, "the factor must have values")
    cdef const double* scale = input_doubles(arena, "scales", scales, n_eliminated)
    core = input_matrix("core", core, n - n_eliminated, n - n_eliminated)
    cdef double* entry = <double*>packed_vector("entries", entries, factor.n_entries, c"f", 8)
    cdef double* own = <double*>packed_vector("diagonal", diagonal, n, c"f", 8)
    cdef size j, a, b, at, row, last
    cdef double between, total
    with nogil:
        for j in range(n - 1, -1, -1):
            last = factor.start[j + 1]
            if j >= n_eliminated:
                own[j] = core[j - n_eliminated, j - n_eliminated]
                for a in range(factor.start[j], last):
                    entry[a] = core[j - n_eliminated, factor.column[a] - n_eliminated]
                continue
            for a in range(factor.start[j], last):
                entry[a] = 0
            own[j] = 1
            for a in range(factor.start[j], last):
                row = factor.column[a]
                at, total = factor.start[row], entry[a] + own[row] * factor.value[a]
                for b in range(a + 1, last):
                    if row >= n_eliminated:
                        between = core[row - n_eliminated, factor.column[b] - n_eliminated]
                    else:
                        while at < factor.start[row + 1] and factor.column[at] < factor.column[b]:
                            at += 1
                        require(at < factor.start[row + 1], "the pattern must hold all its fill")
                        between = entry[at]
                    total += between * factor.value[b]
                    entry[b] += between * factor.value[a]
                own[j] += total * factor.value[a]
                entry[a] = -scale[j] * total
            own[j] *= scale[j] * scale[j]


def pattern_forms(row_starts, row_columns, row_values, starts, rows, entries, diagonal, out):
    cdef Arena arena = Arena()
    cdef size r, a, b, low, high, at, n = len(starts) - 1
    cdef Compressed inverse = compressed_input(arena, n, starts, rows, entries)
    cdef Compressed z = sound_input(arena, n, row_starts, row_columns, row_values)
    require(z.value != NULL, "the rows must have values")
    cdef const double* own = input_doubles(arena, "diagonal", diagonal, n)
    cdef double* form = <double*>packed_vector("out", out, z.n_rows, c"f", 8)
    with nogil:
        for r in range(z.n_rows):
            form[r] = 0
            for a in range(z.start[r], z.start[r + 1]):
                form[r] += z.value[a] * z.value[a] * own[z.column[a]]
                for b in range(z.start[r], a):
                    low, high = min(z.column[a], z.column[b]), max(z.column[a], z.column[b])
                    require(0 <= inverse.start[low] <= inverse.start[low + 1] <= inverse.n_entries,
                            "starts must rise, and stay within the entries")
                    at = place_of(&inverse, high, inverse.start[low], inverse.start[low + 1])
                    if at < inverse.start[low + 1] and inverse.column[at] == high:
                        form[r] += 2 * z.value[a] * z.value[b] * inverse.value[at]
                    else:
                        form[r] = NAN
