# The loop over a block's rows, a run at a time.

cdef enum:
    WIDE = 384  # columns from which BLAS beats the register tiles, as timed on AVX2
    LEAST_IN_PLACE = 128  # columns; narrower rows are copied within the first cache, at little cost
    THIN = 8  # columns of a product with the rows
    CACHED_BYTES = 320 << 10  # of z, if it is to stay in the second cache

cdef tuple BARE_OUTCOMES = tuple([Outcome(status, None) for status in (OK, NOT_FINITE, STOPPED)])


@cython.final
cdef class Reader(Run):
    """A run that moves through a block."""

    cdef object block  # keeps every input alive
    cdef Features features
    cdef Response response
    cdef Tallier tally  # None unless the block is audited
    cdef eqk_strip scale  # data is NULL where absent
    cdef const eqk_strip* packed  # the first term's input if its rows lie end to end, or NULL
    cdef const volatile char* stop

    def __cinit__(self, block, bint keep_sparse, bint several_targets=False, bint cached=False,
                  bint takes_link=False, bint is_thin=False):
        """Keep wide rows `cached` if asked. BLAS, and input by columns, need longer runs.

        A kernel `is_thin` if it spends so little on an entry that even crowded rows stay sparse.
        """
        self.block, self.arena = block, Arena()
        self.n_rows, self.drop, self.full_width = block.n, block.drop, len(block.shift)
        require(self.n_rows >= 0, "a block's n must be a count of rows")
        require(takes_link or block.link is None, "only moments and working take a link")
        require(self.full_width <= INT_MAX, "a block has too many columns")
        self.shift = input_doubles(self.arena, "shift", block.shift, self.full_width)
        if block.scale is not None:
            self.scale = strip_of("scale", block.scale, 1, self.n_rows)
        if block.stop is not None:
            require(len(block.stop) == 1, "stop must be one byte")
            self.stop = <char*>block.stop
        self.features = Features(self, block.ops)
        self.features.lay_out(self, keep_sparse, is_thin)
        cdef const Term* first = self.features.terms
        if self.features.n_terms and first.kind == COPY and first.n_strips == 1:
            self.packed = first.strips if lies_in_one_piece(first.strips) else NULL
        # A spline's pieces and sums take most of the first cache.
        cdef bint is_slight = self.width <= 8 and not self.sparse.quads
        self.capacity = MOST_ROWS if self.width > WIDE or is_slight else MOST_ROWS // 2
        if cached and self.packed != NULL:
            self.capacity = min(self.capacity, round_up(1 + CACHED_BYTES // (8 * self.ld), 8))
        self.capacity = min(self.capacity, round_up(max(self.n_rows, 1), 8))
        self.allocate()
        self.features.allocate(self)
        self.response = Response(self, block, several_targets)
        self.tally = Tallier(self) if block.audited else None

    cdef object outcome(self):
        """Return the status, the tally and a link's totals, for a kernel to return."""
        cdef Worker worker = self.response.worker
        if self.tally is None and worker is None:
            return BARE_OUTCOMES[self.status]
        return Outcome(self.status, None if self.tally is None else self.tally.found(),
                       None if worker is None else worker.found())

    cdef void rewind(self) noexcept nogil:
        self.start = self.n = 0
        if self.tally is not None:
            self.tally.clear()

    cdef bint advance(self) except -1 nogil:
        """Make the next rows. Return False at the end, or once `status` is not OK."""
        return self.step() and self.make_rows()

    cdef bint step(self) noexcept nogil:
        """Move to the next rows, without reading them."""
        self.start += self.n
        self.n = min(self.capacity, self.n_rows - self.start)
        if self.stop != NULL and self.stop[0]:
            self.status = STOPPED
        if self.n == 0 or self.status != OK:
            return False
        if self.any_missing or self.is_scaled:
            self.reset()
        return True

    cdef bint make_rows(self) except -1 nogil:
        self.features.fill(self)
        self.response.fill(self)
        if self.any_missing:
            self.clear_missing()
        if self.tally is not None:
            self.tally.add(self, self.response.stores_target)
        if self.scale.data != NULL:  # after the audit, in which a row that it hides still counts
            self.apply_scale()
        return self.status == OK

    cdef void apply_scale(self) noexcept nogil:
        cdef size before
        self.load(&self.scale, ZEROS, self.factor, 1, True)
        if self.any_missing:
            before = self.counted()
            self.clear_missing()
            if self.tally is not None:
                self.tally.hidden += before - self.counted()
        self.multiply_rows(self.factor)

    cdef eqk_ahead ahead(self, const eqk_strip* strip, size part, size parts) noexcept nogil:
        """Return one of `parts` shares of the next rows of an input that lies in one piece."""
        if strip == NULL:
            return eqk_ahead(<uintptr_t>self.z, 0)
        cdef size share = self.n * strip.row_stride // parts
        return eqk_ahead(
            <uintptr_t>strip.data + (self.start + self.n) * strip.row_stride + part * share, share
        )

    cdef const eqk_strip* float_rows(self, size least_columns) noexcept:
        """Return the input if it is only rows of floats, which a kernel may read in place."""
        cdef const eqk_strip* strip = self.packed
        if (
            strip != NULL and self.features.n_terms == 1 and strip.columns >= least_columns
            and strip.kind == c"f" and strip.column_stride == strip.itemsize and not strip.swapped
            and self.scale.data == NULL
        ):
            return strip
        return NULL

    cdef const eqk_strip* plain_rows(self) noexcept:
        """Return such an input if it is wide, and the block has no target or weights."""
        if self.response.y.data == self.response.weights.data == NULL and (
            self.tally is None or self.tally.width == self.full_width
        ):
            return self.float_rows(LEAST_IN_PLACE)
        return NULL

    cdef double* plain_sums(self) noexcept nogil:
        """Return zeros to which such a kernel adds the current rows; NULL if there is no audit."""
        if self.tally is None:
            return NULL
        return <double*>memset(self.sums, 0, self.ld * sizeof(double))
