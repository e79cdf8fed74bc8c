# Conjugate gradients, for a panel of right sides at a time.

cdef enum:
    PANEL = 4  # right sides
    CELL = 2 * PANEL  # their entries of one row, and then the products', which fill a cache line


cdef inline void fetch_cell(const Compressed* a, size k, const double* cells, size n) noexcept nogil:
    if k + 2 * ROWS_AHEAD < a.n_entries and 0 <= a.column[k + 2 * ROWS_AHEAD] < n:
        PREFETCH_NEAR(cells + a.column[k + 2 * ROWS_AHEAD] * CELL)


cdef inline void add_panel(double value, const double* x, double* out) noexcept nogil:
    cdef double sums[PANEL]  # apart from both, so that the loops take vectors
    cdef size c
    for c in range(PANEL):
        sums[c] = out[c] + value * x[c]
    for c in range(PANEL):
        out[c] = sums[c]


def panel_product(upper_starts, upper_columns, upper_values, size first, starts, columns, values,
                  double sign, const double[:, ::1] x, out):
    cdef Arena arena = Arena()
    cdef size r, k, c, n = x.shape[0]
    cdef Compressed upper = compressed_input(arena, len(upper_starts) - 1, upper_starts,
                                             upper_columns, upper_values)
    cdef Compressed rows = compressed_input(arena, len(starts) - 1, starts, columns, values)
    x = input_matrix("x", x, n, PANEL)
    cdef double* cells = <double*>packed_matrix("out", out, n, CELL, c"f")
    require(0 <= first <= n - upper.n_rows, "the rows must lie within the matrix")
    require(starts_rise(upper.start, upper.n_rows, upper.n_entries)
            and starts_rise(rows.start, rows.n_rows, rows.n_entries),
            "starts must rise, and stay within the entries")
    cdef double own[PANEL]
    cdef double dot[PANEL]
    cdef double* cell
    with nogil:
        for r in range(n):
            for c in range(PANEL):
                cells[r * CELL + c], cells[r * CELL + PANEL + c] = x[r, c], 0
        for r in range(upper.n_rows):
            for c in range(PANEL):
                own[c], dot[c] = x[first + r, c], 0
            for k in range(upper.start[r], upper.start[r + 1]):
                require(0 <= upper.column[k] < n, "a CSR index must name a column")
                cell = cells + upper.column[k] * CELL
                add_panel(upper.value[k], cell, dot)
                add_panel(upper.value[k], own, cell + PANEL)
            add_panel(1, dot, cells + (first + r) * CELL + PANEL)
        for r in range(rows.n_rows):
            for c in range(PANEL):
                dot[c] = 0
            for k in range(rows.start[r], rows.start[r + 1]):
                require(0 <= rows.column[k] < n, "a CSR index must name a column")
                fetch_cell(&rows, k, cells, n)
                add_panel(rows.value[k], cells + rows.column[k] * CELL, dot)
            for c in range(PANEL):
                own[c] = sign * dot[c]
            for k in range(rows.start[r], rows.start[r + 1]):
                add_panel(rows.value[k], own, cells + rows.column[k] * CELL + PANEL)


def conjugate_step(products, diagonal, weights, x, residual, direction, squares, lengths):
    cdef Arena arena = Arena()
    cdef size i, c, slab, n = len(diagonal), n_slabs = len(products) // max(n, 1)
    require(n_slabs > 0, "there must be a product")
    cdef double* product = <double*>packed_matrix("products", products, n_slabs * n, CELL, c"f")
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
                    q[c] += product[(slab * n + i) * CELL + PANEL + c]
            for c in range(PANEL):
                total[c] += q[c] * p[i * PANEL + c]
            for c in range(PANEL):
                product[i * CELL + c] = q[c]
        for c in range(PANEL):
            factor[c] = length[c] = square[c] / total[c] if square[c] else 0
            total[c] = 0
        for i in range(n):
            for c in range(PANEL):
                q[c] = r[i * PANEL + c] - factor[c] * product[i * CELL + c]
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
