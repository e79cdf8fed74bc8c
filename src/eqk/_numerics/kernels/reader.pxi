# From a Block to features, a cache-sized run of rows at a time.

cdef enum:
    MISSING_CODE = -1
    UNSEEN_CODE = -2
    WIDE = 384  # columns from which BLAS beats the register tiles, as timed on AVX2
    TALLIED_FEATURES = 16384  # as in _block.py
    TARGET_PANEL = 128  # later targets that are held at once
    LEAST_IN_PLACE = 128  # columns; narrower rows are copied within the first cache, at little cost
    CACHED_BYTES = 320 << 10  # of z, if it is to stay in the second cache


cdef inline eqk_strip columns_of(eqk_strip strip, size first, size count) noexcept nogil:
    strip.data += first * strip.column_stride
    strip.columns = count
    return strip


cdef inline size row_stride(size width) noexcept nogil:
    cdef size ld = round_up(width, simd.lanes)
    if ld % 32 == 0:  # such strides crowd a column into a few cache sets
        ld += simd.lanes
    return ld

cdef tuple BARE_OUTCOMES = tuple([Outcome(status, None) for status in (OK, NOT_FINITE, STOPPED)])


@cython.final
cdef class Reader:
    """Makes `n` rows of z at a time: a dense part, and the non-zeros of the sparse terms.

    Column d of the dense part is column `place[d]` of z. It opens with the constant and ends with
    the target. Unless `is_sparse`, it is all of z. Targets after the first are `later`: they are
    no part of z, and are read into `panel`, some columns at a time.
    """

    cdef object block  # keeps every input alive
    cdef Arena arena
    cdef Term* terms
    cdef Term** csr  # the terms whose rows vary in length
    cdef size n_csr
    cdef eqk_strip y, weights, scale  # data is NULL where absent
    cdef const double* shift
    cdef object tally_sums
    cdef double* audit  # the data of those sums, or NULL
    cdef size n_counted, n_hidden, tally_width
    cdef const volatile char* stop
    cdef bint drop, is_sparse, any_missing
    cdef size n_terms, n_rows, full_width, width, ld, capacity, slots
    cdef int status
    cdef const char* broken_rule  # set by a loop that meets an index out of range

    cdef size start, n
    cdef double* z
    cdef int32_t* place
    cdef eqk_sparse sparse
    cdef double* weight  # 0 for a missing row
    cdef char* missing
    cdef double* factor
    cdef double* raw
    cdef double* features
    cdef double* no_shift
    cdef double* sums

    cdef eqk_strip later  # of no columns unless there are several targets
    cdef double* panel
    cdef size n_panels, panel_ld
    cdef size panel_first  # the later target that the panel opens with, or -1 if it is stale

    def __cinit__(self, block, bint keep_sparse, bint several_targets=False, bint cached=False):
        self.block, self.arena = block, Arena()
        self.n_rows, self.drop, self.full_width = block.n, block.drop, len(block.shift)
        require(self.n_rows >= 0, "a block's n must be a count of rows")
        require(self.full_width <= INT_MAX, "a block has too many columns")
        self.shift = <const double*>packed_input(self.arena, "shift", block.shift, self.full_width,
                                                 c"f", 8)
        if block.y is not None:
            self.y = strip_of("y", block.y, ONE_OR_TWO if several_targets else 1, self.n_rows)
            require(0 < self.y.columns <= INT_MAX, "y must have a column for each target")
            self.later = columns_of(self.y, 1, self.y.columns - 1)
            self.y.columns = 1
        if block.weights is not None:
            self.weights = strip_of("weights", block.weights, 1, self.n_rows)
        if block.scale is not None:
            self.scale = strip_of("scale", block.scale, 1, self.n_rows)
        if block.audited:
            self.tally_width = min(self.full_width, <size>TALLIED_FEATURES + 2)
            self.tally_sums = numpy.zeros((2, self.tally_width))
            self.audit = <double*>packed_output("sums", self.tally_sums, 2, 2, self.tally_width,
                                                c"f")
        if block.stop is not None:
            require(len(block.stop) == 1, "stop must be one byte")
            self.stop = <char*>block.stop
        self.describe(block.ops)
        self.lay_out(keep_sparse)
        self.choose_capacity(cached)
        self.allocate()

    cdef int describe(self, ops) except -1:
        cdef Term* term
        cdef size i, offset = 1
        self.n_terms = len(ops)
        self.terms = <Term*>self.arena.take(self.n_terms, sizeof(Term))
        self.csr = <Term**>self.arena.take(self.n_terms, sizeof(Term*))
        for i in range(self.n_terms):
            term = &self.terms[i]
            describe_op(self.arena, ops[i], self.n_rows, term, False)
            require(term.offset == offset, "each op must start where the last ends")
            offset += term.size
            if term.in_quads:
                term.slot = 4 * self.sparse.quads
                self.sparse.quads += term.count // 4
            elif term.kind == CSR:
                self.csr[self.n_csr] = term
                self.n_csr += 1
        require(offset == self.full_width - 1,
                "the ops must fill z from the constant to the target")
        self.slots = 4 * self.sparse.quads
        for i in range(self.n_terms):
            term = &self.terms[i]
            if term.is_sparse and not term.in_quads:
                term.slot = self.slots
                self.slots += term.count
        return 0

    cdef inline size csr_entries(self, size start, size stop) noexcept nogil:
        cdef const int64_t* indptr
        cdef size i, entries = 0
        for i in range(self.n_csr):
            indptr = <const int64_t*>self.csr[i].strips[0].data
            entries += indptr[stop] - indptr[start]
        return entries

    cdef int lay_out(self, bint keep_sparse) except -1:
        """Decide whether sparse terms stay sparse, and which columns are dense."""
        cdef Term* term
        cdef size i, j, csr_columns = 0
        self.is_sparse = keep_sparse and (self.slots > 0 or self.n_csr > 0)
        for i in range(self.n_csr):
            term = self.csr[i]
            csr_columns += term.size
            for j in range(term.offset, term.offset + term.size):
                if self.shift[j] != 0:
                    self.is_sparse = False
        if 6 * self.csr_entries(0, self.n_rows) > self.n_rows * csr_columns:
            self.is_sparse = False
        cdef size dense = 2
        for i in range(self.n_terms):
            if not (self.terms[i].is_sparse and self.is_sparse):
                dense += self.terms[i].size
        self.place = <int32_t*>self.arena.take(dense, sizeof(int32_t))
        self.width = 1
        for i in range(self.n_terms):
            term = &self.terms[i]
            if not (term.is_sparse and self.is_sparse):
                term.place = self.width
                for j in range(term.size):
                    self.place[self.width] = <int32_t>(term.offset + j)
                    self.width += 1
        self.place[self.width] = <int32_t>(self.full_width - 1)
        self.width += 1
        self.ld = row_stride(self.width)
        return 0

    cdef const eqk_strip* packed_rows(self) noexcept nogil:
        """Return the first term's input if its rows lie one after another, or else NULL."""
        cdef const eqk_strip* strip
        if self.n_terms and self.terms[0].kind == COPY and self.terms[0].n_strips == 1:
            strip = self.terms[0].strips
            if 0 < strip.row_stride <= 2 * strip.columns * strip.column_stride:
                return strip
        return NULL

    cdef const eqk_strip* plain_rows(self) noexcept:
        """Return the input if it is only wide rows of floats, which a kernel may read in place."""
        cdef const eqk_strip* strip = self.packed_rows()
        if (
            strip != NULL and self.n_terms == 1 and strip.columns >= LEAST_IN_PLACE
            and strip.kind == c"f" and strip.column_stride == strip.itemsize and not strip.swapped
            and self.y.data == self.weights.data == self.scale.data == NULL
            and (self.audit == NULL or self.tally_width == self.full_width)
        ):
            return strip
        return NULL

    cdef double* plain_sums(self) noexcept nogil:
        """Return zeros to which such a kernel adds the current rows; NULL if there is no audit."""
        if self.audit == NULL:
            return NULL
        return <double*>memset(self.sums, 0, self.ld * sizeof(double))

    cdef void tally_plain_rows(self) noexcept nogil:
        """Count rows that were read in place, and found to be finite."""
        if self.audit != NULL:
            self.audit[0] += self.n
            simd.axpy(1, self.sums, self.audit + 1, self.width - 2)
            self.n_counted += self.n

    cdef void choose_capacity(self, bint cached) noexcept:
        """Keep wide rows `cached` if asked. BLAS, and input by columns, need longer runs."""
        self.capacity = MOST_ROWS if self.width > WIDE or self.width <= 8 else MOST_ROWS // 2
        if cached and self.packed_rows() != NULL:
            self.capacity = min(self.capacity, round_up(1 + CACHED_BYTES // (8 * self.ld), 8))
        self.capacity = min(self.capacity, round_up(max(self.n_rows, 1), 8))

    cdef int allocate(self) except -1:
        cdef Term* term
        cdef size i, j, start, raw = 1, features = 1, entries = 0
        for i in range(self.n_terms):
            term = &self.terms[i]
            if COPY < term.kind < SPLINE:
                raw = max(raw, raw_width(term))
                features = max(features, round_up(term.size, 8))
            elif term.kind == PRODUCT and not term.is_sparse:
                make_room(self.arena, term, self.capacity, False)
            for j in range(term.n_factors):
                raw = max(raw, raw_width(&term.factors[j]))
                make_room(self.arena, &term.factors[j], self.capacity, term.is_sparse)
        if self.n_csr > 0:
            for start in range(0, self.n_rows, self.capacity):
                entries = max(
                    entries, self.csr_entries(start, min(start + self.capacity, self.n_rows))
                )
        entries += self.slots * self.capacity
        self.z = self.arena.doubles(self.capacity * self.ld)
        if self.later.columns:
            self.n_panels = round_up(self.later.columns, TARGET_PANEL) // TARGET_PANEL
            self.panel_ld = row_stride(round_up(min(self.later.columns, <size>TARGET_PANEL), 4))
            self.panel = self.arena.doubles(self.capacity * self.panel_ld)
        self.raw = self.arena.doubles(self.capacity * raw)
        self.features = self.arena.doubles(self.capacity * features)
        self.no_shift = self.arena.doubles(raw)
        self.weight = self.arena.doubles(self.capacity)
        self.factor = self.arena.doubles(self.capacity)
        self.sums = self.arena.doubles(self.ld)
        self.missing = <char*>self.arena.take(self.capacity, 1)
        self.sparse.first = <eqk_size*>self.arena.take(self.capacity + 1, sizeof(eqk_size))
        self.sparse.column = <int32_t*>self.arena.take(entries, sizeof(int32_t))
        self.sparse.value = self.arena.doubles(entries)
        for i in range(self.capacity):
            self.weight[i] = 1
            self.z[i * self.ld] = 1
            self.sparse.first[i + 1] = (i + 1) * self.slots
        return 0

    cdef object outcome(self):
        """Return the status and the tally, for a kernel to return."""
        require(self.broken_rule == NULL, self.broken_rule)
        if self.audit == NULL:
            return BARE_OUTCOMES[self.status]
        return Outcome(self.status, Tally(self.n_counted, self.tally_sums, self.n_hidden))

    cdef inline void rewind(self) noexcept nogil:
        self.start = self.n = self.n_counted = self.n_hidden = 0
        if self.audit != NULL:
            memset(self.audit, 0, 2 * self.tally_width * sizeof(double))

    cdef bint advance(self) noexcept nogil:
        """Make the next rows. Return False at the end, or once `status` is not OK."""
        return self.step() and self.make_rows()

    cdef bint step(self) noexcept nogil:
        """Move to the next rows, without reading them."""
        cdef size i
        self.start += self.n
        self.n = min(self.capacity, self.n_rows - self.start)
        if self.stop != NULL and self.stop[0]:
            self.status = STOPPED
        if self.n == 0 or self.status != OK or self.broken_rule != NULL:
            return False
        if self.any_missing:
            self.any_missing = False
            memset(self.missing, 0, self.capacity)
            for i in range(self.capacity):
                self.weight[i] = self.z[i * self.ld] = 1
        return True

    cdef bint make_rows(self) noexcept nogil:
        cdef size i
        if self.n_csr > 0:
            for i in range(1, self.n + 1):
                self.sparse.first[i] = i * self.slots + self.csr_entries(self.start, self.start + i)
        self.read_sides()
        for i in range(self.n_terms):
            if self.terms[i].kind != CSR:
                self.read_term(&self.terms[i])
        if self.n_csr:
            self.read_csr()
        if self.broken_rule != NULL:
            return False
        if not self.is_sparse and (self.slots > 0 or self.n_csr > 0):
            self.densify()
        if self.any_missing:
            self.clear_missing()
        if self.audit != NULL:
            self.add_to_audit()
        if self.scale.data != NULL:  # after the audit, in which a row that it hides still counts
            self.apply_scale()
        return self.status == OK

    cdef void apply_scale(self) noexcept nogil:
        cdef size before
        self.read(&self.scale, ZEROS, self.factor, 1, True)
        if self.any_missing:
            before = self.counted()
            self.clear_missing()
            self.n_hidden += before - self.counted()
        self.multiply_rows(self.factor)

    cdef void judge(self, double* value, size r, bint drop) noexcept nogil:
        """Mark row r missing, or fail, if the value is not finite."""
        if isfinite(value[0]):
            return
        if drop and isnan(value[0]):
            self.missing[r] = self.any_missing = True
        else:
            self.status = NOT_FINITE
        value[0] = 0

    cdef void read(self, const eqk_strip* strip, const double* shift, double* out, size ld,
                   bint drop) noexcept nogil:
        cdef size r, c
        if simd.gather(strip, self.start, self.n, shift, out, ld):
            for r in range(self.n):
                for c in range(strip.columns):
                    self.judge(out + r * ld + c, r, drop)

    cdef void read_sides(self) noexcept nogil:
        cdef size r
        if self.weights.data != NULL:
            self.read(&self.weights, ZEROS, self.weight, 1, self.drop)
            for r in range(self.n):
                if self.weight[r] < 0:
                    self.status = NOT_FINITE
        if self.weights.data != NULL or self.scale.data != NULL:
            for r in range(self.n):
                self.z[r * self.ld] = 1
        if self.y.data != NULL:
            self.read(&self.y, self.shift + self.full_width - 1, self.z + self.width - 1, self.ld,
                      self.drop)
        self.panel_first = -1
        if self.drop:  # which rows are missing must be known before any is summed
            for r in range(self.n_panels):
                self.read_panel(r * TARGET_PANEL)

    cdef size read_panel(self, size first) noexcept nogil:
        """Put later targets in `panel`, from this one on, and return how many.

        Only `moments` has any, and it makes `shift` long enough for them.
        """
        cdef size count = min(self.later.columns - first, <size>TARGET_PANEL)
        cdef eqk_strip strip = columns_of(self.later, first, count)
        if self.panel_first != first:
            self.read(&strip, self.shift + self.full_width + first, self.panel, self.panel_ld,
                      self.drop)
            self.panel_first = first
        return count

    cdef void read_inputs(self, const Term* term, const double* shift, double* out,
                          size ld) noexcept nogil:
        cdef size j = 0, c = 0
        while j < term.n_strips:
            if j + 4 <= term.n_strips and self.read_four(term.strips + j, shift + c, out + c, ld):
                j, c = j + 4, c + 4
            else:
                self.read(&term.strips[j], shift + c, out + c, ld, self.drop)
                j, c = j + 1, c + term.strips[j].columns

    cdef bint read_four(self, const eqk_strip* strips, const double* shift, double* out,
                        size ld) noexcept nogil:
        """Read four columns of a table at once. Return False unless they are alike and finite."""
        cdef const char* columns[4]
        cdef int i, itemsize = strips.itemsize
        for i in range(4):
            if not (
                strips[i].kind == c"f" and strips[i].columns == 1 and not strips[i].swapped
                and strips[i].row_stride == strips[i].itemsize == itemsize >= 4
            ):
                return False
            columns[i] = strips[i].data + self.start * itemsize
        return self.n >= 4 and not simd.quad.interleave(columns, itemsize, self.n, shift, out, ld)

    cdef void read_csr(self) noexcept nogil:
        """End each sparse row with its entries of every CSR term."""
        cdef size r, i, at
        for r in range(self.n):
            at = self.sparse.first[r] + self.slots
            for i in range(self.n_csr):
                at = copy_csr(self.csr[i], self.start + r, at, &self.sparse)
                if at < 0:
                    self.broken_rule = "a CSR index must name a column"
                    return
            for i in range(self.sparse.first[r] + self.slots, at):
                if not isfinite(self.sparse.value[i]):
                    self.judge(self.sparse.value + i, r, self.drop)

    cdef void read_term(self, Term* term) noexcept nogil:
        if term.kind == COPY:
            self.read_inputs(term, self.shift + term.offset, self.z + term.place, self.ld)
        elif term.kind == PRODUCT:
            self.read_product(term)
        elif term.is_sparse:
            self.read_sparse(term, &self.sparse)
        else:
            self.read_dense(term, self.features)
            self.put_dense(term, self.features)

    cdef void read_dense(self, const Term* term, double* out) noexcept nogil:
        """Write a term's features, unshifted, in rows that are padded to a multiple of 8."""
        if term.kind == COPY:
            self.read_inputs(term, self.no_shift, out, round_up(term.size, 8))
        else:
            self.read_inputs(term, self.no_shift, self.raw, raw_width(term))
            evaluate(term, self.raw, self.n, out)

    cdef void put_dense(self, const Term* term, const double* features) noexcept nogil:
        """Shift such rows into z."""
        cdef eqk_strip made = scratch_strip(features, term.size, round_up(term.size, 8))
        if simd.gather(&made, 0, self.n, self.shift + term.offset, self.z + term.place, self.ld):
            self.status = NOT_FINITE

    cdef void read_sparse(self, const Term* term, const eqk_sparse* out) noexcept nogil:
        if term.kind == INDICATOR:
            self.read_codes(term, out)
            return
        self.read_inputs(term, self.no_shift, self.raw, 1)
        if term.kind == SPLINE:
            simd.quad.spline(self.raw, self.n, term.params, count_pieces(term),
                             <int32_t>term.offset, out, term.slot)
        else:
            simd.quad.cyclic(self.raw, self.n, term.params[0], <int32_t>term.size,
                             <int32_t>term.offset, out, term.slot)

    cdef void read_product(self, Term* term) noexcept nogil:
        cdef const Term* factor
        cdef size i
        for i in range(term.n_factors):
            factor = &term.factors[i]
            if factor.is_sparse:
                self.read_sparse(factor, &factor.entries)
            else:
                self.read_dense(factor, factor.entries.value)
        if term.size == 0:  # its factors have still said which rows are missing
            return
        if multiply_factors(term, self.n, &self.sparse if term.is_sparse else &term.entries):
            self.status = NOT_FINITE
        if not term.is_sparse:
            self.put_dense(term, term.entries.value)

    cdef void read_codes(self, const Term* term, const eqk_sparse* out) noexcept nogil:
        cdef const int32_t* codes = <const int32_t*>term.strips[0].data + self.start
        cdef size r, at
        cdef size first = term.offset if term.size else 0  # with no levels, it has no column
        cdef double absent
        for r in range(self.n):
            if not UNSEEN_CODE <= codes[r] < term.size:
                self.broken_rule = "a level code must name a level"
                return
            at = out.first[r] + term.slot
            out.column[at] = <int32_t>(first + max(codes[r], 0))
            out.value[at] = codes[r] >= 0
            if codes[r] == MISSING_CODE:
                absent = NAN
                self.judge(&absent, r, self.drop)

    cdef void densify(self) noexcept nogil:
        cdef size r, i, j
        cdef double* row
        for r in range(self.n):
            row = self.z + r * self.ld
            for i in range(self.n_terms):
                if self.terms[i].is_sparse:
                    for j in range(self.terms[i].offset, self.terms[i].offset + self.terms[i].size):
                        row[j] = 0 - self.shift[j]
            for i in range(self.sparse.first[r], self.sparse.first[r + 1]):
                row[self.sparse.column[i]] += self.sparse.value[i]

    cdef void clear_missing(self) noexcept nogil:
        cdef size r, i
        for r in range(self.n):
            if self.missing[r]:
                self.weight[r] = 0
                memset(self.z + r * self.ld, 0, self.ld * sizeof(double))
                for i in range(self.sparse.first[r], self.sparse.first[r + 1]):
                    self.sparse.value[i] = 0

    cdef void multiply_rows(self, const double* factor) noexcept nogil:
        cdef size r, i
        simd.scale_rows(self.z, self.n, self.ld, factor)
        if self.is_sparse:
            for r in range(self.n):
                for i in range(self.sparse.first[r], self.sparse.first[r + 1]):
                    self.sparse.value[i] *= factor[r]

    cdef void add_rows(self, const double* by, double* out) noexcept nogil:
        """Add the sum of by[r] z[r] to out, which is as wide as z."""
        cdef size r, i
        memset(self.sums, 0, self.ld * sizeof(double))
        simd.combine(self.z, self.n, self.ld, by, self.sums)
        if not self.is_sparse:
            simd.axpy(1, self.sums, out, self.width)
            return
        for i in range(self.width):
            out[self.place[i]] += self.sums[i]
        for r in range(self.n):
            for i in range(self.sparse.first[r], self.sparse.first[r + 1]):
                out[self.sparse.column[i]] += by[r] * self.sparse.value[i]

    cdef size counted(self) noexcept nogil:
        """Return how many of the current rows have a positive weight."""
        cdef size r, count = 0
        if self.weights.data == NULL and not self.any_missing:
            return self.n
        for r in range(self.n):
            count += self.weight[r] > 0
        return count

    cdef void tally_rows(self, const double* by, double* out) noexcept nogil:
        """As `add_rows`, but features that are TALLIED_FEATURES apart share a sum."""
        cdef size r, i, mask = TALLIED_FEATURES - 1
        if self.tally_width == self.full_width:
            self.add_rows(by, out)
            return
        memset(self.sums, 0, self.ld * sizeof(double))
        simd.combine(self.z, self.n, self.ld, by, self.sums)
        out[0] += self.sums[0]
        out[self.tally_width - 1] += self.sums[self.width - 1]
        for i in range(1, self.width - 1):
            out[1 + ((self.place[i] - 1) & mask)] += self.sums[i]
        if self.is_sparse:
            for r in range(self.n):
                for i in range(self.sparse.first[r], self.sparse.first[r + 1]):
                    out[1 + ((self.sparse.column[i] - 1) & mask)] += by[r] * self.sparse.value[i]

    cdef void add_to_audit(self) noexcept nogil:
        cdef size r
        self.tally_rows(self.weight, self.audit)
        if self.y.data != NULL:
            for r in range(self.n):
                self.raw[r] = self.weight[r] * self.z[r * self.ld + self.width - 1]
            self.tally_rows(self.raw, self.audit + self.tally_width)
        self.n_counted += self.counted()

    cdef eqk_ahead ahead(self, size part, size parts) noexcept nogil:
        """Return one of `parts` shares of the next rows' input, if that lies in one piece."""
        cdef const eqk_strip* strip = self.packed_rows()
        if strip == NULL:
            return eqk_ahead(<uintptr_t>self.z, 0)
        cdef size share = self.n * strip.row_stride // parts
        return eqk_ahead(
            <uintptr_t>strip.data + (self.start + self.n) * strip.row_stride + part * share, share
        )
