# A cache-sized run of rows of z, and what can be done to it whatever its columns mean.


cdef inline size row_stride(size width) noexcept nogil:
    cdef size ld = round_up(width, simd.lanes)
    if ld % 32 == 0:  # such strides crowd a column into a few cache sets
        ld += simd.lanes
    return ld


cdef class Run:
    """Rows `start` to `start + n` of a block: a dense part, and the non-zeros of the sparse terms.

    Column d of the dense part is column `place[d]` of z. It opens with the constant and ends with
    the target. Unless `is_sparse`, it is all of z.
    """

    cdef Arena arena
    cdef size n_rows, full_width  # of the whole block
    cdef const double* shift
    cdef bint drop
    cdef int status

    cdef size start, n, capacity, width, ld
    cdef double* z
    cdef int32_t* place
    cdef eqk_sparse sparse
    cdef double* weight  # 0 for a missing row
    cdef char* missing
    cdef bint is_sparse, is_weighted, any_missing, is_scaled
    cdef double* factor  # scratch, one for each row
    cdef double* sums  # scratch, one for each dense column

    cdef int allocate(self) except -1:
        self.z = self.arena.doubles(self.capacity * self.ld)
        self.weight = self.arena.doubles(self.capacity)
        self.missing = <char*>self.arena.take(self.capacity, 1)
        self.factor = self.arena.doubles(self.capacity)
        self.sums = self.arena.doubles(self.ld)
        self.reset()
        return 0

    cdef void reset(self) noexcept nogil:
        """Make every row present, with a constant and a weight of 1."""
        cdef size r
        self.any_missing = self.is_scaled = False
        memset(self.missing, 0, self.capacity)
        for r in range(self.capacity):
            self.weight[r] = self.z[r * self.ld] = 1

    cdef void judge(self, double* value, size r, bint drop) noexcept nogil:
        """Mark row r missing, or fail, if the value is not finite."""
        if isfinite(value[0]):
            return
        if drop and isnan(value[0]):
            self.missing[r] = self.any_missing = True
        else:
            self.status = NOT_FINITE
        value[0] = 0

    cdef void load(self, const eqk_strip* strip, const double* shift, double* out, size ld,
                   bint drop) noexcept nogil:
        """Convert, shift and judge these rows of an input."""
        cdef size r, c
        if simd.gather(strip, self.start, self.n, shift, out, ld):
            for r in range(self.n):
                for c in range(strip.columns):
                    self.judge(out + r * ld + c, r, drop)

    cdef void clear_missing(self) noexcept nogil:
        cdef size r, i
        for r in range(self.n):
            if self.missing[r]:
                self.weight[r] = 0
                memset(self.z + r * self.ld, 0, self.ld * sizeof(double))
                for i in range(self.sparse.first[r], self.sparse.first[r + 1]):
                    self.sparse.value[i] = 0

    cdef size counted(self) noexcept nogil:
        """Return how many of the rows have a positive weight."""
        cdef size r, count = 0
        if not (self.is_weighted or self.any_missing):
            return self.n
        for r in range(self.n):
            count += self.weight[r] > 0
        return count

    cdef void multiply_rows(self, const double* factor) noexcept nogil:
        cdef size r, i
        self.is_scaled = True
        simd.scale_rows(self.z, self.n, self.ld, factor)
        if self.is_sparse:
            for r in range(self.n):
                for i in range(self.sparse.first[r], self.sparse.first[r + 1]):
                    self.sparse.value[i] *= factor[r]

    cdef void add_rows(self, const double* by, double* out, size length) noexcept nogil:
        """Add the sum of by[r] z[r] to out.

        If out is shorter than z, features wrap around in it, so it must hold a power of two.
        """
        cdef size r, i, mask = length - 3 if length < self.full_width else -1
        cdef eqk_sparse sparse = self.sparse  # a copy, which stays in registers
        cdef double factor
        memset(self.sums, 0, self.ld * sizeof(double))
        simd.combine(self.z, self.n, self.ld, by, self.sums)
        if not self.is_sparse and length == self.full_width:
            simd.axpy(1, self.sums, out, length)
            return
        out[0] += self.sums[0]
        out[length - 1] += self.sums[self.width - 1]
        for i in range(1, self.width - 1):
            out[1 + ((self.place[i] - 1) & mask)] += self.sums[i]
        if self.is_sparse:
            for r in range(self.n):
                factor = by[r]
                for i in range(sparse.first[r], sparse.first[r + 1]):
                    out[1 + ((sparse.column[i] - 1) & mask)] += factor * sparse.value[i]


cdef double* dense_part(Run run, const double* vector, size length) except NULL:
    """Return the entries of a vector that go with the run's dense columns."""
    cdef double* part = run.arena.doubles(run.ld)
    cdef size d
    for d in range(run.width):
        if run.place[d] < length:
            part[d] = vector[run.place[d]]
    return part
