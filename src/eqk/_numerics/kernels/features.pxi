# A block's terms side by side: where each lies in a run of rows, and filling the run with them.


@cython.final
cdef class Features:
    """A sparse row opens with `slots` entries of fixed places, and ends with the CSR terms'."""

    cdef Term* terms
    cdef Term** csr  # the terms whose rows vary in length
    cdef size n_terms, n_csr, slots
    cdef double* raw  # scratch for one term's inputs
    cdef double* no_shift
    cdef double* dense  # scratch for one dense term's features

    def __cinit__(self, Run run, ops):
        cdef Term* term
        cdef size i, offset = 1
        self.n_terms = len(ops)
        self.terms = <Term*>run.arena.take(self.n_terms, sizeof(Term))
        self.csr = <Term**>run.arena.take(self.n_terms, sizeof(Term*))
        for i in range(self.n_terms):
            term = &self.terms[i]
            describe_op(run.arena, ops[i], run.n_rows, term, False)
            require(term.offset == offset, "each op must start where the last ends")
            offset += term.size
            if term.in_quads:
                term.slot = self.slots
                self.slots += term.count
            elif term.kind == CSR:
                self.csr[self.n_csr] = term
                self.n_csr += 1
        require(offset == run.full_width - 1, "the ops must fill z from the constant to the target")
        run.sparse.quads = self.slots // 4
        for i in range(self.n_terms):
            term = &self.terms[i]
            if term.is_sparse and not term.in_quads:
                term.slot = self.slots
                self.slots += term.count
        run.sparse.slots = self.slots

    cdef inline size csr_entries(self, size start, size stop) noexcept nogil:
        cdef size i, entries = 0
        for i in range(self.n_csr):
            entries += self.csr[i].csr.start[stop] - self.csr[i].csr.start[start]
        return entries

    cdef bint suits_sparse(self, Run run, bint is_thin) noexcept:
        """Return whether there are sparse terms, and no CSR one is shifted or crowded."""
        cdef size i, j, csr_columns = 0
        for i in range(self.n_csr):
            csr_columns += self.csr[i].size
            for j in range(self.csr[i].size):
                if run.shift[self.csr[i].offset + j] != 0:
                    return False
        if not is_thin and 6 * self.csr_entries(0, run.n_rows) > run.n_rows * csr_columns:
            return False
        return self.slots > 0 or self.n_csr > 0

    cdef int lay_out(self, Run run, bint keep_sparse, bint is_thin) except -1:
        """Decide whether sparse terms stay sparse, and which columns are dense."""
        cdef Term* term
        cdef size i, j, place = 1
        run.is_sparse = keep_sparse and self.suits_sparse(run, is_thin)
        run.width = run.full_width
        for i in range(self.n_terms):
            if self.terms[i].is_sparse and run.is_sparse:
                run.width -= self.terms[i].size
        run.ld = row_stride(run.width)
        run.place = <int32_t*>run.arena.take(run.width, sizeof(int32_t))
        for i in range(self.n_terms):
            term = &self.terms[i]
            if not (term.is_sparse and run.is_sparse):
                term.place = place
                for j in range(term.size):
                    run.place[place + j] = <int32_t>(term.offset + j)
                place += term.size
        run.place[place] = <int32_t>(run.full_width - 1)
        return 0

    cdef int allocate(self, Run run) except -1:
        """Make room for evaluating each term, and for the run's sparse entries."""
        cdef Term* term
        cdef size i, j, start, raw = 1, features = 1, entries = 0
        for i in range(self.n_terms):
            term = &self.terms[i]
            if COPY < term.kind < SPLINE:
                raw = max(raw, raw_width(term))
                features = max(features, round_up(term.size, 8))
            elif term.kind == PRODUCT and not term.is_sparse:
                make_room(run.arena, term, run.capacity, False)
            for j in range(term.n_factors):
                raw = max(raw, raw_width(&term.factors[j]))
                make_room(run.arena, &term.factors[j], run.capacity, term.is_sparse)
        self.raw = run.arena.doubles(run.capacity * raw)
        self.no_shift = run.arena.doubles(raw)
        self.dense = run.arena.doubles(run.capacity * features)
        for start in range(0, run.n_rows if self.n_csr else 0, run.capacity):
            entries = max(entries, self.csr_entries(start, min(start + run.capacity, run.n_rows)))
        entries += self.slots * run.capacity
        run.sparse.first = <eqk_size*>run.arena.take(run.capacity + 1, sizeof(eqk_size))
        run.sparse.column = <int32_t*>run.arena.take(entries, sizeof(int32_t))
        run.sparse.value = run.arena.doubles(entries)
        for i in range(run.capacity + 1):
            run.sparse.first[i] = i * self.slots
        return 0

    cdef int fill(self, Run run) except -1 nogil:
        """Write the run's features, less their shift."""
        cdef Term* term
        cdef size i
        if self.n_csr:
            self.fill_csr(run)
        for i in range(self.n_terms):
            term = &self.terms[i]
            if term.kind == CSR:
                continue
            if term.kind == COPY:
                load_numbers(run, term, run.shift + term.offset, run.z + term.place, run.ld)
            elif term.kind == PRODUCT:
                self.fill_product(run, term)
            elif term.is_sparse:
                self.evaluate_sparse(run, term, &run.sparse)
            else:
                self.evaluate_dense(run, term, self.dense)
                self.shift_into(run, term, self.dense)
        if not run.is_sparse and (self.slots or self.n_csr):
            self.densify(run)

    cdef int fill_csr(self, Run run) except -1 nogil:
        """End each sparse row with its entries of every CSR term, which says where it starts."""
        cdef size r, i, at = 0
        cdef const int64_t* start = self.csr[0].csr.start + run.start
        if self.n_csr == 1 and self.slots == 0 and copy_csr(run, self.csr[0], 0, run.n, 0):
            for r in range(run.n):
                run.sparse.first[r + 1] = start[r + 1] - start[0]
            return 0
        for r in range(run.n):
            at += self.slots
            for i in range(self.n_csr):
                at = load_csr_row(run, self.csr[i], r, at)
            run.sparse.first[r + 1] = at

    cdef int fill_product(self, Run run, Term* term) except -1 nogil:
        cdef const Term* factor
        cdef size i
        for i in range(term.n_factors):
            factor = &term.factors[i]
            if factor.is_sparse:
                self.evaluate_sparse(run, factor, &factor.entries)
            else:
                self.evaluate_dense(run, factor, factor.entries.value)
        if term.size == 0:  # its factors have still said which rows are missing
            return 0
        if multiply_factors(term, run.n, &run.sparse if term.is_sparse else &term.entries):
            run.status = NOT_FINITE
        if not term.is_sparse:
            self.shift_into(run, term, term.entries.value)

    cdef void evaluate_dense(self, Run run, const Term* term, double* out) noexcept nogil:
        """Write a term's features, unshifted, in rows that are padded to a multiple of 8."""
        if term.kind == COPY:
            load_numbers(run, term, self.no_shift, out, round_up(term.size, 8))
        else:
            load_numbers(run, term, self.no_shift, self.raw, raw_width(term))
            evaluate(term, self.raw, run.n, out)

    cdef void shift_into(self, Run run, const Term* term, const double* features) noexcept nogil:
        """Shift such rows into z."""
        cdef eqk_strip made = scratch_strip(features, term.size, round_up(term.size, 8))
        if simd.gather(&made, 0, run.n, run.shift + term.offset, run.z + term.place, run.ld):
            run.status = NOT_FINITE

    cdef int evaluate_sparse(self, Run run, const Term* term,
                             const eqk_sparse* out) except -1 nogil:
        if term.kind == INDICATOR:
            load_codes(run, term, out)
            return 0
        load_numbers(run, term, self.no_shift, self.raw, 1)
        if term.kind == SPLINE:
            simd.quad.spline(self.raw, run.n, term.params, count_pieces(term),
                             <int32_t>term.offset, out, term.slot)
        else:
            simd.quad.cyclic(self.raw, run.n, term.params[0], <int32_t>term.size,
                             <int32_t>term.offset, out, term.slot)

    cdef void densify(self, Run run) noexcept nogil:
        cdef size r, i, j
        cdef double* row
        for r in range(run.n):
            row = run.z + r * run.ld
            for i in range(self.n_terms):
                if self.terms[i].is_sparse:
                    for j in range(self.terms[i].offset, self.terms[i].offset + self.terms[i].size):
                        row[j] = 0 - run.shift[j]
            for i in range(run.sparse.first[r], run.sparse.first[r + 1]):
                row[run.sparse.column[i]] += run.sparse.value[i]
