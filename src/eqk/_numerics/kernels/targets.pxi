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
    cdef size count, padded
    cdef bint precise
    cdef Pairs dense  # by target, then by dense column
    cdef Pairs sparse  # by column of z, then by target
    cdef Pairs squares
    cdef double* norms
    cdef double* low  # these three choose the shifts
    cdef double* high
    cdef double* sums

    def __cinit__(self, Reader reader, bint precise):
        cdef Arena arena = reader.arena
        cdef size j
        self.reader, self.precise, self.count = reader, precise, reader.later.columns
        self.padded = self.count + reader.panel_ld  # loops run over a panel's whole stride
        self.dense = take_pairs(arena, round_up(self.count, 4) * reader.ld, precise)
        if reader.is_sparse:
            self.sparse = take_pairs(arena, reader.full_width * self.count, precise)
        self.squares = take_pairs(arena, self.padded, precise)
        self.norms = arena.doubles(reader.ld + reader.panel_ld)
        self.low, self.high = arena.doubles(self.padded), arena.doubles(self.padded)
        self.sums = arena.doubles(self.padded)
        for j in range(self.padded):
            self.low[j], self.high[j] = INFINITY, -INFINITY

    cdef void survey(self) noexcept nogil:
        """Widen each target's range, and add to its weighted sum, by the reader's rows."""
        cdef size panel, first, count, n = self.reader.n, ld = self.reader.panel_ld
        cdef double low[MOST_ROWS]
        cdef double high[MOST_ROWS]
        cdef double sums[MOST_ROWS]
        for panel in range(self.reader.n_panels):
            first = panel * TARGET_PANEL
            count = self.read(first, False)
            # In copies, since the panel's padding would spill onto the next panel's targets.
            memcpy(low, self.low + first, ld * sizeof(double))
            memcpy(high, self.high + first, ld * sizeof(double))
            memset(sums, 0, ld * sizeof(double))
            simd.extent(self.reader.panel, n, ld, self.reader.weight, low, high)
            simd.combine(self.reader.panel, n, ld, self.reader.weight, sums)
            memcpy(self.low + first, low, count * sizeof(double))
            memcpy(self.high + first, high, count * sizeof(double))
            simd.axpy(1, sums, self.sums + first, count)

    cdef size read(self, size first, bint weighed) noexcept nogil:
        """Read a panel, and multiply its rows as those of z have been. Return its width."""
        cdef size r, count = self.reader.read_panel(first)
        if weighed or self.reader.any_missing or self.reader.scale.data != NULL:
            for r in range(self.reader.n):
                self.reader.factor[r] = self.reader.z[r * self.reader.ld]  # what became of 1
            simd.scale_rows(self.reader.panel, self.reader.n, self.reader.panel_ld,
                            self.reader.factor)
        return count

    cdef void add(self) noexcept nogil:
        """Add the reader's rows, which have been weighed."""
        cdef size panel, first, count, n = self.reader.n, inputs = self.reader.width - 1
        cdef size ld = self.reader.ld, ldt = self.reader.panel_ld
        cdef const double* z = self.reader.z
        cdef const double* t = self.reader.panel
        cdef double* dense
        for panel in range(self.reader.n_panels):
            first = panel * TARGET_PANEL
            count = self.read(first, self.reader.weights.data != NULL)
            dense = self.dense.hi + first * ld
            if self.precise:
                simd.precise_cross(t, ldt, count, z, n, ld, inputs, dense,
                                   self.dense.lo + first * ld, self.norms)
                simd.precise_squares(t, n, ldt, count, self.squares.hi + first,
                                     self.squares.lo + first)
            else:
                simd.cross(t, ldt, count, z, n, ld, inputs, dense, self.ahead())
                simd.squares(t, n, ldt, count, self.squares.hi + first)
            if self.reader.is_sparse:
                self.add_sparse(first, count)

    cdef eqk_ahead ahead(self) noexcept nogil:
        """Return the next rows' targets, if they lie in one piece and fill one panel at most."""
        cdef const eqk_strip* y = &self.reader.later
        cdef size n = self.reader.n
        if self.count <= TARGET_PANEL and 0 < y.row_stride <= 2 * y.columns * y.column_stride:
            return eqk_ahead(<uintptr_t>y.data + (self.reader.start + n) * y.row_stride,
                             n * y.row_stride)
        return eqk_ahead(<uintptr_t>self.reader.z, 0)

    cdef void add_sparse(self, size first, size count) noexcept nogil:
        cdef const eqk_sparse* entries = &self.reader.sparse
        cdef const double* row
        cdef size r, i, at
        for r in range(self.reader.n):
            row = self.reader.panel + r * self.reader.panel_ld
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
