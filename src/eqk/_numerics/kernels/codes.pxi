# Numbering labels: a hash table of integers, text as hashes, and sums by code.

from libc.stdint cimport INT32_MAX, uint8_t, uint64_t
from libc.string cimport memcmp

cdef enum:
    CODE_BATCH = 128  # keys whose slots are fetched together
    CACHED_SLOTS = 16384  # a table this small gains nothing from prefetching


cdef inline uint64_t mixed(uint64_t x) noexcept nogil:
    x += 0x9E3779B97F4A7C15ULL
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef struct CodeTable:
    int32_t* slots  # a level's code plus 1, or 0
    int64_t* levels
    size n_slots, count, room
    uint64_t low
    bint adds, is_broken


cdef size code_directly(CodeTable* table, const int64_t* keys, size n, int32_t* out) noexcept nogil:
    cdef int32_t* slots = table.slots
    cdef uint64_t place, low = table.low, n_slots = table.n_slots
    cdef size r, fetched = n - 4 * ROWS_AHEAD if n_slots > CACHED_SLOTS else 0
    for r in range(n):
        if r < fetched:
            place = <uint64_t>keys[r + 4 * ROWS_AHEAD] - low
            PREFETCH(slots + (place if place < n_slots else 0))
        place = <uint64_t>keys[r] - low
        if place < n_slots and slots[place] > 0:
            out[r] = slots[place] - 1
        elif not table.adds:
            out[r] = UNSEEN_CODE
        elif place >= n_slots or table.count == table.room:
            return r
        else:
            table.levels[table.count] = keys[r]
            out[r] = <int32_t>table.count
            table.count += 1
            slots[place] = <int32_t>table.count
    return n


cdef inline int32_t probe(CodeTable* table, int64_t key, uint64_t place) noexcept nogil:
    """Return a key's code, or UNSEEN_CODE if it is new and cannot be added."""
    cdef int32_t held
    cdef size _step
    for _step in range(table.n_slots):
        held = table.slots[place]
        if held == 0:
            if not table.adds or table.count == table.room:
                return UNSEEN_CODE
            table.levels[table.count] = key
            table.count += 1
            table.slots[place] = <int32_t>table.count
            return <int32_t>table.count - 1
        if held < 0 or held > table.count:
            break
        if table.levels[held - 1] == key:
            return held - 1
        place = (place + 1) & <uint64_t>(table.n_slots - 1)
    table.is_broken = True  # raising from here makes the search a tenth slower
    return UNSEEN_CODE


cdef size code_by_hash(CodeTable* table, const int64_t* keys, size n, int32_t* out) noexcept nogil:
    """Fetch a batch's slots, then the levels that they name, and only then compare."""
    cdef uint64_t places[CODE_BATCH]
    cdef size heads[CODE_BATCH + 1]  # where each run of equal keys starts
    cdef uint64_t mask = table.n_slots - 1
    cdef size r, i, runs, first = 0, last
    cdef int32_t code
    while first < n:
        last = min(first + CODE_BATCH, n)
        heads[0], runs = first, 1
        for r in range(first + 1, last):
            heads[runs] = r
            runs += keys[r] != keys[r - 1]
        heads[runs] = last
        for i in range(runs):
            places[i] = mixed(keys[heads[i]]) & mask
            PREFETCH(table.slots + places[i])
        if table.n_slots > CACHED_SLOTS:
            for i in range(runs):
                code = table.slots[places[i]]
                PREFETCH(table.levels + (code - 1 if 0 < code <= table.count else 0))
        for i in range(runs):
            code = probe(table, keys[heads[i]], places[i])
            if code == UNSEEN_CODE and table.adds:
                return heads[i]
            out[heads[i]] = code
            for r in range(heads[i] + 1, heads[i + 1]):
                out[r] = code
        first = last
    return n


def code_integers(keys, slots, low, levels, size count, bint adds, out):
    cdef Arena arena = Arena()
    cdef size done, n = len(keys)
    cdef const int64_t* given = <const int64_t*>packed_input(arena, "keys", keys, n, c"i", 8)
    cdef int32_t* codes = <int32_t*>packed_vector("out", out, n, c"i", 4)
    cdef bint is_direct = low is not None
    cdef CodeTable table
    table.n_slots, table.room, table.count = len(slots), len(levels), count
    table.slots = <int32_t*>packed_vector("slots", slots, table.n_slots, c"i", 4)
    table.levels = <int64_t*>packed_vector("levels", levels, table.room, c"i", 8)
    table.low = <uint64_t><int64_t>low if is_direct else 0
    table.adds, table.is_broken = adds, False
    require(0 <= count <= table.room <= INT32_MAX, "count must lie within levels")
    require(is_direct or (table.n_slots > table.room and not table.n_slots & (table.n_slots - 1)),
            "slots must be a power of two, and outnumber levels")
    with nogil:
        if is_direct:
            done = code_directly(&table, given, n, codes)
        else:
            done = code_by_hash(&table, given, n, codes)
    require(not table.is_broken, "a slot must name a level")
    return done, table.count


cdef struct Spans:
    const uint8_t* data
    const int64_t* starts
    const int64_t* stops
    size n, bytes


cdef Spans spans_of(Arena arena, text) except *:
    cdef Spans spans
    cdef size r
    cdef bint fits = True
    data, starts, stops = text
    spans.n, spans.bytes = len(starts), len(data)
    spans.data = <const uint8_t*>packed_input(arena, "data", data, spans.bytes, c"u", 1)
    spans.starts = <const int64_t*>packed_input(arena, "starts", starts, spans.n, c"i", 8)
    spans.stops = <const int64_t*>packed_input(arena, "stops", stops, spans.n, c"i", 8)
    for r in range(spans.n):
        fits &= 0 <= spans.starts[r] <= spans.stops[r] <= spans.bytes
    require(fits, "a span must lie within its text")
    return spans


cdef inline uint64_t word_at(const Spans* spans, size start, size stop) noexcept nogil:
    """Return up to eight bytes, the first lowest. Compilers make one load of the shifts."""
    cdef const uint8_t* p = spans.data + start
    cdef uint64_t word = 0
    cdef size i
    if start + 8 > spans.bytes:
        for i in range(stop - start):
            word |= <uint64_t>p[i] << (8 * i)
        return word
    word = (<uint64_t>p[0] | <uint64_t>p[1] << 8 | <uint64_t>p[2] << 16 | <uint64_t>p[3] << 24
            | <uint64_t>p[4] << 32 | <uint64_t>p[5] << 40 | <uint64_t>p[6] << 48
            | <uint64_t>p[7] << 56)
    return word if stop - start >= 8 else word & ((<uint64_t>1 << (8 * (stop - start))) - 1)


def hash_text(text, out):
    cdef Arena arena = Arena()
    cdef Spans spans = spans_of(arena, text)
    cdef uint64_t* hashes = <uint64_t*>packed_vector("out", out, spans.n, c"u", 8)
    cdef uint64_t state
    cdef size r, at
    with nogil:
        for r in range(spans.n):
            at = spans.starts[r]
            state = mixed(~<uint64_t>(spans.stops[r] - at))
            while at < spans.stops[r]:
                state = mixed(state ^ word_at(&spans, at, spans.stops[r]))
                at += 8
            hashes[r] = state


def text_words(text, out):
    cdef Arena arena = Arena()
    cdef Spans spans = spans_of(arena, text)
    cdef uint64_t* words = <uint64_t*>packed_vector("out", out, spans.n, c"u", 8)
    cdef size r
    with nogil:
        for r in range(spans.n):
            words[r] = word_at(&spans, spans.starts[r], spans.stops[r])


def same_text(text, other, out):
    cdef Arena arena = Arena()
    cdef Spans a = spans_of(arena, text), b = spans_of(arena, other)
    cdef uint8_t* same = <uint8_t*>packed_vector("out", out, a.n, c"b", 1)
    cdef size r, length
    require(a.n == b.n, "both texts must have as many spans")
    with nogil:
        for r in range(a.n):
            if r + ROWS_AHEAD < a.n:
                PREFETCH(b.data + b.starts[r + ROWS_AHEAD])
            length = a.stops[r] - a.starts[r]
            if length != b.stops[r] - b.starts[r]:
                same[r] = False
            elif length <= 8:
                same[r] = (word_at(&a, a.starts[r], a.stops[r])
                           == word_at(&b, b.starts[r], b.stops[r]))
            else:
                same[r] = memcmp(a.data + a.starts[r], b.data + b.starts[r], length) == 0


def pack_text(text, out):
    cdef Arena arena = Arena()
    cdef Spans spans = spans_of(arena, text)
    cdef size r, total = 0
    for r in range(spans.n):
        total += spans.stops[r] - spans.starts[r]
    cdef uint8_t* packed = <uint8_t*>packed_vector("out", out, total, c"u", 1)
    with nogil:
        for r in range(spans.n):
            if r + ROWS_AHEAD < spans.n:
                PREFETCH(spans.data + spans.starts[r + ROWS_AHEAD])
            memcpy(packed, spans.data + spans.starts[r], spans.stops[r] - spans.starts[r])
            packed += spans.stops[r] - spans.starts[r]


cdef const int32_t* places_in(Arena arena, codes, size n_rows) except? NULL:
    """Return codes that each name one of so many rows, or are negative."""
    cdef const int32_t* places = input_codes(arena, "codes", codes, len(codes))
    cdef int32_t highest = -1
    cdef size r
    for r in range(len(codes)):
        highest = max(highest, places[r])
    require(highest < n_rows, "a code must name a row of out")
    return places


cdef inline void prefetch_row(const double* row, size width) noexcept nogil:
    cdef size c
    for c in range(0, min(width, 64), 8):
        PREFETCH_NEAR(row + c)
    PREFETCH_NEAR(row + width - 1)


def add_rows(codes, const double[:, ::1] rows, double[:, ::1] out, step=None):
    cdef Arena arena = Arena()
    cdef size r, c, first, piece = 1, n = len(codes)
    cdef const int32_t* places = places_in(arena, codes, out.shape[0])
    cdef size width = out.shape[1]
    cdef const double* row
    cdef double* total
    check_output_matrix("out", out, out.shape[0], width)
    rows = input_matrix("rows", rows, n, width)
    cdef const double* move = NULL
    cdef double constant
    if step is not None:
        piece = len(step)
        move = input_doubles(arena, "step", step, piece)
        require(piece > 0 and width % piece == 0, "step must divide a row")
    if width == 0:
        return
    with nogil:
        for r in range(n):
            if r + ROWS_AHEAD < n and places[r + ROWS_AHEAD] >= 0:
                prefetch_row(&out[places[r + ROWS_AHEAD], 0], width)
            if places[r] < 0:
                continue
            row, total = &rows[r, 0], &out[places[r], 0]
            if move == NULL:
                for c in range(width):
                    total[c] += row[c]
                continue
            first = 0
            while first < width:
                constant = row[first]
                for c in range(piece):
                    total[first + c] += row[first + c] + constant * move[c]
                first += piece


def add_scores(codes, const double[:, :] smoother, const double[:, :] residuals, weights, counts,
               double[:, ::1] out):
    cdef Arena arena = Arena()
    cdef size r, i, j, n = len(codes), k = smoother.shape[1], targets = residuals.shape[1]
    cdef const int32_t* places = places_in(arena, codes, out.shape[0])
    cdef const double* count = input_doubles(arena, "counts", counts, n)
    cdef const double* weight = NULL
    if weights is not None:
        weight = input_doubles(arena, "weights", weights, n)
    require(targets > 0, "residuals must have a column")
    if not is_matrix_aligned("smoother", smoother, n, k):
        smoother = numpy.array(smoother)
    if not is_matrix_aligned("residuals", residuals, n, targets):
        residuals = numpy.array(residuals)
    check_output_matrix("out", out, out.shape[0], 1 + k + k * targets)
    cdef double* total
    cdef double pull, squares, scores
    cdef size first, last = 0
    with nogil:
        while last < n:  # a run of rows that share their code
            first, last = last, last + 1
            while last < n and places[last] == places[first]:
                last += 1
            if last + ROWS_AHEAD < n and places[last + ROWS_AHEAD] >= 0:
                prefetch_row(&out[places[last + ROWS_AHEAD], 0], out.shape[1])
            if places[first] < 0:
                continue
            total, scores = &out[places[first], 0], 0
            if last == first + 1:  # as in shuffled rows, where the loops below cost the most
                total[0] += count[first]
                squares = 1 if weight == NULL else weight[first]
                for i in range(k):
                    pull = smoother[first, i]
                    total[1 + i] += pull * pull if weight == NULL else pull * (pull / squares)
                for j in range(targets):
                    scores = residuals[first, j]
                    for i in range(k):
                        total[1 + k + i * targets + j] += smoother[first, i] * scores
                continue
            for r in range(first, last):
                scores += count[r]
            total[0] += scores
            for i in range(k):
                squares = scores = 0
                for r in range(first, last):
                    pull = smoother[r, i]
                    squares += pull * pull if weight == NULL else pull * (pull / weight[r])
                    scores += pull * residuals[r, 0]
                total[1 + i] += squares
                total[1 + k + i * targets] += scores
                for r in range(first, last if targets > 1 else 0):
                    for j in range(1, targets):
                        total[1 + k + i * targets + j] += smoother[r, i] * residuals[r, j]
