# The tally of the rows that a kernel saw.

cdef enum:
    TALLIED_FEATURES = 16384  # as in block.py


@cython.final
cdef class Tallier:
    """Adds up the fields of a `Tally`, a run at a time."""

    cdef object array
    cdef double* sums  # its data, (2, width)
    cdef size width, counted, hidden

    def __cinit__(self, Run run):
        self.width = min(run.full_width, <size>TALLIED_FEATURES + 2)
        self.array = numpy.zeros((2, self.width))
        self.sums = <double*>packed_matrix("sums", self.array, 2, self.width, c"f")

    cdef object found(self):
        return Tally(self.counted, self.array, self.hidden)

    cdef void clear(self) noexcept nogil:
        self.counted = self.hidden = 0
        memset(self.sums, 0, 2 * self.width * sizeof(double))

    cdef void add(self, Run run, bint has_target) noexcept nogil:
        cdef size r
        self.counted += run.counted()
        run.add_rows(run.weight, self.sums, self.width)
        if has_target:
            for r in range(run.n):
                run.factor[r] = run.weight[r] * run.z[r * run.ld + run.width - 1]
            run.add_rows(run.factor, self.sums + self.width, self.width)

    cdef void add_plain(self, Run run) noexcept nogil:
        """Count rows that a kernel read in place, summed in `run.sums` and found to be finite."""
        self.counted += run.n
        self.sums[0] += run.n
        simd.axpy(1, run.sums, self.sums + 1, run.width - 2)
