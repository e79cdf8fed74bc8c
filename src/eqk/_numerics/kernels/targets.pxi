# The rows that targets after the first add to a Gram matrix: each one's products with the inputs,
# and then its own sum of squares.

cdef struct Pairs:  # an array in double-double, or in double if lo is NULL
    double* hi
    double* lo


cdef Pairs take_pairs(Arena arena, size count, bint precise) except *:
    cdef Pairs pairs
    pairs.hi, pairs.lo = arena.doubles(count), NULL
    if precise:
        pairs.lo = arena.doubles(count)
    return pairs


cdef inline void move_pair(Pairs source, size at, Pairs total, size to) noexcept nogil:
    """Add an entry to a total, and clear it."""
    if source.lo == NULL:
        total.hi[to] += source.hi[at]
    else:
        simd.precise_axpy(1, 0, source.hi + at, source.lo + at, total.hi + to, total.lo + to, 1)
        source.lo[at] = 0
    source.hi[at] = 0


@cython.final
cdef class LaterTargets:
    """Sums a reader's later targets, a panel at a time, while its rows are in the cache."""

    cdef Reader reader
    cdef Response response
    cdef const eqk_strip* packed  # the targets, if they lie in one piece and fill one panel at most
    cdef size count
    cdef bint precise
    cdef Pairs dense  # by target, then by dense column
    cdef Pairs sparse  # by column of z, then by target
    cdef Pairs squares
    cdef double* norms

    def __cinit__(self, Reader reader, bint precise):
        cdef Arena arena = reader.arena
        cdef size panel_ld = reader.response.panel_ld  # loops run over a panel's whole stride
        self.reader, self.response, self.precise = reader, reader.response, precise
        self.count = self.response.later.columns
        self.dense = take_pairs(arena, round_up(self.count, 4) * reader.ld, precise)
        if reader.is_sparse:
            self.sparse = take_pairs(arena, reader.full_width * self.count, precise)
        self.squares = take_pairs(arena, self.count + panel_ld, precise)
        self.norms = arena.doubles(reader.ld + panel_ld)
        if self.count <= TARGET_PANEL and lies_in_one_piece(&self.response.later):
            self.packed = &self.response.later

    cdef void add(self) noexcept nogil:
        """Add the reader's rows, which have been weighed."""
        cdef size p, first, count, n = self.reader.n, inputs = self.reader.width - 1
        cdef size ld = self.reader.ld, ldt = self.response.panel_ld
        cdef const double* z = self.reader.z
        cdef const double* t = self.response.panel
        cdef double* dense
        for p in range(self.response.n_panels):
            self.response.match_panel(self.reader, p)
            first, count = p * TARGET_PANEL, self.response.panel_columns(p)
            dense = self.dense.hi + first * ld
            if self.precise:
                simd.precise_cross(t, ldt, count, z, n, ld, inputs, dense,
                                   self.dense.lo + first * ld, self.norms)
                simd.precise_squares(t, n, ldt, count, self.squares.hi + first,
                                     self.squares.lo + first)
            else:
                simd.cross(t, ldt, count, z, n, ld, inputs, dense,
                           self.reader.ahead(self.packed, 0, 1))
                simd.squares(t, n, ldt, count, self.squares.hi + first)
            if self.reader.is_sparse:
                self.add_sparse(first, count)

    cdef void add_sparse(self, size first, size count) noexcept nogil:
        cdef const eqk_sparse* entries = &self.reader.sparse
        cdef const double* row
        cdef size r, i, at
        for r in range(self.reader.n):
            row = self.response.panel + r * self.response.panel_ld
            for i in range(entries.first[r], entries.first[r + 1]):
                at = entries.column[i] * self.count + first
                if self.precise:
                    simd.precise_axpy(entries.value[i], 0, row, ZEROS, self.sparse.hi + at,
                                      self.sparse.lo + at, count)
                else:
                    simd.axpy(entries.value[i], row, self.sparse.hi + at, count)

    cdef void flush(self, Pairs total) noexcept nogil:
        """Move the sums so far to their rows of the Gram matrix."""
        cdef size j, d, row, order = self.reader.full_width
        for j in range(self.count):
            row = (order + j) * order
            for d in range(self.reader.width - 1):
                move_pair(self.dense, j * self.reader.ld + d, total, row + self.reader.place[d])
            if self.reader.is_sparse:
                for d in range(order - 1):
                    move_pair(self.sparse, d * self.count + j, total, row + d)
            move_pair(self.squares, j, total, row + order - 1)
