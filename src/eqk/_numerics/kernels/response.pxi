# The targets and the weights of a run of rows.

cdef enum:
    TARGET_PANEL = 128  # later targets that are held at once


@cython.final
cdef class Response:
    """Gives a run its weights, and its target as the last column of z.

    Targets after the first are `later`: they are no part of z, and are read into `panel`, some
    columns at a time. With a link, the weights and the target are the working ones.
    """

    cdef eqk_strip y, weights  # data is NULL where absent
    cdef eqk_strip later  # of no columns unless there are several targets
    cdef double* panel
    cdef size n_panels, panel_ld
    cdef size panel_held  # which one `panel` holds, or -1 if it is stale
    cdef Worker worker  # None unless the block has a link
    cdef bint stores_target  # in z

    def __cinit__(self, Run run, block, bint several_targets):
        if block.y is not None:
            self.y = strip_of("y", block.y, ONE_OR_TWO if several_targets else 1, run.n_rows)
            require(0 < self.y.columns <= INT_MAX, "y must have a column for each target")
            self.later = columns_of(self.y, 1, self.y.columns - 1)
            self.y.columns = 1
        if block.weights is not None:
            self.weights = strip_of("weights", block.weights, 1, run.n_rows)
            run.is_weighted = True
        if self.later.columns:
            self.n_panels = round_up(self.later.columns, TARGET_PANEL) // TARGET_PANEL
            self.panel_ld = row_stride(round_up(self.panel_columns(0), 4))
            self.panel = run.arena.doubles(run.capacity * self.panel_ld)
        self.stores_target = block.y is not None or block.link is not None
        if block.link is not None:
            require(self.later.columns == 0, "a link takes one target")
            self.worker = Worker(run, block.link, block.y is not None)
            self.worker.begin(run)
            run.is_weighted = True

    cdef void fill(self, Run run) noexcept nogil:
        """The run has its features by now, and nothing has cleared, tallied or weighed them."""
        cdef size p
        cdef const double* shift = run.shift + run.full_width - 1
        cdef double* target = run.z + run.width - 1
        cdef eqk_strip made
        self.load_weights(run)
        if self.worker is not None:
            if run.start == 0:
                self.worker.begin(run)
            self.worker.predict(run)
            self.worker.work(run, &self.y)
            made = scratch_strip(self.worker.rows.target, 1, 1)
            if self.stores_target and simd.gather(&made, 0, run.n, shift, target, run.ld):
                run.status = NOT_FINITE
        elif self.stores_target:
            run.load(&self.y, shift, target, run.ld, run.drop)
        self.panel_held = -1
        if run.drop:  # which rows are missing must be known before any is summed
            for p in range(self.n_panels):
                self.load_panel(run, p)

    cdef void load_weights(self, Run run) noexcept nogil:
        cdef size r
        cdef bint is_negative = False
        if self.weights.data != NULL:
            run.load(&self.weights, ZEROS, run.weight, 1, run.drop)
            for r in range(run.n):
                is_negative |= run.weight[r] < 0
        elif self.worker is not None:  # which left the last run's working weights
            for r in range(run.n):
                run.weight[r] = 1
        if is_negative:
            run.status = NOT_FINITE

    cdef inline size panel_columns(self, size p) noexcept nogil:
        return min(self.later.columns - p * TARGET_PANEL, <size>TARGET_PANEL)

    cdef void load_panel(self, Run run, size p) noexcept nogil:
        """Only `moments` has later targets, and it makes the run's shift long enough for them."""
        cdef size first = p * TARGET_PANEL
        cdef eqk_strip strip = columns_of(self.later, first, self.panel_columns(p))
        if self.panel_held != p:
            run.load(&strip, run.shift + run.full_width + first, self.panel, self.panel_ld,
                     run.drop)
            self.panel_held = p

    cdef void match_panel(self, Run run, size p) noexcept nogil:
        """Load a panel, and multiply its rows as those of z have been."""
        cdef size r
        self.load_panel(run, p)
        if run.is_scaled or run.any_missing:
            for r in range(run.n):
                run.factor[r] = run.z[r * run.ld]  # what became of 1
            simd.scale_rows(self.panel, run.n, self.panel_ld, run.factor)


cdef double weigh(Run run) noexcept nogil:
    """Multiply each row by the root of its weight. Return the sum of the weights' logarithms."""
    if not run.is_weighted:
        return 0
    cdef double total = simd.roots(run.weight, run.n, run.factor)
    run.multiply_rows(run.factor)
    return total
