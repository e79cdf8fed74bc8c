# What a kernel makes sure of before it reads. `twins/shapes.py` is the twin.
#
# A typed memoryview has had its dimensions, dtype, contiguity and writability checked by Cython,
# but not its shape, its alignment or that it is not None. An input that is out of alignment is
# copied, since unpickling from a shared buffer, as Dask does, makes such arrays.

import numpy

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.limits cimport INT_MAX

cdef enum:
    ONE_OR_TWO = 0  # dimensions

cdef object ndarray = numpy.ndarray


cdef int report(const char* rule) except -1 with gil:
    raise ValueError(f"A kernel was called wrongly: {rule.decode()}.")


cdef inline int require(bint holds, const char* rule) except -1 nogil:
    """Raise unless a rule holds. Only that takes the GIL, so a loop may check each index."""
    return 0 if holds else report(rule)


cdef int refuse(error, const char* name, wanted, found) except -1:
    raise error(f"A kernel was called wrongly: {name.decode()} must have {wanted}, not {found}.")


cdef inline bint is_aligned(const void* data, size itemsize) noexcept:
    return <uintptr_t>data % itemsize == 0


cdef bint is_vector_aligned(const char* name, const double[::1] vector, size length) except -1:
    """Check a vector's length, and return whether it is aligned."""
    if vector is None:
        refuse(TypeError, name, "the type ndarray", None)
    if vector.shape[0] != length:
        refuse(ValueError, name, f"the shape ({length},)", (vector.shape[0],))
    return length == 0 or is_aligned(&vector[0], sizeof(double))


cdef bint is_matrix_aligned(const char* name, const double[:, :] matrix, size rows,
                            size columns) except -1:
    """Check a matrix's shape, and return whether each entry is aligned."""
    if matrix is None:
        refuse(TypeError, name, "the type ndarray", None)
    if matrix.shape[0] != rows or matrix.shape[1] != columns:
        refuse(ValueError, name, f"the shape {(rows, columns)}", (matrix.shape[0], matrix.shape[1]))
    if rows == 0 or columns == 0:
        return True
    if (rows > 1 and matrix.strides[0] % 8) or (columns > 1 and matrix.strides[1] % 8):
        return False
    return is_aligned(&matrix[0, 0], sizeof(double))


cdef const double[::1] input_vector(const char* name, const double[::1] vector, size length):
    if not is_vector_aligned(name, vector, length):
        vector = numpy.array(vector)
    return vector


cdef const double[:, ::1] input_matrix(const char* name, const double[:, ::1] matrix, size rows,
                                       size columns):
    if not is_matrix_aligned(name, matrix, rows, columns):
        matrix = numpy.array(matrix, order="C")
    return matrix


cdef const double[:, :] input_view(const char* name, const double[:, :] matrix, size rows,
                                   size columns):
    """As `input_matrix`, for part of a larger matrix."""
    if not is_matrix_aligned(name, matrix, rows, columns):
        matrix = numpy.array(matrix, order="C")
    check_suits_blas(matrix)
    return matrix


cdef int check_output_vector(const char* name, const double[::1] vector, size length) except -1:
    return require(is_vector_aligned(name, vector, length), "an output must be aligned")


cdef int check_output_matrix(const char* name, const double[:, :] matrix, size rows,
                             size columns) except -1:
    return require(is_matrix_aligned(name, matrix, rows, columns), "an output must be aligned")


cdef int check_suits_blas(const double[:, :] matrix) except -1:
    cdef size rows = matrix.shape[0], columns = matrix.shape[1]
    if rows > 0 and columns > 1:
        require(matrix.strides[1] == 8, "a matrix must have contiguous rows")
    if rows > 1 and columns > 0:
        require(matrix.strides[0] >= 8 * columns, "a matrix's rows must follow one another")
    return require(max(rows, columns, matrix.strides[0] // 8) <= INT_MAX,
                   "a matrix must be small enough for BLAS to index")


cdef eqk_strip strip_of(const char* name, array, int ndim, size rows, int flags=0) except *:
    """Describe an array of real numbers with any strides, which the caller keeps alive."""
    cdef Py_buffer view
    cdef eqk_strip strip
    if not isinstance(array, ndarray):
        refuse(TypeError, name, "the type ndarray", type(array).__name__)
    dtype = array.dtype
    strip.kind, strip.swapped = ord(dtype.kind), not dtype.isnative
    if strip.kind not in (c"b", c"i", c"u", c"f"):
        refuse(TypeError, name, "a real dtype", dtype)
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES | flags)
    try:
        if view.itemsize > 8:
            refuse(TypeError, name, "a dtype of at most 64 bits", dtype)
        if not 1 <= view.ndim <= 2 or ndim not in (ONE_OR_TWO, view.ndim):
            refuse(ValueError, name, f"{ndim or '1 or 2'} dimensions", view.ndim)
        if view.shape[0] != rows:
            refuse(ValueError, name, f"{rows} rows", view.shape[0])
        strip.data, strip.itemsize = <const char*>view.buf, <int>view.itemsize
        strip.row_stride = view.strides[0]
        strip.columns = view.shape[1] if view.ndim == 2 else 1
        strip.column_stride = view.strides[1] if view.ndim == 2 else 0
    finally:
        PyBuffer_Release(&view)
    return strip


cdef int check_packed(const char* name, const eqk_strip* strip, size rows, int kind,
                      int itemsize) except -1:
    """Check that a strip is a C array of one type."""
    if strip.kind != kind or strip.itemsize != itemsize or strip.swapped:
        refuse(TypeError, name, f"the native dtype {chr(kind)}{itemsize}", "another")
    if rows and strip.columns:
        if (strip.columns > 1 and strip.column_stride != itemsize) or (
            rows > 1 and strip.row_stride != strip.columns * itemsize
        ):
            refuse(ValueError, name, "contiguous entries", "gaps")
    return 0


cdef const char* packed_input(Arena arena, const char* name, array, size length, int kind,
                              int itemsize) except? NULL:
    """Return the entries of a contiguous vector."""
    cdef eqk_strip strip = strip_of(name, array, 1, length)
    check_packed(name, &strip, length, kind, itemsize)
    if is_aligned(strip.data, itemsize):
        return strip.data
    return <const char*>memcpy(arena.take(length, itemsize), strip.data, length * itemsize)


cdef void* packed_output(const char* name, array, int ndim, size rows, size columns, int kind,
                         int itemsize) except? NULL:
    """Return the entries of a contiguous, writable array."""
    cdef eqk_strip strip = strip_of(name, array, ndim, rows, PyBUF_WRITABLE)
    if strip.columns != columns:
        refuse(ValueError, name, f"{columns} columns", strip.columns)
    check_packed(name, &strip, rows, kind, itemsize)
    require(rows == 0 or is_aligned(strip.data, itemsize), "an output must be aligned")
    return <void*>strip.data


cdef void* packed_vector(const char* name, array, size length, int kind, int itemsize) except? NULL:
    return packed_output(name, array, 1, length, 1, kind, itemsize)


cdef void* packed_matrix(const char* name, array, size rows, size columns, int kind) except? NULL:
    return packed_output(name, array, 2, rows, columns, kind, 8)


cdef const int32_t* input_codes(Arena arena, const char* name, array, size length) except? NULL:
    return <const int32_t*>packed_input(arena, name, array, length, c"i", 4)


cdef const double* input_doubles(Arena arena, const char* name, array, size length) except? NULL:
    return <const double*>packed_input(arena, name, array, length, c"f", 8)


cdef bint starts_rise(const int64_t* start, size n_rows, size n_entries) noexcept:
    """Return whether CSR rows follow one another, within their entries."""
    cdef bint rises = start[0] >= 0 and start[n_rows] <= n_entries
    cdef size r
    for r in range(n_rows):
        rises &= start[r] <= start[r + 1]
    return rises


cdef int check_starts(const Compressed* matrix) except -1:
    return require(starts_rise(matrix.start, matrix.n_rows, matrix.n_entries),
                   "starts must rise, and stay within the entries")


cdef Compressed pattern_input(Arena arena, size n_rows, starts, columns) except *:
    cdef Compressed matrix
    matrix.n_rows, matrix.n_entries, matrix.value = n_rows, len(columns), NULL
    require(n_rows >= 0, "starts must rise, and stay within the entries")
    matrix.start = <const int64_t*>packed_input(arena, "starts", starts, n_rows + 1, c"i", 8)
    matrix.column = input_codes(arena, "columns", columns, matrix.n_entries)
    return matrix


cdef Compressed compressed_input(Arena arena, size n_rows, starts, columns, values) except *:
    cdef Compressed matrix = pattern_input(arena, n_rows, starts, columns)
    matrix.value = input_doubles(arena, "values", values, matrix.n_entries)
    return matrix


cdef Compressed sound_input(Arena arena, size width, starts, columns, values) except *:
    """Return CSR rows whose indices have all been checked. Without values, they are a pattern."""
    cdef size k, n = len(starts) - 1
    cdef Compressed matrix = pattern_input(arena, n, starts, columns)
    cdef bint is_within = True
    if values is not None:
        matrix.value = input_doubles(arena, "values", values, matrix.n_entries)
    check_starts(&matrix)
    with nogil:
        for k in range(matrix.start[0], matrix.start[n]):
            is_within &= (0 <= matrix.column[k]) & (matrix.column[k] < width)
    require(is_within, "a CSR index must name a column")
    return matrix
