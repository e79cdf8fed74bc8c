# The graph of a sparse symmetric matrix, as its nodes are eliminated in rounds.


def pick_round(starts, columns, candidates, is_picked):
    cdef Arena arena = Arena()
    cdef size i, k, node, n = len(starts) - 1, count = len(candidates)
    cdef Compressed graph = sound_input(arena, n, starts, columns, None)
    cdef const int32_t* candidate = input_codes(arena, "candidates", candidates, count)
    cdef char* picked = <char*>packed_vector("is_picked", is_picked, n, c"b", 1)
    cdef char* is_linked = <char*>arena.take(n, 1)
    with nogil:
        for i in range(count):
            node = candidate[i]
            require(0 <= node < n, "a candidate must name a node")
            if not is_linked[node]:
                picked[node] = True
                for k in range(graph.start[node], graph.start[node + 1]):
                    is_linked[graph.column[k]] = True


def fill_round(starts, columns, numbers, bint fills, out_starts, out_columns):
    cdef Arena arena = Arena()
    cdef size n = len(starts) - 1, n_left = len(out_starts) - 1, room = len(out_columns)
    cdef Compressed graph = sound_input(arena, n, starts, columns, None)
    cdef const int32_t* number = input_codes(arena, "numbers", numbers, n)
    cdef int64_t* start = <int64_t*>packed_vector("out_starts", out_starts, n_left + 1, c"i", 8)
    cdef int32_t* column = <int32_t*>packed_vector("out_columns", out_columns, room, c"i", 4)
    cdef size node, k, j, first, last, count = 0, left = 0
    cdef int32_t other
    for node in range(n):
        require(number[node] < 0 or number[node] == left, "numbers must count the nodes that stay")
        left += number[node] >= 0
    require(left == n_left, "numbers must count the nodes that stay")
    cdef int32_t* met_by = <int32_t*>arena.take(n_left, sizeof(int32_t))  # one past the number
    with nogil:
        start[0] = left = 0
        for node in range(n):
            if number[node] < 0:
                continue
            left += 1
            met_by[left - 1] = <int32_t>left
            for k in range(graph.start[node], graph.start[node + 1]):
                first, last, other = k, k + 1, graph.column[k]
                if fills and number[other] < 0:
                    first, last = graph.start[other], graph.start[other + 1]
                for j in range(first, last):
                    other = number[graph.column[j]]
                    if other >= 0 and met_by[other] != left:
                        require(count < room, "the list must have room for every entry")
                        met_by[other], column[count] = <int32_t>left, other
                        count += 1
            start[left] = count


def mirror_links(starts, columns, values, numbers, out_starts, out_columns, out_values):
    cdef Arena arena = Arena()
    cdef size n = len(starts) - 1, n_kept = len(out_starts) - 1, room = len(out_columns)
    cdef Compressed upper = sound_input(arena, n, starts, columns, values)
    require(upper.value != NULL and n_kept >= 0, "the links must have values, and starts")
    cdef const int32_t* number = input_codes(arena, "numbers", numbers, n)
    cdef int64_t* start = <int64_t*>packed_vector("out_starts", out_starts, n_kept + 1, c"i", 8)
    cdef int32_t* column = <int32_t*>packed_vector("out_columns", out_columns, room, c"i", 4)
    cdef double* value = <double*>packed_vector("out_values", out_values, room, c"f", 8)
    cdef int64_t* cursor = <int64_t*>arena.take(n + 1, sizeof(int64_t))
    cdef size r, k, at, other, count = 0, last = upper.start[n] - 2 * ROWS_AHEAD
    with nogil:
        for r in range(n):
            for k in range(upper.start[r], upper.start[r + 1] if number[r] >= 0 else 0):
                other = number[upper.column[k]] >= 0 and upper.value[k] != 0
                cursor[r] += other
                cursor[upper.column[k]] += other
        start[0] = at = 0
        for r in range(n):
            if number[r] >= 0:
                require(number[r] == count < n_kept, "numbers must count the nodes that stay")
                cursor[r], at = at, at + cursor[r]
                count += 1
                start[count] = at
        require(count == n_kept, "numbers must count the nodes that stay")
        require(at <= room, "the list must have room for every entry")
        for r in range(n):
            for k in range(upper.start[r], upper.start[r + 1] if number[r] >= 0 else 0):
                if k < last:
                    PREFETCH_NEAR(cursor + upper.column[k + 2 * ROWS_AHEAD])
                    PREFETCH_NEAR(column + cursor[upper.column[k + ROWS_AHEAD]])
                    PREFETCH_NEAR(value + cursor[upper.column[k + ROWS_AHEAD]])
                other = upper.column[k]
                if number[other] >= 0 and upper.value[k] != 0:
                    column[cursor[r]], value[cursor[r]] = number[other], upper.value[k]
                    cursor[r] += 1
                    column[cursor[other]], value[cursor[other]] = number[r], upper.value[k]
                    cursor[other] += 1
