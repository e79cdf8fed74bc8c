# Each row's product with one vector.


cdef void dot_rows(Reader reader, const double* vector, const double* dense,
                   double* out) noexcept nogil:
    cdef size r, i
    cdef double total
    simd.dots(reader.z, reader.n, reader.ld, dense, out)
    if reader.is_sparse:
        for r in range(reader.n):
            total = out[r]
            for i in range(reader.sparse.first[r], reader.sparse.first[r + 1]):
                total += reader.sparse.value[i] * vector[reader.sparse.column[i]]
            out[r] = total


@cython.final
cdef class RowDots:
    """Advances a reader, and puts its rows' products with a vector in `values`.

    Wide rows of plain floats are multiplied where they lie, as copying them would cost more.
    """

    cdef Reader reader
    cdef const double* vector  # (M + 1,), contiguous
    cdef const double* dense
    cdef const eqk_strip* plain  # such rows, or NULL
    cdef const double* zeros
    cdef double* values

    def __cinit__(self, Reader reader, const double[:] vector):
        self.reader, self.vector = reader, &vector[0]
        self.dense = dense_part(reader, self.vector, vector.shape[0])
        self.values = reader.arena.doubles(reader.capacity)
        self.zeros = reader.arena.doubles(reader.ld)
        self.plain = reader.plain_rows()

    cdef bint advance(self) except -1 nogil:
        if self.plain != NULL:
            return self.reader.step() and self.multiply_in_place()
        if not self.reader.advance():
            return False
        if self.reader.is_sparse or self.reader.width - 2 < LEAST_IN_PLACE:
            dot_rows(self.reader, self.vector, self.dense, self.values)
        else:
            self.multiply_copies()
        return True

    cdef void multiply_copies(self) noexcept nogil:
        """Sum in the order of `multiply_in_place`, so that no layout changes a row's product."""
        cdef size r, ld = self.reader.ld
        cdef eqk_strip rows = scratch_strip(self.reader.z + 1, self.reader.width - 2, ld)
        simd.dots_in_place(&rows, 0, self.reader.n, self.zeros, self.vector + 1, self.values, NULL)
        for r in range(self.reader.n):
            self.values[r] += self.reader.z[r * ld] * self.vector[0]

    cdef bint multiply_in_place(self) except -1 nogil:
        cdef size r, n = self.reader.n
        cdef bint is_finite = True
        simd.dots_in_place(self.plain, self.reader.start, n, self.reader.shift + 1, self.vector + 1,
                           self.values, self.reader.plain_sums())
        for r in range(n):
            self.values[r] += self.vector[0]
            is_finite &= isfinite(self.values[r]) != 0
        if not is_finite:  # the reader judges such rows, and keeps the tally
            self.reader.make_rows()
            for r in range(n):
                if self.reader.missing[r]:
                    self.values[r] = 0
        elif self.reader.tally is not None:
            self.reader.tally.add_plain(self.reader)
        return self.reader.status == OK
