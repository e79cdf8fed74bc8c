# The working model of a run of rows, for a block that has a link.


@cython.final
cdef class Worker:
    """Finds each row's η, and from that its working target and weight."""

    cdef eqk_link link
    cdef eqk_rows rows
    cdef eqk_totals totals
    cdef eqk_strip offset  # data is NULL where absent
    cdef const double* origin  # these three are (M + 1,)
    cdef const double* coefficients
    cdef const double* step
    cdef double* centre  # the origin of the dense columns, as the run has shifted them
    cdef double* dense_coefficients
    cdef double* dense_step
    cdef double sparse_eta, sparse_move  # what the origin of the sparse columns takes away

    def __cinit__(self, Run run, link, bint has_y):
        cdef Arena arena = run.arena
        cdef size j, d = 0, order = run.full_width - 1
        require(link.likelihood in range(4), "a link must be of a known likelihood")
        self.link = eqk_link(link.likelihood, bool(link.observed), has_y, link.excess, link.low,
                             link.high)
        require(0 <= self.link.excess < INFINITY, "a link's excess must be finite and not negative")
        require(has_y or not self.link.observed, "the observed information needs y")
        self.origin = input_doubles(arena, "origin", link.origin, order)
        self.step = input_doubles(arena, "step", link.step, order)
        self.coefficients = input_doubles(arena, "coefficients", link.coefficients, order)
        if link.offset is not None:
            self.offset = strip_of("offset", link.offset, 1, run.n_rows)
        self.centre = arena.doubles(run.ld)
        self.dense_coefficients = dense_part(run, self.coefficients, order)
        self.dense_step = dense_part(run, self.step, order)
        with nogil:
            for j in range(order):
                if j == run.place[d]:
                    d += 1
                elif self.origin[j] != 0:
                    self.sparse_eta += self.origin[j] * self.coefficients[j]
                    self.sparse_move += self.origin[j] * self.step[j]
        cdef size n = run.capacity
        cdef double* room = arena.doubles(8 * n)
        self.rows = eqk_rows(room, room + n, room + 2 * n, room + 3 * n, run.weight, room + 4 * n,
                             room + 5 * n, room + 6 * n, room + 7 * n,
                             eqk_ahead(<uintptr_t>room, 0))

    cdef object found(self):
        cdef eqk_totals* own = &self.totals
        return LinkTotals(own.deviance, own.squares, own.move, own.n_deep, own.n_raised)

    cdef void begin(self, Run run) noexcept nogil:
        """Start a pass over the block, under the shift that the run now has."""
        cdef size d
        self.totals = eqk_totals(0, 0, 0, 0, 0)
        self.centre[0] = self.origin[0]
        for d in range(1, run.width - 1):
            self.centre[d] = self.origin[run.place[d]] - run.shift[run.place[d]]

    cdef void predict(self, Run run) noexcept nogil:
        """Multiply the run's features by the coefficients, and by the step."""
        simd.dot_pairs(run.z, run.n, run.ld, self.centre, self.dense_coefficients, self.dense_step,
                       self.rows.target, self.rows.move)
        if run.is_sparse:
            simd.quad.dot_pairs(&run.sparse, run.n, self.coefficients, self.step, self.rows.target,
                                self.rows.move)
            self.add_constants(run.n, -self.sparse_eta, -self.sparse_move)

    cdef bint predict_in_place(self, Run run, const eqk_strip* plain,
                               eqk_ahead ahead) noexcept nogil:
        """The same from rows of floats where they lie. Return whether all are finite."""
        cdef double total, constant = 1 - self.origin[0]
        simd.dot_pairs_in_place(plain, run.start, run.n, self.origin + 1, self.coefficients + 1,
                                self.step + 1, self.rows.target, self.rows.move, ahead)
        self.add_constants(run.n, constant * self.coefficients[0], constant * self.step[0])
        simd.dots(self.rows.target, 1, run.n, ZEROS, &total)
        return total == 0

    cdef void add_constants(self, size n, double eta, double move) noexcept nogil:
        cdef size r
        if eta != 0 or move != 0:
            for r in range(n):
                self.rows.target[r] += eta
                self.rows.move[r] += move

    cdef void work(self, Run run, const eqk_strip* y) noexcept nogil:
        """Turn the predictions and the run's weights into the working model."""
        cdef size r
        if y.data != NULL:
            run.load(y, ZEROS, self.rows.y, 1, run.drop)
        if self.offset.data != NULL:
            run.load(&self.offset, ZEROS, self.rows.offset, 1, run.drop)
        if run.any_missing:
            for r in range(run.n):
                run.weight[r] *= not run.missing[r]
        if simd.working(&self.link, &self.rows, run.n, &self.totals):
            run.status = NOT_FINITE
