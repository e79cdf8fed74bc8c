# Scratch memory, and moving numbers between it and the caller's arrays.

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport calloc, free

cdef enum:
    CACHE_LINE = 64
    MOST_ROWS = 256  # in a block, and columns in a tile

cdef double ZEROS[MOST_ROWS]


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


cdef eqk_strip strip_of(array) except *:
    """Describe a 1-D or 2-D NumPy array, which the caller keeps alive."""
    cdef Py_buffer view
    cdef eqk_strip strip
    dtype = array.dtype
    strip.kind, strip.swapped = ord(dtype.kind), not dtype.isnative
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    strip.data, strip.itemsize = <const char*>view.buf, <int>view.itemsize
    strip.row_stride = view.strides[0]
    strip.columns = view.shape[1] if view.ndim == 2 else 1
    strip.column_stride = view.strides[1] if view.ndim == 2 else 0
    PyBuffer_Release(&view)
    return strip


cdef inline eqk_strip scratch_strip(const double* data, size columns, size ld) noexcept nogil:
    return eqk_strip(<const char*>data, ld * 8, 8, columns, c"f", 8, False)


cdef bint scatter(const double* tile, size rows, size columns, size ld,
                  double* out, size row_step, size column_step) noexcept nogil:
    """Copy a tile to a strided output, and return whether any of it is not finite."""
    cdef eqk_strip strip = scratch_strip(tile, columns, ld)
    cdef bint flawed = False
    cdef size c
    if column_step == 1:
        return simd.gather(&strip, 0, rows, ZEROS, out, row_step)
    for c in range(columns):
        strip = scratch_strip(tile + c, 1, ld)
        flawed |= simd.gather(&strip, 0, rows, ZEROS, out + c * column_step, row_step)
    return flawed
