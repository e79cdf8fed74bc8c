# Scratch memory, and moving numbers between it and the caller's arrays.

cimport cython
from libc.stdlib cimport calloc, free

cdef enum:
    CACHE_LINE = 64
    ROWS_AHEAD = 16  # of a loop, whose scattered reads and sums are fetched meanwhile
    STREAMED_ROW = 2048  # an output with rows this long is taken to be larger than the cache

cdef double ZEROS[MOST_ROWS]  # a tile is no wider than a block is long


@cython.final
cdef class Arena:
    """Zeroed, aligned allocations that last as long as this object."""

    cdef void* newest  # each allocation opens with a pointer to the one before

    cdef void* take(self, size count, size itemsize) except NULL:
        cdef void* raw = calloc(count * itemsize + 2 * CACHE_LINE, 1)
        if raw == NULL:
            raise MemoryError(f"cannot allocate {count * itemsize:,} bytes of scratch memory")
        (<void**>raw)[0] = self.newest
        self.newest = raw
        return <char*>raw + CACHE_LINE - <uintptr_t>raw % CACHE_LINE

    cdef double* doubles(self, size count) except NULL:
        return <double*>self.take(count, sizeof(double))

    def __dealloc__(self):
        cdef void* older
        while self.newest != NULL:
            older = (<void**>self.newest)[0]
            free(self.newest)
            self.newest = older


cdef inline eqk_strip scratch_strip(const double* data, size columns, size ld) noexcept nogil:
    return eqk_strip(<const char*>data, ld * 8, 8, columns, c"f", 8, False)


cdef inline eqk_strip columns_of(eqk_strip strip, size first, size count) noexcept nogil:
    strip.data += first * strip.column_stride
    strip.columns = count
    return strip


cdef inline bint lies_in_one_piece(const eqk_strip* strip) noexcept nogil:
    return 0 < strip.row_stride <= 2 * strip.columns * strip.column_stride


cdef bint scatter(const double* tile, size rows, size columns, size ld,
                  double* out, size row_step, size column_step) noexcept nogil:
    """Copy a tile to a strided output, and return whether any of it is not finite."""
    cdef eqk_strip strip = scratch_strip(tile, columns, ld)
    cdef bint flawed = False
    cdef size c
    if row_step == 1 and column_step != 1 and min(rows, columns) >= 4:
        return scatter_turned(tile, rows, columns, ld, out, column_step)
    if column_step == 1 and columns >= 64 and row_step >= STREAMED_ROW:
        return simd.quad.stream(tile, rows, columns, ld, out, row_step)
    if column_step == 1:
        return simd.gather(&strip, 0, rows, ZEROS, out, row_step)
    for c in range(columns):
        strip = scratch_strip(tile + c, 1, ld)
        flawed |= simd.gather(&strip, 0, rows, ZEROS, out + c * column_step, row_step)
    return flawed


cdef bint scatter_turned(const double* tile, size rows, size columns, size ld,
                         double* out, size ld_out) noexcept nogil:
    """Write a tile's columns as rows of the output. Many are streamed, eight at a time."""
    if columns <= 8:
        return simd.quad.turn(tile, rows, columns, ld, out, ld_out)
    cdef double turned[8 * MOST_ROWS]
    cdef bint flawed = False
    cdef size c, first, count
    for c in range(0, columns, 8):
        first = min(c, columns - 4)
        count = min(8, columns - first)
        simd.quad.turn(tile + first, rows, count, ld, turned, rows)
        flawed |= scatter(turned, count, rows, rows, out + first * ld_out, ld_out, 1)
    return flawed
