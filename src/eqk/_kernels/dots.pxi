# Each row's product with one vector.

cdef enum:
    LEAST_IN_PLACE = 128  # columns; narrower rows are copied within the first cache, at little cost


cdef double* dense_part(Reader reader, const double* vector, size length) except NULL:
    """Return the entries of a vector that go with the reader's dense columns."""
    cdef double* part = reader.arena.doubles(reader.ld)
    cdef size d
    for d in range(reader.width):
        if reader.place[d] < length:
            part[d] = vector[reader.place[d]]
    return part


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
    cdef double* values

    def __cinit__(self, Reader reader, const double[:] vector):
        cdef const eqk_strip* strip = reader.packed_rows()
        self.reader, self.vector = reader, &vector[0]
        self.dense = dense_part(reader, self.vector, vector.shape[0])
        self.values = reader.arena.doubles(reader.capacity)
        if (
            strip != NULL and reader.n_terms == 1 and strip.columns >= LEAST_IN_PLACE
            and strip.kind == c"f" and strip.column_stride == strip.itemsize and not strip.swapped
            and reader.y.data == reader.weights.data == reader.scale.data == NULL
            and (reader.audit == NULL or reader.tally_width == reader.full_width)
        ):
            self.plain = strip

    cdef bint advance(self) noexcept nogil:
        if self.plain != NULL:
            return self.reader.step() and self.multiply_in_place()
        if not self.reader.advance():
            return False
        dot_rows(self.reader, self.vector, self.dense, self.values)
        return True

    cdef bint multiply_in_place(self) noexcept nogil:
        cdef size r, n = self.reader.n, columns = self.plain.columns
        cdef double* sums = NULL if self.reader.audit == NULL else self.reader.sums
        cdef bint is_finite = True
        if sums != NULL:
            memset(sums, 0, columns * sizeof(double))
        simd.dots_in_place(self.plain, self.reader.start, n, self.reader.shift + 1, self.vector + 1,
                           self.values, sums)
        for r in range(n):
            self.values[r] += self.vector[0]
            is_finite &= isfinite(self.values[r]) != 0
        if not is_finite:  # the reader judges such rows, and keeps the tally
            self.reader.make_rows()
            for r in range(n):
                if self.reader.missing[r]:
                    self.values[r] = 0
        elif sums != NULL:
            self.reader.audit[0] = self.reader.audit[0] + n
            simd.axpy(1, sums, self.reader.audit + 1, columns)
            self.reader.n_counted = self.reader.n_counted + n
        return self.reader.status == OK
