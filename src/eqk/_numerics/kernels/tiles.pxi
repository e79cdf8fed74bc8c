# Gram matrices and squared distances, a tile at a time, each mirrored while it is in cache.

cdef enum:
    TILE = 192
    TILE_LD = 200

cdef double CANCELLED = 1e-3  # a distance below this part of its terms has lost three digits


cdef double* row_norms(Arena arena, const double[:, ::1] rows) except NULL:
    cdef double* out = arena.doubles(rows.shape[0])
    cdef size i, c
    with nogil:
        for i in range(rows.shape[0]):
            for c in range(rows.shape[1]):
                out[i] += rows[i, c] * rows[i, c]
    return out


cdef void to_distances(double* row, size n, double norm, const double* norms,
                       const double* point, const double* points, size depth) noexcept nogil:
    """Turn -2 a.b into |a - b|^2, from the points as given wherever the sum cancels."""
    cdef size j, c
    cdef double gap, total
    for j in range(n):
        row[j] += norm + norms[j]
    for j in range(n):
        if not row[j] > CANCELLED * (norm + norms[j]):
            total = 0
            for c in range(depth):
                gap = point[c] - points[j * depth + c]
                total += gap * gap
            row[j] = total


def gram_tiles(const double[:, ::1] a, const double[:, ::1] b, double scale, double[:, :] out,
               double[:, :] mirror, bint diagonal, const double[:, ::1] a_points,
               const double[:, ::1] b_points):
    cdef size down, across, top, left, rows, columns, i, j, depth = a.shape[1]
    cdef bint flawed = False, mirrored = mirror is not None, distances = a_points is not None
    a = input_matrix("a", a, a.shape[0], depth)
    b = input_matrix("b", b, a.shape[0] if diagonal else b.shape[0], depth)
    check_output_matrix("out", out, a.shape[0], b.shape[0])
    if mirrored:
        check_output_matrix("mirror", mirror, b.shape[0], a.shape[0])
    require(distances == (b_points is not None), "distances need the points of both sides")
    if distances:
        a_points = input_matrix("a_points", a_points, a.shape[0], depth)
        b_points = input_matrix("b_points", b_points, b.shape[0], depth)
    cdef Arena arena = Arena()
    cdef double* tile = arena.doubles(min(<size>TILE, a.shape[0]) * TILE_LD)
    cdef double* a_norms = row_norms(arena, a) if distances else NULL
    cdef double* b_norms = row_norms(arena, b) if distances else NULL
    with nogil:
        for down in range(round_up(a.shape[0], TILE) // TILE):
            top = down * TILE
            rows = min(<size>TILE, a.shape[0] - top)
            for across in range(down + 1 if diagonal else round_up(b.shape[0], TILE) // TILE):
                left = across * TILE
                columns = min(<size>TILE, b.shape[0] - left)
                gemm(False, True, rows, columns, depth, scale, &a[top, 0], depth,
                     &b[left, 0], depth, 0, tile, TILE_LD)
                if distances:
                    for i in range(rows):
                        to_distances(tile + i * TILE_LD, columns, a_norms[top + i], b_norms + left,
                                     &a_points[top + i, 0], &b_points[left, 0], depth)
                if diagonal and left == top:
                    for i in range(rows):
                        for j in range(i):
                            tile[j * TILE_LD + i] = tile[i * TILE_LD + j]
                elif mirrored:
                    scatter(tile, rows, columns, TILE_LD, &mirror[left, top],
                            mirror.strides[1] // 8, mirror.strides[0] // 8)
                flawed |= scatter(tile, rows, columns, TILE_LD, &out[top, left],
                                  out.strides[0] // 8, out.strides[1] // 8)
    return NOT_FINITE if flawed else OK
