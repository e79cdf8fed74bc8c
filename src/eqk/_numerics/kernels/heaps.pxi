# The k best products of each query so far.


@cython.final
cdef class Heaps:
    """A heap for each query, with its worst at the root. An index of -1 is worse than any."""

    cdef size n_queries, k
    cdef bint magnitude
    cdef const double* floor
    cdef double* value  # (n_queries, k)
    cdef int64_t* index

    def __cinit__(self, bint magnitude, const double[::1] floor, double[:, ::1] value, index):
        self.magnitude, self.n_queries, self.k = magnitude, value.shape[0], value.shape[1]
        self.index = <int64_t*>packed_matrix("index", index, self.n_queries, self.k, c"i")
        self.floor, self.value = &floor[0], &value[0, 0]

    cdef inline double key(self, double value) noexcept nogil:
        return fabs(value) if self.magnitude else value

    cdef inline double least(self, size q) noexcept nogil:
        """Return the key that a product must reach to be kept."""
        if self.index[q * self.k] < 0:
            return self.floor[q]
        return max(self.floor[q], self.key(self.value[q * self.k]))

    cdef inline bint worse(self, size a, double value, int64_t index) noexcept nogil:
        """Whether heap entry a ranks after (value, index)."""
        if self.index[a] < 0 or index < 0:
            return index >= 0
        if self.key(self.value[a]) != self.key(value):
            return self.key(self.value[a]) < self.key(value)
        return self.index[a] > index

    cdef void offer(self, size q, double value, int64_t index) noexcept nogil:
        cdef size root = q * self.k, at = 0, child = 1
        if self.key(value) < self.floor[q] or not self.worse(root, value, index):
            return
        while child < self.k:
            if child + 1 < self.k and self.worse(
                root + child + 1, self.value[root + child], self.index[root + child]
            ):
                child += 1
            if not self.worse(root + child, value, index):
                break
            self.value[root + at] = self.value[root + child]
            self.index[root + at] = self.index[root + child]
            at, child = child, 2 * child + 1
        self.value[root + at], self.index[root + at] = value, index
