# The working model of each row, and the sum of the scores, without the moments.


@cython.final
cdef class Scores:
    """Adds Σ ω·s·z to a vector, a run at a time."""

    cdef Reader reader
    cdef const double* by  # ω·s
    cdef double* out
    cdef double* held  # four sums for each column at which a spline's entries may start
    cdef double* ones
    cdef size n_held

    def __cinit__(self, Reader reader, double[::1] out):
        cdef const Term* term
        cdef size i
        check_output_vector("scores", out, reader.full_width)
        self.reader, self.by, self.out = reader, reader.response.worker.rows.score, &out[0]
        for i in range(reader.features.n_terms if reader.is_sparse else 0):
            term = &reader.features.terms[i]
            if term.in_quads:
                self.n_held = term.offset + term.size - 3
        self.held = reader.arena.doubles(4 * max(self.n_held, 0))
        self.ones = reader.arena.doubles(reader.capacity)
        for i in range(reader.capacity):
            self.ones[i] = 1

    cdef void add(self) noexcept nogil:
        cdef size d
        memset(self.reader.sums, 0, self.reader.ld * sizeof(double))
        simd.combine(self.reader.z, self.reader.n, self.reader.ld, self.by, self.reader.sums)
        for d in range(self.reader.width - 1):
            self.out[self.reader.place[d]] += self.reader.sums[d]
        if self.reader.is_sparse:
            simd.quad.combine(&self.reader.sparse, self.reader.n, self.by, self.out, self.held)

    cdef void add_in_place(self, const eqk_strip* plain) noexcept nogil:
        cdef double total
        memset(self.reader.sums, 0, self.reader.ld * sizeof(double))
        simd.combine_in_place(plain, self.reader.start, self.reader.n, self.reader.shift + 1,
                              self.by, self.reader.sums)
        simd.axpy(1, self.reader.sums, self.out + 1, plain.columns)
        simd.dots(self.by, 1, self.reader.n, self.ones, &total)
        self.out[0] += total

    cdef void release(self) noexcept nogil:
        cdef size j, i
        for j in range(self.n_held):
            for i in range(4):
                self.out[j + i] += self.held[4 * j + i]


cdef void write_working(Reader reader, double[:, :] out) noexcept nogil:
    cdef const eqk_rows* rows = &reader.response.worker.rows
    cdef const double* values[4]
    cdef size i, step = out.strides[1] // 8
    values[:] = [rows.eta, rows.target, rows.weight, rows.deviance]
    for i in range(4):
        scatter(values[i], reader.n, 1, 1, &out[i, reader.start], step, 1)
        finish_rows(reader, False, NAN, &out[i, reader.start], 1, step, 1)


def working(block, double[:, :] out, double[::1] scores):
    require(block.link is not None, "the block must have a link")
    cdef Reader reader = Reader(block, True, cached=True, takes_link=True)
    cdef Response response = reader.response
    cdef bint writes = out is not None
    if writes:
        check_output_matrix("out", out, 4, reader.n_rows)
    cdef Scores sums = None if scores is None else Scores(reader, scores)
    cdef const eqk_strip* plain = reader.float_rows(8) if reader.tally is None else NULL
    cdef bint may_stay = plain != NULL and plain.itemsize >= 4, in_place
    response.stores_target = reader.tally is not None
    with nogil:
        while reader.step():
            in_place = (
                may_stay and reader.n % 8 == 0 and response.worker.predict_in_place(reader, plain)
            )
            if in_place:
                response.load_weights(reader)
                response.worker.work(reader, &response.y)
            else:
                reader.make_rows()
            if reader.status != OK:
                break
            if writes:
                write_working(reader, out)
            if sums is not None and in_place:
                sums.add_in_place(plain)
            elif sums is not None:
                sums.add()
        if sums is not None:
            sums.release()
    return reader.outcome()
