# The working model of each row, and the sum of the scores, without the moments.

cdef enum:
    LINK_COLUMNS = 24  # a row's working model takes as long as its product over so many columns


cdef inline eqk_ahead split_off(eqk_ahead* ahead, size part, size whole) noexcept nogil:
    """Return the first part / whole of some memory, and leave the rest."""
    cdef eqk_ahead first = eqk_ahead(ahead.address, ahead.bytes * part // whole)
    ahead[0] = eqk_ahead(first.address + first.bytes, ahead.bytes - first.bytes)
    return first


@cython.final
cdef class Scores:
    """Adds the rows of z to a vector, each times its score or its weight."""

    cdef Reader reader
    cdef const double* by
    cdef double* out
    cdef double* held  # four sums for each column at which a spline's entries may start
    cdef double* ones
    cdef size n_held

    def __cinit__(self, Reader reader, double[::1] out, bint by_weight):
        cdef const Term* term
        cdef size i
        check_output_vector("a vector of sums", out, reader.full_width)
        self.reader, self.out = reader, &out[0]
        self.by = reader.weight if by_weight else reader.response.worker.rows.score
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

    cdef void add_in_place(self, const eqk_strip* plain, eqk_ahead ahead) noexcept nogil:
        cdef double total
        memset(self.reader.sums, 0, self.reader.ld * sizeof(double))
        simd.combine_in_place(plain, self.reader.start, self.reader.n, self.reader.shift + 1,
                              self.by, self.reader.sums, ahead)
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


def working(block, double[:, :] out, double[::1] scores, double[::1] weights=None):
    require(block.link is not None, "the block must have a link")
    cdef Reader reader = Reader(block, True, cached=True, takes_link=True)
    cdef Response response = reader.response
    cdef bint writes = out is not None
    if writes:
        check_output_matrix("out", out, 4, reader.n_rows)
    cdef Scores sums = None if scores is None else Scores(reader, scores, False)
    cdef Scores totals = None if weights is None else Scores(reader, weights, True)
    cdef const eqk_strip* plain = NULL
    if reader.tally is None and totals is None:
        plain = reader.float_rows(8)
    cdef bint in_place
    # The next rows are fetched all the while: each of the three steps takes its share.
    cdef size first = reader.width, last = 0 if sums is None else reader.width
    cdef eqk_ahead ahead
    response.stores_target = reader.tally is not None
    with nogil:
        while reader.step():
            in_place = plain != NULL and plain.itemsize >= 4 and reader.n % 8 == 0
            if in_place:
                ahead = reader.ahead(plain, 0, 1)
                in_place = response.worker.predict_in_place(
                    reader, plain, split_off(&ahead, first, first + LINK_COLUMNS + last)
                )
            if in_place:
                response.worker.rows.ahead = split_off(&ahead, LINK_COLUMNS, LINK_COLUMNS + last)
                response.load_weights(reader)
                response.worker.work(reader, &response.y)
            else:
                reader.make_rows()
            if reader.status != OK:
                break
            if writes:
                write_working(reader, out)
            if sums is not None and in_place:
                sums.add_in_place(plain, ahead)
            elif sums is not None:
                sums.add()
            if totals is not None:
                totals.add()
        if sums is not None:
            sums.release()
        if totals is not None:
            totals.release()
    return reader.outcome()
