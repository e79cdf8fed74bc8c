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
