# Wide rows that need only a shift, which `packed_gram` reads where they lie, with no copy in z.


@cython.final
cdef class Source:
    """The addresses of a reader's columns of z. It serves only if `is_usable`."""

    cdef Reader reader
    cdef eqk_source run
    cdef const char** starts  # of the features' first row
    cdef double* target
    cdef bint is_usable

    def __cinit__(self, Reader reader):
        cdef Response response = reader.response
        cdef size c
        self.reader = reader
        self.starts = <const char**>reader.arena.take(reader.ld, sizeof(char*))
        self.is_usable = (
            not (reader.drop or reader.is_weighted or response.later.columns)
            and reader.tally is None and reader.scale.data == NULL and response.y.data != NULL
            and self.find_features()
        )
        self.target = reader.arena.doubles(reader.capacity)
        self.run.shift = reader.arena.doubles(reader.ld)
        self.run.columns = <const char**>reader.arena.take(reader.ld, sizeof(char*))
        self.run.columns[0] = <const char*>reader.weight  # all ones
        self.run.columns[reader.width - 1] = <const char*>self.target
        for c in range(reader.width, reader.ld):
            self.run.columns[c] = <const char*>ZEROS

    cdef bint find_features(self) noexcept:
        """Return whether all are contiguous columns of doubles, or one wide matrix of such rows."""
        cdef const eqk_strip* rows = self.reader.float_rows(WIDE)
        cdef const eqk_strip* strip
        cdef const Term* term
        cdef size i, j, c, place = 1
        self.run.row_stride = 8 if rows == NULL else rows.row_stride
        for i in range(self.reader.features.n_terms):
            term = &self.reader.features.terms[i]
            if term.kind != COPY:
                return False
            for j in range(term.n_strips):
                strip = &term.strips[j]
                if strip.kind != c"f" or strip.itemsize != 8 or strip.swapped:
                    return False
                if strip.row_stride != self.run.row_stride:
                    return False
                for c in range(strip.columns):
                    self.starts[place + c] = strip.data + c * strip.column_stride
                place += strip.columns
        return True

    cdef const eqk_source* current(self) noexcept nogil:
        """Return the reader's current rows."""
        cdef size c, width = self.reader.width
        for c in range(1, width - 1):
            self.run.columns[c] = self.starts[c] + self.reader.start * self.run.row_stride
        memcpy(self.run.shift + 1, self.reader.shift + 1, (width - 1) * sizeof(double))
        self.reader.load(&self.reader.response.y, ZEROS, self.target, 1, False)
        return &self.run
