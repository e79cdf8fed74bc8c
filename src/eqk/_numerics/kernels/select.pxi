# The k largest products of each query with the rows. Each is summed in an order that does not
# depend on its row's place, so equal rows get equal values.


@cython.final
cdef class EveryProduct:
    """Offers the heaps all of a reader's products, and adds up their squares."""

    cdef Reader reader
    cdef Heaps heaps
    cdef RowDots dots  # for one query
    cdef Multiplier multiplier  # for enough to fill a vector
    cdef double* queries  # for any other number, padded as rows are
    cdef double* values
    cdef double* squares

    def __cinit__(self, Reader reader, Heaps heaps, const double[:, ::1] queries,
                  double[::1] squares):
        cdef size q
        self.reader, self.heaps, self.squares = reader, heaps, &squares[0]
        if heaps.n_queries == 1:
            self.dots = RowDots(reader, queries[0])
            return
        if heaps.n_queries >= simd.lanes:
            matrix = numpy.ascontiguousarray(numpy.transpose(queries))
            self.multiplier = Multiplier(reader, matrix, True)
            return
        self.queries = reader.arena.doubles(heaps.n_queries * reader.ld)
        self.values = reader.arena.doubles(reader.capacity)
        for q in range(heaps.n_queries):
            memcpy(self.queries + q * reader.ld, &queries[q, 0], queries.shape[1] * sizeof(double))

    cdef void offer(self, size q, const double* values, size step) noexcept nogil:
        cdef double value, squares = 0, least = self.heaps.least(q)
        cdef size r
        for r in range(self.reader.n):
            value = values[r * step]
            squares += value * value
            if self.heaps.key(value) >= least and not self.reader.missing[r]:
                self.heaps.offer(q, value, self.reader.start + r)
                least = self.heaps.least(q)
        self.squares[q] += squares
        if not isfinite(squares):
            for r in range(self.reader.n):
                if not isfinite(values[r * step]):
                    self.reader.status = NOT_FINITE

    cdef void scan(self) noexcept nogil:
        cdef size p, q, ld = self.reader.ld
        if self.multiplier is None:
            for q in range(self.heaps.n_queries):
                simd.dots(self.reader.z, self.reader.n, ld, self.queries + q * ld, self.values)
                self.offer(q, self.values, 1)
            return
        for p in range(self.multiplier.n_panels):
            self.multiplier.multiply(p)
            for q in range(self.multiplier.columns(p)):
                self.offer(self.multiplier.first(p) + q, self.multiplier.result + q,
                           self.multiplier.panel)

    cdef int run(self) except -1 nogil:
        if self.dots is None:
            while self.reader.advance():
                self.scan()
        else:
            while self.dots.advance():
                self.offer(0, self.dots.values, 1)


def select(block, const double[:, ::1] queries, bint magnitude, const double[::1] floor,
           double[:, ::1] value, index, double[::1] squares):
    cdef size count = queries.shape[0]
    cdef Reader reader = Reader(block, False, cached=True)
    queries = input_matrix("queries", queries, count, reader.full_width - 1)
    floor = input_vector("floor", floor, count)
    check_output_matrix("value", value, count, value.shape[1])
    require(count > 0 and value.shape[1] > 0, "there must be a query, and it must keep a product")
    cdef Heaps heaps = Heaps(magnitude, floor, value, index)
    cdef Screen screen = None
    cdef EveryProduct every = None
    if squares is None:
        screen = Screen(reader, heaps, queries)
    else:
        check_output_vector("squares", squares, count)
        every = EveryProduct(reader, heaps, queries, squares)
    with nogil:
        if screen is None:
            every.run()
        else:
            screen.run()
    return reader.outcome()
