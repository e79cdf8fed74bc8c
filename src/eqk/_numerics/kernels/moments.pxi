# The weighted Gram matrix of z, in double or double-double.

cdef enum:
    FLUSH_ROWS = 8192  # sparse sums grow row by row; restarting them keeps rounding from drifting
    PACKED = 112  # columns from which packing a block repays the copy


cdef double centre_of(double low, double high, double mean, bint precise) noexcept nogil:
    """Return a column's shift, which is near its mean.

    The precise route may not round, so it shifts a column only if all its values are within a
    factor of two: then subtraction is exact (Sterbenz's lemma).
    """
    if precise or low == high:
        return 0 if high - low > min(fabs(low), fabs(high)) else low + 0.5 * (high - low)
    return mean if fabs(mean) > 0.1 * (high - low) else 0  # 0 merges cheaply


cdef int choose_shift(Reader reader, Response response, bint precise, double* shift,
                      double* extent, double* scratch) except -1 nogil:
    """Shift each dense column, judging by the first rows that count, or by all if `precise`."""
    cdef const Term* term
    cdef size i, p, at, column, ld = reader.ld, ldt = response.panel_ld
    cdef size length = ld + response.n_panels * ldt  # a row of z, and then one of each panel
    cdef double* low = scratch
    cdef double* high = low + length
    cdef double* sums = high + length
    for i in range(length):
        low[i], high[i] = INFINITY, -INFINITY
    while (precise or sums[0] == 0) and reader.advance():
        simd.extent(reader.z, reader.n, ld, reader.weight, low, high)
        if not precise:
            simd.combine(reader.z, reader.n, ld, reader.weight, sums)
        for p in range(response.n_panels):
            response.match_panel(reader, p)
            at = ld + p * ldt
            simd.extent(response.panel, reader.n, ldt, reader.weight, low + at, high + at)
            simd.combine(response.panel, reader.n, ldt, reader.weight, sums + at)
    reader.rewind()
    if low[0] > high[0]:
        return 0
    cdef double weight = 1 if precise else sums[0]
    for i in range(1, reader.width + response.later.columns):
        if i < reader.width:
            at, column = i, reader.place[i]
        else:
            p = (i - reader.width) // TARGET_PANEL
            at = ld + p * ldt + (i - reader.width) % TARGET_PANEL
            column = reader.full_width + i - reader.width
        shift[column] = centre_of(low[at], high[at], sums[at] / weight, precise)
        extent[column] = max(fabs(low[at]), fabs(high[at]))
    for i in range(reader.features.n_terms):
        term = &reader.features.terms[i]
        if term.is_sparse:
            memset(shift + term.offset, 0, term.size * sizeof(double))


cdef void flush(double* part, double* total, size count) noexcept nogil:
    simd.axpy(1, part, total, count)
    memset(part, 0, count * sizeof(double))


cdef void add_triangle(Reader reader, const double* part, bint upper, double* h) noexcept nogil:
    """Add one triangle of the dense columns' Gram matrix to h, with its diagonal halved."""
    cdef size i, j, order = reader.full_width
    for i in range(reader.width):
        for j in range(i if upper else 0, reader.width if upper else i + 1):
            h[reader.place[i] * order + reader.place[j]] += (
                part[i * reader.ld + j] * (0.5 if i == j else 1)
            )


cdef void add_transpose(double* hi, double* lo, size order) noexcept nogil:
    """Replace h by h + h'. `lo` may be NULL."""
    cdef size top, left, i, j, here, there
    cdef double other_hi, other_lo
    for top in range(0, order, 32):
        for left in range(0, top + 1, 32):
            for i in range(top, min(top + 32, order)):
                for j in range(left, min(left + 32, i + 1)):
                    here, there = i * order + j, j * order + i
                    if lo == NULL:
                        hi[here] += hi[there]
                    else:
                        other_hi, other_lo = hi[there], lo[there]
                        simd.precise_axpy(1, 0, &other_hi, &other_lo, hi + here, lo + here, 1)
                        lo[there] = lo[here]
                    hi[there] = hi[here]


def moments(block, double[::1] shift, double[:, ::1] hi, double[:, ::1] lo, double[::1] extent):
    cdef Reader reader = Reader(block, True, True, takes_link=True)
    cdef Response response = reader.response
    cdef bint precise = lo is not None
    cdef size i, count = 0, ld = reader.ld, order = reader.full_width
    cdef size columns = order + response.later.columns
    check_output_vector("shift", shift, columns)
    reader.shift = &shift[0]
    check_output_matrix("hi", hi, columns, order)
    if precise:
        check_output_matrix("lo", lo, columns, order)
    check_output_vector("extent", extent, columns)
    cdef size pending = 0, flush_rows = max(<size>FLUSH_ROWS, order * order)
    cdef bint packs = reader.width > PACKED and simd.packed_gram != NULL and not precise
    cdef bint by_blas = reader.width > WIDE and not (packs or precise)
    cdef bint is_last, in_place = (packs or by_blas) and not reader.is_sparse
    cdef size dense_ld = order if in_place else ld
    cdef double log_weight = 0
    cdef eqk_ahead ahead
    cdef double* total = &hi[0, 0]
    cdef double* total_lo = &lo[0, 0] if precise else NULL
    cdef double* dense = total if in_place else reader.arena.doubles(ld * ld)
    cdef double* dense_lo = reader.arena.doubles(ld * ld) if precise else NULL
    cdef double* scratch = reader.arena.doubles(3 * (ld + response.n_panels * response.panel_ld))
    cdef double* packed = reader.arena.doubles(reader.capacity * ld if packs else 0)
    cdef double* sparse = total
    cdef double* held = reader.arena.doubles(order * HELD if reader.is_sparse else 0)
    cdef bint all_held = reader.features.n_terms == 1 and reader.sparse.quads == 1
    if reader.is_sparse and not (precise or all_held) and reader.n_rows > flush_rows:
        sparse = reader.arena.doubles(order * order)
    cdef LaterTargets later = LaterTargets(reader, precise) if columns > order else None
    cdef Source source = Source(reader) if packs else None

    with nogil:
        choose_shift(reader, response, precise, &shift[0], &extent[0], scratch)
        while reader.step():
            ahead = reader.ahead(reader.packed, 0, 1)
            if packs and source.is_usable and reader.n >= 4:
                count += reader.n
                if simd.packed_gram(NULL, source.current(), reader.n, ld, reader.width, dense,
                                    dense_ld, packed, ahead):
                    reader.status = NOT_FINITE
                continue
            if not reader.make_rows():
                break
            count += reader.counted()
            log_weight += weigh(reader)
            if precise:
                simd.precise_gram(reader.z, reader.n, ld, reader.width, dense, dense_lo, scratch)
            elif packs:
                simd.packed_gram(reader.z, NULL, reader.n, ld, reader.width, dense, dense_ld,
                                 packed, ahead)
            elif by_blas:
                syrk(reader.width, reader.n, 1, reader.z, ld, dense, dense_ld)
            else:
                simd.gram(reader.z, reader.n, ld, reader.width, dense, ahead)
            if reader.is_sparse and precise:
                simd.precise_sparse_gram(&reader.sparse, reader.z, reader.n, ld, reader.width,
                                         reader.place, total, total_lo, order)
            elif reader.is_sparse:
                simd.quad.gram(&reader.sparse, reader.z, reader.n, ld, reader.width, reader.place,
                               sparse, order, held)
                is_last = reader.start + reader.n == reader.n_rows
                if is_last or (reader.start + reader.n) % FLUSH_ROWS == 0:
                    simd.quad.release(held, total, order)
                pending += reader.n
                if sparse != total and (is_last or pending >= flush_rows):
                    flush(sparse, total, order * order)
                    pending = 0
            if later is not None:
                later.add()
                if reader.is_sparse and (reader.start + reader.n) % FLUSH_ROWS == 0:
                    later.flush(Pairs(total, total_lo))

        if later is not None:
            later.flush(Pairs(total, total_lo))
        if in_place:
            for i in range(order):
                total[i * order + i] *= 0.5
        else:
            add_triangle(reader, dense, by_blas, total)
        if precise:
            add_triangle(reader, dense_lo, False, total_lo)
        add_transpose(total, total_lo, order)
    return reader.outcome(), count, log_weight
