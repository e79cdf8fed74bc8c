# Conjugate gradients, for a panel of right sides at a time.

cdef enum:
    PANEL = 4  # right sides
    CELL = 2 * PANEL  # their entries of one row, and then the products', which fill a cache line


def panel_product(upper_starts, upper_columns, upper_values, size first, starts, columns, values,
                  double sign, const double[:, ::1] x, out):
    cdef Arena arena = Arena()
    cdef size r, n = x.shape[0]
    cdef Compressed upper = compressed_input(arena, len(upper_starts) - 1, upper_starts,
                                             upper_columns, upper_values)
    cdef Compressed rows = compressed_input(arena, len(starts) - 1, starts, columns, values)
    x = input_matrix("x", x, n, PANEL)
    cdef double* cells = <double*>packed_matrix("out", out, n, CELL, c"f")
    require(0 <= first <= n - upper.n_rows, "the rows must lie within the matrix")
    check_starts(&upper)
    check_starts(&rows)
    with nogil:
        for r in range(n):
            memcpy(cells + r * CELL, &x[r, 0], PANEL * sizeof(double))
            memset(cells + r * CELL + PANEL, 0, PANEL * sizeof(double))
        require(not (simd.quad.mirrored_cells(&upper, first, cells, n)
                     or simd.quad.gram_cells(&rows, sign, cells, n)),
                "a CSR index must name a column")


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
