# A screen in 16-bit integers, which spares most products their float64 arithmetic.
#
# Columns are balanced by powers of two. A query a and a row z, of P entries each, are then scaled
# to norms of at most L = LONGEST, and rounded to integers A and Z. Rounding moves each by at most
# d = sqrt(P) / 2, so by Cauchy-Schwarz
#
#     |A.Z - a.z| <= |A - a| |Z| + |a| |Z - z| <= 2 L d + d^2.
#
# A.Z is exact, since no partial sum exceeds (L + d)^2 < 2^31 for any P < 2^31. A hundredth more
# covers the rounding of the scaling, of the bar and of the float64 product itself, which together
# are under (P + 10) 2^-52 L^2. So a product that the screen rejects cannot be among the best.

from libc.math cimport frexp, hypot, ldexp
from libc.stdint cimport INT32_MAX, INT32_MIN

cdef enum:
    LONGEST = 23000


@cython.final
cdef class Screen:
    """Offers the heaps those of a reader's products that may belong there."""

    cdef Reader reader
    cdef Heaps heaps
    cdef const double* queries  # (n_queries, depth)
    cdef const eqk_strip* plain  # the reader's input, if it can be rounded where it lies
    cdef bint in_place  # whether the current rows are so, and are not in z
    cdef size depth, pairs
    cdef double margin
    cdef double scale  # of the rows, kept for as long as it suits them; 0 if none does
    cdef double* unit  # what 1 stands for in each rounded query; 0 if it cannot be rounded
    cdef double* balance
    cdef double* query  # one, padded as a row is
    cdef int16_t* packed
    cdef int16_t* rows
    cdef int32_t* bar
    cdef eqk_hit* hits

    def __cinit__(self, Reader reader, Heaps heaps, const double[:, ::1] queries):
        cdef Arena arena = reader.arena
        cdef size q, padded = round_up(heaps.n_queries, simd.screen_panel)
        self.reader, self.heaps, self.queries = reader, heaps, &queries[0, 0]
        self.depth, self.pairs = queries.shape[1], (queries.shape[1] + 1) // 2
        self.plain = reader.plain_rows()
        self.margin = 1.01 * (LONGEST * sqrt(self.depth) + 0.25 * self.depth)
        self.unit = arena.doubles(heaps.n_queries)
        self.balance = arena.doubles(3 * reader.ld)
        self.query = arena.doubles(reader.ld)
        self.packed = <int16_t*>arena.take(padded * self.pairs, 4)
        self.rows = <int16_t*>arena.take(reader.capacity * reader.ld, 2)
        self.bar = <int32_t*>arena.take(padded, 4)
        self.hits = <eqk_hit*>arena.take(reader.capacity * simd.screen_panel, sizeof(eqk_hit))
        for q in range(padded):
            self.bar[q] = INT32_MAX

    cdef void prepare(self) noexcept nogil:
        """Balance the columns by the first rows, and round the queries."""
        cdef size q, c, ld = self.reader.ld
        cdef double* low = self.balance + ld
        cdef double* high = self.balance + 2 * ld
        cdef int exponent
        simd.extent(self.reader.z, self.reader.n, ld, self.reader.weight, low, high)
        for c in range(self.depth):
            frexp(max(-low[c], high[c]), &exponent)
            exponent = max(-1000, min(1000, exponent))
            self.balance[c], high[c] = ldexp(1, -exponent), ldexp(1, exponent)
        for q in range(self.heaps.n_queries):
            self.pack(q, high)

    cdef void pack(self, size q, const double* sizes) noexcept nogil:
        """Round a query, given the inverse of each column's balance."""
        cdef size c, panel = simd.screen_panel
        cdef int16_t* packed = self.packed + 2 * (q // panel * panel * self.pairs + q % panel)
        memcpy(self.query, self.queries + q * self.depth, self.depth * sizeof(double))
        cdef double length = simd.narrow(self.query, 1, self.reader.ld, sizes, 1, self.rows)
        if not 1e-140 < length < 1e140:  # its squares may have left the range of float64
            return
        self.unit[q] = length / LONGEST
        simd.narrow(self.query, 1, self.reader.ld, sizes, 1 / self.unit[q], self.rows)
        for c in range(self.pairs):
            memcpy(packed + 2 * c * panel, self.rows + 2 * c, 4)

    cdef double round_rows(self, double scale) noexcept nogil:
        """Round the current rows, and return the largest norm among them."""
        cdef size r, n = self.reader.n, ld = self.reader.ld
        cdef double longest, constant = self.balance[0] * scale
        if not self.in_place:
            return simd.narrow(self.reader.z, n, ld, self.balance, scale, self.rows)
        longest = simd.narrow_in_place(
            self.plain, self.reader.start, n, self.reader.shift + 1, self.balance + 1, scale,
            self.rows + 1, ld, self.reader.plain_sums(),
        )
        for r in range(n):
            self.rows[r * ld] = <int16_t>(min(constant, <double>LONGEST) + 0.5)
        return hypot(longest, constant)

    cdef int narrow(self) except -1 nogil:
        """Round the current rows, at a new scale if the last is too large or wastes a bit."""
        cdef double scale = self.scale or 1
        cdef double longest = self.round_rows(scale)
        cdef size q
        if self.in_place and not isfinite(longest):  # the reader judges such rows
            self.in_place = False
            self.reader.make_rows()
            longest = self.round_rows(scale)
        elif self.in_place and self.reader.tally is not None:
            self.reader.tally.add_plain(self.reader)
        if 0 < longest < LONGEST // 2 or longest > LONGEST:
            scale = max(1e-150, min(1e150, scale * 0.8 * LONGEST / longest))
            longest = self.round_rows(scale)
        if longest > LONGEST:
            scale = 0
            memset(self.rows, 0, 2 * self.reader.capacity * self.reader.ld)
        if scale != self.scale or self.reader.start == 0:
            self.scale = scale
            for q in range(self.heaps.n_queries):
                self.set_bar(q)

    cdef void set_bar(self, size q) noexcept nogil:
        cdef double bar = self.heaps.least(q)
        cdef double unit = self.unit[q] / self.scale if self.scale else 0
        if 1e-290 < unit < 1e290:
            bar = bar / unit - self.margin - 1
        elif bar < INFINITY:  # near the ends of float64's range the bound is void
            bar = -INFINITY
        self.bar[q] = <int32_t>max(<double>INT32_MIN, min(<double>INT32_MAX, bar))

    cdef void decide(self, size r, size q) noexcept nogil:
        cdef double value
        cdef double* row = self.reader.z + (0 if self.in_place else r * self.reader.ld)
        if self.in_place:
            simd.gather(self.plain, self.reader.start + r, 1, self.reader.shift + 1, row + 1, 0)
        memcpy(self.query, self.queries + q * self.depth, self.depth * sizeof(double))
        simd.dots(row, 1, self.reader.ld, self.query, &value)
        if not isfinite(value):
            self.reader.status = NOT_FINITE
        self.heaps.offer(q, value, self.reader.start + r)
        self.set_bar(q)

    cdef void scan(self) noexcept nogil:
        cdef size p, h, first, n_hits, panel = simd.screen_panel
        cdef size n_panels = round_up(self.heaps.n_queries, panel) // panel
        cdef eqk_hit hit
        for p in range(n_panels):
            first = p * panel
            n_hits = simd.screen(
                self.rows, self.reader.n, self.reader.ld, self.packed + 2 * first * self.pairs,
                self.pairs, self.heaps.n_queries - first, self.heaps.magnitude, self.bar + first,
                self.hits, self.reader.ahead(self.reader.packed, p, n_panels),
            )
            for h in range(n_hits):
                hit = self.hits[h]  # whose bar may have risen since
                if hit.key > self.bar[first + hit.query] and not self.reader.missing[hit.row]:
                    self.decide(hit.row, first + hit.query)

    cdef int run(self) except -1 nogil:
        while self.reader.step():
            self.in_place = self.plain != NULL and self.reader.start > 0
            if not (self.in_place or self.reader.make_rows()):
                break
            if self.reader.start == 0:
                self.prepare()
            self.narrow()
            self.scan()
