# Blocked factorisation and solves. Each matrix may be a view, with contiguous rows.

cdef enum:
    DIAGONAL_BLOCK = 64  # so that its rows of a panel stay in the first cache


cdef inline size leading(const double[:, :] matrix) noexcept nogil:
    return max(matrix.strides[0] // <size>sizeof(double), matrix.shape[1], 1)


cdef inline size first_half(size order) noexcept nogil:
    return round_up(order // 2, DIAGONAL_BLOCK)


cdef void solve_block(bint transpose, size n, size k, const double* r, size ldr,
                      double* b, size ldb) noexcept nogil:
    """From its last row and column to its first, an upper triangle is a lower one."""
    cdef size whole = k - k % simd.lanes
    if transpose:
        simd.solve(r, 1, ldr, n, b, ldb, whole)
    else:
        simd.solve(r + (n - 1) * (ldr + 1), -ldr, -1, n, b + (n - 1) * ldb, -ldb, whole)
    trsm(transpose, n, k - whole, r, ldr, b + whole, ldb)


cdef void solve_blocks(bint transpose, size n, size k, const double* r, size ldr,
                       double* b, size ldb) noexcept nogil:
    if n <= DIAGONAL_BLOCK:
        solve_block(transpose, n, k, r, ldr, b, ldb)
        return
    cdef size half = first_half(n)
    cdef double* below = b + half * ldb
    if transpose:
        solve_blocks(True, half, k, r, ldr, b, ldb)
        gemm(True, False, n - half, k, half, -1, r + half, ldr, b, ldb, 1, below, ldb)
    solve_blocks(transpose, n - half, k, r + half * ldr + half, ldr, below, ldb)
    if not transpose:
        gemm(False, False, half, k, n - half, -1, r + half, ldr, below, ldb, 1, b, ldb)
        solve_blocks(False, half, k, r, ldr, b, ldb)


cdef size first_bad_pivot(size n, const double* r, size ld) noexcept nogil:
    cdef size i
    for i in range(n):
        if r[i * ld + i] == 0 or not isfinite(r[i * ld + i]):
            return i
    return -1


cdef size factor_blocks(size n, double* a, size ld) noexcept nogil:
    cdef size failed, half = first_half(n)
    if n <= DIAGONAL_BLOCK:
        failed = potrf(n, a, ld)
        return failed if failed >= 0 else first_bad_pivot(n, a, ld)
    failed = factor_blocks(half, a, ld)
    if failed >= 0:
        return failed
    solve_blocks(True, half, n - half, a, ld, a + half, ld)
    syrk(n - half, half, -1, a + half, ld, a + half * ld + half, ld)
    failed = factor_blocks(n - half, a + half * ld + half, ld)
    return half + failed if failed >= 0 else -1


def cholesky(double[:, :] a):
    cdef size i, failed = -1, order = a.shape[0]
    check_output_matrix("a", a, order, order)
    check_suits_blas(a)
    if order:
        with nogil:
            failed = factor_blocks(order, &a[0, 0], leading(a))
            for i in range(order):
                memset(&a[i, 0], 0, i * sizeof(double))
    return failed


def solve_triangular(const double[:, :] r, double[:, :] b, bint transpose):
    cdef size failed = -1, order = r.shape[0]
    r = input_view("r", r, order, order)
    check_output_matrix("b", b, order, b.shape[1])
    check_suits_blas(b)
    if order:
        with nogil:
            failed = first_bad_pivot(order, &r[0, 0], leading(r))
            if failed < 0 and b.shape[1]:
                solve_blocks(transpose, order, b.shape[1], &r[0, 0], leading(r),
                             &b[0, 0], leading(b))
    return failed


def eliminate(const double[:, :] rows, double[:, :] c):
    cdef size k = rows.shape[0], above = c.shape[0] - c.shape[1], n = c.shape[1]
    check_output_matrix("c", c, c.shape[0], n)
    check_suits_blas(c)
    require(above >= 0, "c must reach down to its diagonal")
    rows = input_view("rows", rows, k, c.shape[0])
    if k == 0 or n == 0:
        return
    cdef size ld = leading(rows)
    with nogil:
        gemm(True, False, above, n, k, -1, &rows[0, 0], ld, &rows[0, above], ld,
             1, &c[0, 0], leading(c))
        syrk(n, k, -1, &rows[0, above], ld, &c[above, 0], leading(c))
