# The table of inner loops, and the choice of instruction set.

from libc.math cimport INFINITY, NAN, exp, fabs, fmod, isfinite, isnan, log, log1p, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, uintptr_t
from libc.string cimport memcpy, memset

ctypedef Py_ssize_t size

cdef extern from "simd.h" nogil:
    ctypedef Py_ssize_t eqk_size

    enum:
        HELD "EQK_HELD"
        MOST_ROWS "EQK_MOST_ROWS"
        FETCHED_ENTRIES "EQK_FETCHED_ENTRIES"

    ctypedef struct eqk_strip:
        const char* data
        size row_stride, column_stride, columns
        int kind, itemsize, swapped

    ctypedef struct eqk_ahead:
        uintptr_t address
        size bytes

    ctypedef struct eqk_source:
        const char** columns
        size row_stride
        double* shift

    ctypedef struct eqk_sparse:
        eqk_size* first
        int32_t* column
        double* value
        size quads, slots

    ctypedef struct eqk_hit:
        int32_t row, query, key

    ctypedef struct eqk_link:
        int likelihood, observed, has_y
        double excess, low, high

    ctypedef struct eqk_totals:
        double deviance, squares, move
        size n_deep, n_raised

    ctypedef struct eqk_rows:
        double* y
        double* offset
        double* move
        double* target
        double* weight
        double* eta
        double* deviance
        double* score
        double* information
        eqk_ahead ahead

    ctypedef struct Compressed "eqk_csr":
        const int64_t* start
        const int32_t* column
        const double* value
        size n_rows, n_entries

    ctypedef struct eqk_quad:
        void (*spline)(const double*, size, const double*, size, int32_t, const eqk_sparse*,
                       size) noexcept nogil
        void (*cyclic)(const double*, size, double, int32_t, int32_t, const eqk_sparse*,
                       size) noexcept nogil
        int (*kronecker)(const eqk_sparse*, size, const eqk_sparse*, size, int32_t, int32_t, size,
                         const eqk_sparse*) noexcept nogil
        void (*gram)(const eqk_sparse*, const double*, size, size, size, const int32_t*, double*,
                     size, double*) noexcept nogil
        void (*release)(double*, double*, size) noexcept nogil
        int (*interleave)(const char**, int, size, const double*, double*, size,
                          size) noexcept nogil
        int (*turn)(const double*, size, size, size, double*, size) noexcept nogil
        int (*stream)(const double*, size, size, size, double*, size) noexcept nogil
        void (*dot_pairs)(const eqk_sparse*, size, const double*, const double*, double*,
                          double*) noexcept nogil
        void (*combine)(const eqk_sparse*, size, const double*, double*, double*) noexcept nogil
        void (*rows)(const eqk_sparse*, size, const double*, size, size, double*,
                     size) noexcept nogil
        void (*scatter)(const eqk_sparse*, const double*, size, size, size, double*) noexcept nogil
        int (*mirrored_cells)(const Compressed*, size, double*, size) noexcept nogil
        int (*gram_cells)(const Compressed*, double, double*, size) noexcept nogil
        int (*substitute)(const Compressed*, const double*, size, int, double*, size) noexcept nogil

    ctypedef struct eqk_simd:
        const char* name
        size lanes, panel, screen_panel
        const eqk_quad* quad
        int (*gather)(const eqk_strip*, size, size, const double*, double*, size) noexcept nogil
        double (*roots)(double*, size, double*) noexcept nogil
        void (*scale_rows)(double*, size, size, const double*) noexcept nogil
        void (*extent)(const double*, size, size, const double*, double*, double*) noexcept nogil
        void (*gram)(const double*, size, size, size, double*, eqk_ahead) noexcept nogil
        int (*packed_gram)(const double*, const eqk_source*, size, size, size, double*, size,
                           double*, eqk_ahead) noexcept nogil
        void (*cross)(const double*, size, size, const double*, size, size, size, double*,
                      eqk_ahead) noexcept nogil
        void (*squares)(const double*, size, size, size, double*) noexcept nogil
        void (*dots)(const double*, size, size, const double*, double*) noexcept nogil
        void (*dots_in_place)(const eqk_strip*, size, size, const double*, const double*, double*,
                              double*) noexcept nogil
        void (*combine)(const double*, size, size, const double*, double*) noexcept nogil
        void (*axpy)(double, const double*, double*, size) noexcept nogil
        void (*product)(const double*, size, size, const double*, size, size, int, double*,
                        eqk_ahead) noexcept nogil
        void (*solve)(const double*, size, size, size, double*, size, size) noexcept nogil
        void (*arguments)(const double*, size, size, const double*, size, int, double,
                          double*) noexcept nogil
        void (*exponential)(double*, size, double, int) noexcept nogil
        void (*cosines)(double*, size, double) noexcept nogil
        void (*harmonics)(double*, size, double) noexcept nogil
        void (*dot_pairs)(const double*, size, size, const double*, const double*, const double*,
                          double*, double*) noexcept nogil
        void (*dot_pairs_in_place)(const eqk_strip*, size, size, const double*, const double*,
                                   const double*, double*, double*, eqk_ahead) noexcept nogil
        void (*combine_in_place)(const eqk_strip*, size, size, const double*, const double*,
                                 double*, eqk_ahead) noexcept nogil
        int (*working)(const eqk_link*, const eqk_rows*, size, eqk_totals*) noexcept nogil
        void (*precise_gram)(const double*, size, size, size, double*, double*,
                             double*) noexcept nogil
        void (*precise_cross)(const double*, size, size, const double*, size, size, size, double*,
                              double*, double*) noexcept nogil
        void (*precise_squares)(const double*, size, size, size, double*, double*) noexcept nogil
        void (*precise_sparse_gram)(const eqk_sparse*, const double*, size, size, size,
                                    const int32_t*, double*, double*, size) noexcept nogil
        void (*precise_axpy)(double, double, const double*, const double*, double*, double*,
                             size) noexcept nogil
        double (*narrow)(const double*, size, size, const double*, double, int16_t*) noexcept nogil
        double (*narrow_in_place)(const eqk_strip*, size, size, const double*, const double*,
                                  double, int16_t*, size, double*) noexcept nogil
        size (*screen)(const int16_t*, size, size, const int16_t*, size, size, int,
                       const int32_t*, eqk_hit*, eqk_ahead) noexcept nogil

    const eqk_simd* eqk_supported(int)

cdef extern from "compiler.h" nogil:
    void PREFETCH(const void* address)
    void PREFETCH_NEAR(const void* address)

cdef enum:  # block.Status
    OK, NOT_FINITE, STOPPED

cdef const eqk_simd* simd = eqk_supported(0)


def instruction_sets():
    """Return the names of the instruction sets that this processor runs, best first."""
    names = []
    while eqk_supported(len(names)) != NULL:
        names.append(eqk_supported(len(names)).name.decode())
    return names


def instruction_set():
    """Return the name of the instruction set in use."""
    return simd.name.decode()


def use_instruction_set(name):
    """Switch to one of `instruction_sets()`. No kernel may be running."""
    global simd
    simd = eqk_supported(instruction_sets().index(name))


cdef inline size round_up(size count, size step) noexcept nogil:
    return (count + step - 1) // step * step
