# Sums over rows: weighted by the columns of a matrix, or by group.

cdef enum:
    FEW_COLUMNS = 4


cdef void read_operand(Reader reader, const eqk_strip* strip, const double* zeros, double* out,
                       size ld) noexcept nogil:
    """Read the operand's current rows. It may hold anything where a row of z is missing."""
    cdef size r, c
    if not simd.gather(strip, reader.start, reader.n, zeros, out, ld):
        return
    for r in range(reader.n):
        for c in range(strip.columns):
            if not isfinite(out[r * ld + c]):
                out[r * ld + c] = 0
                if not reader.missing[r]:
                    reader.status = NOT_FINITE


def weighted_sums(block, operand, double[:, ::1] out):
    cdef Reader reader = Reader(block, True, is_thin=out is not None and len(out) <= FEW_COLUMNS)
    cdef eqk_strip strip = strip_of("operand", operand, 2, reader.n_rows), one
    cdef size r, i, j, k = strip.columns, ld = reader.ld
    check_output_matrix("out", out, k, reader.full_width)
    cdef double* zeros = reader.arena.doubles(k)
    cdef double* values = reader.arena.doubles(reader.capacity * k)
    cdef double* dense = reader.arena.doubles(k * ld)
    with nogil:
        while reader.advance():
            if k <= FEW_COLUMNS:
                for j in range(k):
                    one = columns_of(strip, j, 1)
                    read_operand(reader, &one, zeros, values, 1)
                    reader.add_rows(values, &out[j, 0], reader.full_width)
                continue
            read_operand(reader, &strip, zeros, values, k)
            gemm(True, False, k, reader.width, reader.n, 1, values, k, reader.z, ld, 1, dense, ld)
            if reader.is_sparse:
                for j in range(k):
                    for r in range(reader.n):
                        for i in range(reader.sparse.first[r], reader.sparse.first[r + 1]):
                            out[j, reader.sparse.column[i]] += (
                                values[r * k + j] * reader.sparse.value[i]
                            )
        for j in range(k):
            for i in range(reader.width):
                out[j, reader.place[i]] += dense[j * ld + i]
    return reader.outcome()


def group_sums(block, codes, operand, double[:, ::1] out):
    cdef Reader reader = Reader(block, True)
    cdef const int32_t* groups = input_codes(reader.arena, "codes", codes, reader.n_rows)
    cdef eqk_strip strip = strip_of("operand", operand, 1, reader.n_rows)
    check_output_matrix("out", out, out.shape[0], reader.full_width)
    cdef double* values = reader.arena.doubles(reader.capacity)
    cdef double* total
    cdef size r, i, group
    with nogil:
        while reader.advance():
            read_operand(reader, &strip, ZEROS, values, 1)
            for r in range(reader.n):
                if reader.missing[r]:
                    continue
                group = groups[reader.start + r]
                if group < 0:
                    reader.status = NOT_FINITE
                    break
                require(group < out.shape[0], "a group code must name a row of out")
                total = &out[group, 0]
                if not reader.is_sparse:
                    simd.axpy(values[r], reader.z + r * reader.ld, total, reader.width)
                    continue
                for i in range(reader.width):
                    total[reader.place[i]] += values[r] * reader.z[r * reader.ld + i]
                for i in range(reader.sparse.first[r], reader.sparse.first[r + 1]):
                    total[reader.sparse.column[i]] += values[r] * reader.sparse.value[i]
    return reader.outcome()
