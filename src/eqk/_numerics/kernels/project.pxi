# Per-row outputs: features, their products with a matrix, and the products' norms.

cdef enum:
    BLAS_PANEL = 128

cdef double EPSILON = 2.220446049250313e-16


@cython.final
cdef class Multiplier:
    """Multiplies a reader's rows by a matrix, a panel of columns at a time.

    A panel stops at its last row that is not zero, which halves the work for a triangle. The one
    narrow panel comes first, where a triangle is shortest.
    """

    cdef Reader reader
    cdef const double* matrix  # (M + 1, k)
    cdef const double* dense  # its rows for the dense part; in panels if `tiled`
    cdef double* result  # (rows, panel)
    cdef size* reach
    cdef size k, depth, panel, n_panels
    cdef bint tiled

    def __cinit__(self, Reader reader, const double[:, ::1] matrix, bint tiled=False):
        cdef size p, d, j
        cdef const double* row
        cdef double* packed = NULL
        self.reader, self.matrix = reader, &matrix[0, 0]
        self.k, self.depth = matrix.shape[1], reader.width - 1
        self.tiled = tiled or self.k <= simd.panel or (
            not reader.is_sparse and max(self.k, self.depth) <= WIDE
        )
        self.panel = simd.panel if self.tiled else BLAS_PANEL
        self.n_panels = round_up(self.k, self.panel) // self.panel
        self.result = reader.arena.doubles(reader.capacity * self.panel)
        self.reach = <size*>reader.arena.take(self.n_panels, sizeof(size))
        self.dense = self.matrix
        if self.tiled or reader.is_sparse:
            self.dense = packed = reader.arena.doubles(self.depth * self.n_panels * self.panel)
        with nogil:
            for p in range(self.n_panels):
                for d in range(self.depth):
                    row = self.matrix + reader.place[d] * self.k + self.first(p)
                    if packed != NULL:
                        memcpy(packed + (p * self.depth + d) * self.panel, row,
                               self.columns(p) * sizeof(double))
                    for j in range(self.columns(p)):
                        if row[j] != 0:
                            self.reach[p] = d + 1
                            break

    cdef inline size first(self, size p) noexcept nogil:
        return max(0, self.k - (self.n_panels - p) * self.panel)

    cdef inline size columns(self, size p) noexcept nogil:
        return self.first(p + 1) - self.first(p)

    cdef void tile(self, size p, bint square, double* out) noexcept nogil:
        simd.product(self.reader.z, self.reader.n, self.reader.ld,
                     self.dense + p * self.depth * self.panel, self.reach[p], self.columns(p),
                     square, out, self.reader.ahead(self.reader.packed, p, self.n_panels))

    cdef void multiply(self, size p) noexcept nogil:
        """Put the product with panel p in `result`."""
        cdef size n = self.reader.n, ld = self.reader.ld, columns = self.columns(p)
        if self.tiled:
            self.tile(p, False, self.result)
        elif not self.reader.is_sparse:
            gemm(False, False, n, columns, max(self.reach[p], 1), 1, self.reader.z, ld,
                 self.matrix + self.first(p), self.k, 0, self.result, self.panel)
        else:
            gemm(False, False, n, columns, self.depth, 1, self.reader.z, ld,
                 self.dense + p * self.depth * self.panel, self.panel, 0, self.result, self.panel)
        if self.reader.is_sparse:
            simd.quad.rows(&self.reader.sparse, n, self.matrix + self.first(p), self.k, columns,
                           self.result, self.panel)

    cdef bint write(self, size p, double* out, size row_step, size column_step) noexcept nogil:
        """Write the product with panel p, and return whether any of it is not finite."""
        cdef size n = self.reader.n, columns = self.columns(p)
        if row_step == 1 and not self.tiled and not self.reader.is_sparse:
            gemm(True, True, columns, n, max(self.reach[p], 1), 1, self.matrix + self.first(p),
                 self.k, self.reader.z, self.reader.ld, 0, self.result, n)
            return scatter(self.result, columns, n, n, out, column_step, 1)
        self.multiply(p)
        return scatter(self.result, n, columns, self.panel, out, row_step, column_step)

    cdef void squared_norms(self, double* out) noexcept nogil:
        cdef size p, r, j, n = self.reader.n, lanes = simd.lanes
        cdef double* row
        cdef double total
        memset(out, 0, n * sizeof(double))
        if self.tiled and not self.reader.is_sparse:
            memset(self.result, 0, self.reader.capacity * lanes * sizeof(double))
            for p in range(self.n_panels):
                self.tile(p, True, self.result)
            for r in range(n):
                for j in range(lanes):
                    out[r] += self.result[r * lanes + j]
            return
        for p in range(self.n_panels):
            if self.columns(p) < self.panel:
                memset(self.result, 0, n * self.panel * sizeof(double))
            self.multiply(p)
            for r in range(n):
                row = self.result + r * self.panel
                simd.dots(row, 1, self.panel, row, &total)
                out[r] += total


cdef void finish_rows(Reader reader, bint flawed, double fill, double* out, size k,
                      size row_step, size column_step) noexcept nogil:
    """Report an overflow in the current rows of an output, and fill those that are missing."""
    cdef size r, j
    if flawed:
        reader.status = NOT_FINITE
    if reader.any_missing:
        for r in range(reader.n):
            if reader.missing[r]:
                for j in range(k):
                    out[r * row_step + j * column_step] = fill


cdef void write_column(Reader reader, const double* values, double fill, double* out,
                       size step) noexcept nogil:
    out += reader.start * step
    finish_rows(reader, scatter(values, reader.n, 1, 1, out, step, 1), fill, out, 1, step, 1)


def features(block, double[:, ::1] out):
    cdef Reader reader = Reader(block, False, cached=True)
    check_output_matrix("out", out, reader.n_rows, reader.full_width - 2)
    cdef size r, k = out.shape[1]
    cdef double* rows
    with nogil:
        while reader.advance() and k:
            rows = &out[reader.start, 0]
            for r in range(reader.n):
                memcpy(rows + r * k, reader.z + r * reader.ld + 1, k * sizeof(double))
            finish_rows(reader, False, NAN, rows, k, k, 1)
    return reader.outcome()


def project(block, const double[:, ::1] matrix, double[:, :] out, double fill):
    cdef size p, k = matrix.shape[1]
    cdef Reader reader = Reader(block, True, cached=k == 1, is_thin=k <= THIN)
    matrix = input_matrix("matrix", matrix, reader.full_width - 1, k)
    check_output_matrix("out", out, reader.n_rows, k)
    cdef size row_step = out.strides[0] // 8, column_step = out.strides[1] // 8
    cdef Multiplier multiplier = Multiplier(reader, matrix) if k > 1 else None
    cdef RowDots dots = RowDots(reader, matrix[:, 0]) if k == 1 else None
    cdef double* rows
    cdef bint flawed
    with nogil:
        while k == 1 and dots.advance():
            write_column(reader, dots.values, fill, &out[0, 0], row_step)
        while k > 1 and reader.advance():
            rows, flawed = &out[reader.start, 0], False
            for p in range(multiplier.n_panels):
                flawed |= multiplier.write(p, rows + multiplier.first(p) * column_step,
                                           row_step, column_step)
            finish_rows(reader, flawed, fill, rows, k, row_step, column_step)
    return reader.outcome()


@cython.final
cdef class SparseNorms:
    """Squared norms of sparse rows times a root of S, by way of S where that loses no digits."""

    cdef Reader reader
    cdef const double* root
    cdef const double* covariance
    cdef double* deviation
    cdef double* value
    cdef size* column
    cdef double* whitened
    cdef size k, order

    def __cinit__(self, Reader reader, const double[:, ::1] root, const double[:, ::1] covariance):
        cdef size i, longest = 0
        self.reader, self.root, self.covariance = reader, &root[0, 0], &covariance[0, 0]
        self.order, self.k = root.shape[0], root.shape[1]
        if reader.features.n_csr > 0:
            for i in range(reader.n_rows):
                longest = max(longest, reader.features.csr_entries(i, i + 1))
        longest += reader.width + reader.features.slots
        self.value = reader.arena.doubles(longest)
        self.column = <size*>reader.arena.take(longest, sizeof(size))
        self.whitened = reader.arena.doubles(round_up(self.k, 8))
        self.deviation = reader.arena.doubles(self.order)
        for i in range(self.order):
            self.deviation[i] = sqrt(covariance[i, i])

    cdef double of_row(self, size r) noexcept nogil:
        cdef const eqk_sparse* sparse = &self.reader.sparse
        cdef const double* row
        cdef double inner, total = 0, bound = 0
        cdef size a, b, count = self.reader.width - 1
        for a in range(count):
            self.column[a] = self.reader.place[a]
            self.value[a] = self.reader.z[r * self.reader.ld + a]
        for a in range(sparse.first[r], sparse.first[r + 1]):
            self.column[count], self.value[count] = sparse.column[a], sparse.value[a]
            count += 1
        for a in range(count):
            row = self.covariance + self.column[a] * self.order
            inner = 0.5 * self.value[a] * row[self.column[a]]
            for b in range(a):
                inner += self.value[b] * row[self.column[b]]
            total += 2 * self.value[a] * inner
            bound += fabs(self.value[a]) * self.deviation[self.column[a]]
        if EPSILON * bound * bound <= 1e-11 * total:
            return total
        memset(self.whitened, 0, self.k * sizeof(double))
        for a in range(count):
            simd.axpy(self.value[a], self.root + self.column[a] * self.k, self.whitened, self.k)
        simd.dots(self.whitened, 1, round_up(self.k, 8), self.whitened, &total)
        return total


def norms(block, const double[:, ::1] root, const double[:, ::1] covariance,
          const double[::1] vector, double[::1] squares, double[::1] dots):
    cdef Reader reader = Reader(block, covariance is not None or root.shape[0] > 2 * root.shape[1])
    cdef size order = reader.full_width - 1
    root = input_matrix("root", root, order, root.shape[1])
    if covariance is not None:
        covariance = input_matrix("covariance", covariance, order, order)
    vector = input_vector("vector", vector, reader.full_width)
    check_output_vector("squares", squares, reader.n_rows)
    check_output_vector("dots", dots, reader.n_rows)
    cdef bint by_covariance = reader.is_sparse and covariance is not None
    cdef Multiplier dense_norms = None if by_covariance else Multiplier(reader, root)
    cdef SparseNorms sparse_norms = (
        SparseNorms(reader, root, covariance) if by_covariance else None
    )
    cdef double* dense = dense_part(reader, &vector[0], vector.shape[0])
    cdef double* values = reader.arena.doubles(reader.capacity)
    cdef size r
    with nogil:
        while reader.advance():
            dot_rows(reader, &vector[0], dense, values)
            write_column(reader, values, NAN, &dots[0], 1)
            if by_covariance:
                for r in range(reader.n):
                    values[r] = sparse_norms.of_row(r)
            else:
                dense_norms.squared_norms(values)
            write_column(reader, values, NAN, &squares[0], 1)
    return reader.outcome()
