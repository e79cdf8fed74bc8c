# The k largest products of each query with the rows: screened in float32, decided in float64.
#
# Columns are balanced by powers of two. Each query a is then scaled to 1-norm 1, and each run of
# rows z to a largest entry of 1, so that sum |a_i z_i| <= 1. With u = 2^-24, rounding both to
# float32 and summing P products errs by at most (P + 2) u / (1 - (P + 2) u), and underflow by
# under P 2^-125. A margin of 2 (P + 4) u covers those, the rounding of the threshold and the error
# of the float64 product itself. So a product that the screen rejects cannot be among the best.

from libc.math cimport frexp, ldexp


@cython.final
cdef class Selector:
    cdef Reader reader
    cdef size n_queries, k, depth, panel
    cdef bint magnitude
    cdef double* queries  # (n_queries, ld)
    cdef double* norm  # the 1-norm of each balanced query
    cdef double* balance
    cdef float* packed
    cdef float* rows
    cdef float* low
    cdef float* high
    cdef int32_t* hits
    cdef const double* floor
    cdef double* value  # (n_queries, k): a heap, with its worst at the root
    cdef int64_t* index  # likewise; -1 marks a free place, which is worse than any

    def __cinit__(self, Reader reader, const double[:, ::1] queries, bint magnitude,
                  const double[::1] floor, double[:, ::1] value, index):
        cdef Arena arena = reader.arena
        cdef size q
        self.reader, self.magnitude, self.panel = reader, magnitude, 2 * simd.panel
        self.n_queries, self.depth, self.k = queries.shape[0], queries.shape[1], value.shape[1]
        self.index = <int64_t*>packed_output("index", index, 2, self.n_queries, self.k, c"i")
        self.floor, self.value = &floor[0], &value[0, 0]
        self.queries = arena.doubles(self.n_queries * reader.ld)
        self.norm = arena.doubles(self.n_queries)
        self.balance = arena.doubles(3 * reader.ld)
        self.packed = <float*>arena.take(round_up(self.n_queries, self.panel) * self.depth, 4)
        self.rows = <float*>arena.take(reader.capacity * reader.ld, 4)
        self.low = <float*>arena.take(self.panel, 4)
        self.high = <float*>arena.take(self.panel, 4)
        self.hits = <int32_t*>arena.take(reader.capacity * self.panel, 4)
        for q in range(self.n_queries):
            memcpy(self.queries + q * reader.ld, &queries[q, 0], self.depth * sizeof(double))

    cdef void pack(self) noexcept nogil:
        """Balance the columns by the first rows, and round the queries."""
        cdef size q, c, ld = self.reader.ld
        cdef double* low = self.balance + ld
        cdef double* high = self.balance + 2 * ld
        cdef const double* query
        cdef float* packed
        cdef int exponent
        simd.extent(self.reader.z, self.reader.n, ld, self.reader.weight, low, high)
        for c in range(self.depth):
            frexp(max(-low[c], high[c]), &exponent)
            self.balance[c] = ldexp(1, -max(-1000, min(1000, exponent)))
        for q in range(self.n_queries):
            query = self.queries + q * ld
            packed = self.packed + q // self.panel * self.panel * self.depth + q % self.panel
            for c in range(self.depth):
                self.norm[q] += fabs(query[c] / self.balance[c])
            if not 1e-290 < self.norm[q] < 1e290:
                self.norm[q] = 0
                continue
            for c in range(self.depth):
                packed[c * self.panel] = <float>(query[c] / self.balance[c] / self.norm[q])

    cdef inline double key(self, double value) noexcept nogil:
        return fabs(value) if self.magnitude else value

    cdef inline bint worse(self, size a, double value, int64_t index) noexcept nogil:
        """Whether heap entry a ranks after (value, index)."""
        if self.index[a] < 0 or index < 0:
            return index >= 0
        if self.key(self.value[a]) != self.key(value):
            return self.key(self.value[a]) < self.key(value)
        return self.index[a] > index

    cdef void offer(self, size q, double value, int64_t index) noexcept nogil:
        cdef size root = q * self.k, at = 0, child = 1
        if self.key(value) < self.floor[q] or not self.worse(root, value, index):
            return
        while child < self.k:
            if child + 1 < self.k and self.worse(
                root + child + 1, self.value[root + child], self.index[root + child]
            ):
                child += 1
            if not self.worse(root + child, value, index):
                break
            self.value[root + at] = self.value[root + child]
            self.index[root + at] = self.index[root + child]
            at, child = child, 2 * child + 1
        self.value[root + at], self.index[root + at] = value, index

    cdef void set_thresholds(self, size first, size count, double largest) noexcept nogil:
        cdef double least, unit, margin = (self.depth + 4) * 1.1920928955078125e-07
        cdef size j, q
        for j in range(self.panel):
            q = first + j
            if j >= count:
                self.low[j], self.high[j] = -2, 2
                continue
            least, unit = self.floor[q], self.norm[q] * largest
            if self.index[q * self.k] >= 0:
                least = max(least, self.key(self.value[q * self.k]))
            # Near the ends of float64's range the bound is void, so every product is rescored.
            least = least / unit - margin if 1e-290 < unit < 1e290 else -2
            self.high[j] = <float>max(-2.0, min(2.0, least))
            self.low[j] = -self.high[j] if self.magnitude else -2

    cdef void scan(self) noexcept nogil:
        cdef size first = 0, count, hits, h, r, q, n = self.reader.n, ld = self.reader.ld
        cdef double value, largest = simd.narrow(self.reader.z, n, ld, self.balance, self.rows)
        while first < self.n_queries:
            count = min(self.panel, self.n_queries - first)
            self.set_thresholds(first, count, largest)
            hits = simd.screen(self.rows, n, ld, self.packed + first * self.depth, self.depth,
                               count, self.low, self.high, self.hits)
            for h in range(hits):
                r, q = self.hits[h] // self.panel, first + self.hits[h] % self.panel
                if self.reader.missing[r]:
                    continue
                simd.dots(self.reader.z + r * ld, 1, ld, self.queries + q * ld, &value)
                if not isfinite(value):
                    self.reader.status = NOT_FINITE
                self.offer(q, value, self.reader.start + r)
            first += count


def select(block, const double[:, ::1] queries, bint magnitude, const double[::1] floor,
           double[:, ::1] value, index):
    cdef Reader reader = Reader(block, False)
    queries = input_matrix("queries", queries, queries.shape[0], reader.full_width - 1)
    floor = input_vector("floor", floor, queries.shape[0])
    check_output_matrix("value", value, queries.shape[0], value.shape[1])
    require(value.shape[1] > 0, "a query must keep at least one product")
    cdef Selector selector = Selector(reader, queries, magnitude, floor, value, index)
    with nogil:
        while reader.advance():
            if reader.start == 0:
                selector.pack()
            selector.scan()
    return reader.outcome()
