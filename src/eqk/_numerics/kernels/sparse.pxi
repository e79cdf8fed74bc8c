# The product of two CSR matrices, as an array.

cdef enum:
    SPARSE_BAND = 8  # rows of a whose products fill one cache line of each row of the output
    SIFTED = 256  # entries of a that are sifted at a time


cdef int add_row_product(const Compressed* a, size row, const Compressed* b, double* sums,
                         size width) except -1 nogil:
    """Add a row of a·b to every SPARSE_BAND-th sum."""
    cdef size met[SIFTED]
    cdef size i, j, k, count, stop, first = a.start[row], last = a.start[row + 1]
    cdef double value
    require(0 <= first <= last <= a.n_entries, "starts must rise, and stay within the entries")
    while first < last:
        # Most entries may meet an empty row of b. A branch on that could not be predicted.
        count, stop = 0, min(last, first + SIFTED)
        for i in range(first, stop):
            j = a.column[i]
            require(0 <= j < b.n_rows, "a CSR index must name a column")
            met[count] = i
            count += b.start[j] != b.start[j + 1]
        first = stop
        for i in range(count):
            j, value = a.column[met[i]], a.value[met[i]]
            require(0 <= b.start[j] <= b.start[j + 1] <= b.n_entries,
                    "starts must rise, and stay within the entries")
            for k in range(b.start[j], b.start[j + 1]):
                require(0 <= b.column[k] < width, "a CSR index must name a column")
                sums[SPARSE_BAND * <size>b.column[k]] += value * b.value[k]


def sparse_product(a_starts, a_columns, a_values, b_starts, b_columns, b_values, out):
    cdef Arena arena = Arena()
    cdef Compressed a = compressed_input(arena, len(a_starts) - 1, a_starts, a_columns, a_values)
    cdef Compressed b = compressed_input(arena, len(b_starts) - 1, b_starts, b_columns, b_values)
    cdef size r, c, band, top = 0, width = len(out)
    cdef double* target = <double*>packed_matrix("out", out, width, a.n_rows, c"f")
    cdef double* sums = arena.doubles(SPARSE_BAND * width)
    with nogil:
        while top < a.n_rows:
            band = min(a.n_rows - top, <size>SPARSE_BAND)
            memset(sums, 0, SPARSE_BAND * width * sizeof(double))
            for r in range(band):
                add_row_product(&a, top + r, &b, sums + r, width)
            for c in range(width):
                if band == SPARSE_BAND:  # of a fixed length, which needs no call
                    memcpy(target + c * a.n_rows + top, sums + c * SPARSE_BAND,
                           SPARSE_BAND * sizeof(double))
                else:
                    memcpy(target + c * a.n_rows + top, sums + c * SPARSE_BAND,
                           band * sizeof(double))
            top += band
