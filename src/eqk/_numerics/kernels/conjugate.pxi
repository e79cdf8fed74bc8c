# Conjugate gradients, for a panel of right sides at a time.

cdef enum:
    PANEL = 4  # right sides, whose entries of one row share half a cache line


def mirrored_product(starts, columns, values, size first, const double[:, ::1] x, out):
    cdef Arena arena = Arena()
    cdef size r, k, c, at, n = x.shape[0]
    cdef Compressed a = compressed_input(arena, len(starts) - 1, starts, columns, values)
    x = input_matrix("x", x, n, PANEL)
    cdef double* total = <double*>packed_matrix("out", out, n, PANEL, c"f")
    require(0 <= first <= n - a.n_rows, "the rows must lie within the matrix")
    require(starts_rise(a.start, a.n_rows, a.n_entries),
            "starts must rise, and stay within the entries")
    cdef double own[PANEL]
    cdef double dot[PANEL]
    cdef double other[PANEL]
    cdef double value
    with nogil:
        for r in range(a.n_rows):
            for c in range(PANEL):
                own[c], dot[c] = x[first + r, c], 0
            for k in range(a.start[r], a.start[r + 1]):
                at, value = a.column[k], a.value[k]
                require(0 <= at < n, "a CSR index must name a column")
                for c in range(PANEL):
                    dot[c] += value * (&x[0, 0])[at * PANEL + c]
                    other[c] = total[at * PANEL + c] + value * own[c]
                for c in range(PANEL):
                    total[at * PANEL + c] = other[c]
            for c in range(PANEL):
                total[(first + r) * PANEL + c] += dot[c]


def gram_product(starts, columns, values, double factor, const double[:, ::1] x, out):
    cdef Arena arena = Arena()
    cdef size r, k, c, at, n = x.shape[0]
    cdef Compressed a = compressed_input(arena, len(starts) - 1, starts, columns, values)
    x = input_matrix("x", x, n, PANEL)
    cdef double* total = <double*>packed_matrix("out", out, n, PANEL, c"f")
    require(starts_rise(a.start, a.n_rows, a.n_entries),
            "starts must rise, and stay within the entries")
    cdef size last = a.start[a.n_rows] - 2 * ROWS_AHEAD
    cdef double dot[PANEL]
    cdef double value
    with nogil:
        for r in range(a.n_rows):
            for c in range(PANEL):
                dot[c] = 0
            for k in range(a.start[r], a.start[r + 1]):
                if k < last:
                    at = a.column[k + 2 * ROWS_AHEAD]
                    if 0 <= at < n:
                        PREFETCH_NEAR(&x[0, 0] + at * PANEL)
                        PREFETCH_NEAR(total + at * PANEL)
                at, value = a.column[k], a.value[k]
                require(0 <= at < n, "a CSR index must name a column")
                for c in range(PANEL):
                    dot[c] += value * (&x[0, 0])[at * PANEL + c]
            for k in range(a.start[r], a.start[r + 1]):
                at, value = a.column[k], factor * a.value[k]
                for c in range(PANEL):
                    total[at * PANEL + c] += value * dot[c]


def conjugate_step(products, diagonal, weights, x, residual, direction, squares, lengths):
    cdef Arena arena = Arena()
    cdef size i, c, slab, n = len(diagonal), n_slabs = len(products) // max(n, 1)
    require(n_slabs > 0, "there must be a product")
    cdef double* product = <double*>packed_matrix("products", products, n_slabs * n, PANEL, c"f")
    cdef const double* own = input_doubles(arena, "diagonal", diagonal, n)
    cdef const double* weight = input_doubles(arena, "weights", weights, n)
    cdef double* found = <double*>packed_matrix("x", x, n, PANEL, c"f")
    cdef double* r = <double*>packed_matrix("residual", residual, n, PANEL, c"f")
    cdef double* p = <double*>packed_matrix("direction", direction, n, PANEL, c"f")
    cdef double* square = <double*>packed_vector("squares", squares, PANEL, c"f", 8)
    cdef double* length = <double*>packed_vector("lengths", lengths, PANEL, c"f", 8)
    cdef double total[PANEL]
    cdef double factor[PANEL]
    cdef double q[PANEL]
    with nogil:
        for c in range(PANEL):
            total[c] = 0
        for i in range(n):
            for c in range(PANEL):
                q[c] = own[i] * p[i * PANEL + c]
            for slab in range(n_slabs):
                for c in range(PANEL):
                    q[c] += product[(slab * n + i) * PANEL + c]
            for c in range(PANEL):
                total[c] += q[c] * p[i * PANEL + c]
            for c in range(PANEL):
                product[i * PANEL + c] = q[c]
        for c in range(PANEL):
            factor[c] = length[c] = square[c] / total[c] if square[c] else 0
            total[c] = 0
        for i in range(n):
            for c in range(PANEL):
                q[c] = r[i * PANEL + c] - factor[c] * product[i * PANEL + c]
                total[c] += weight[i] * q[c] * q[c]
            for c in range(PANEL):
                r[i * PANEL + c] = q[c]
        for c in range(PANEL):
            total[c], square[c] = (total[c] / square[c], total[c]) if square[c] else (0.0, 0.0)
        for i in range(n):
            for c in range(PANEL):
                q[c] = p[i * PANEL + c]
            for c in range(PANEL):
                found[i * PANEL + c] += factor[c] * q[c]
            for c in range(PANEL):
                q[c] = weight[i] * r[i * PANEL + c] + total[c] * q[c]
            for c in range(PANEL):
                p[i * PANEL + c] = q[c]
