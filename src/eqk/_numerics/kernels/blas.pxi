# The only code that knows that BLAS is column-major and counts in C ints. Callers pass row-major
# matrices no larger than a block or M by M, never the user's own arrays, so every size fits.

from scipy.linalg.cython_blas cimport dgemm, dsyrk, dtrsm
from scipy.linalg.cython_lapack cimport dpotrf

cdef enum:
    LARGEST_ORDER = 4096  # OpenBLAS has crashed on far larger symmetric outputs


cdef void gemm(bint transpose_a, bint transpose_b, size m, size n, size k, double alpha,
               const double* a, size lda, const double* b, size ldb,
               double beta, double* c, size ldc) noexcept nogil:
    """c (m by n) = alpha op(a) op(b) + beta c."""
    cdef int m_ = <int>m, n_ = <int>n, k_ = <int>k
    cdef int lda_ = <int>lda, ldb_ = <int>ldb, ldc_ = <int>ldc
    cdef char op_a = c"T" if transpose_a else c"N"
    cdef char op_b = c"T" if transpose_b else c"N"
    if m and n:
        dgemm(&op_b, &op_a, &n_, &m_, &k_, &alpha, <double*>b, &ldb_, <double*>a, &lda_,
              &beta, c, &ldc_)


cdef void syrk(size n, size k, double alpha, const double* a, size lda,
               double* c, size ldc) noexcept nogil:
    """Add alpha a'a to the upper triangle of c, where a is k by n."""
    cdef int order, k_ = <int>k, lda_ = <int>lda, ldc_ = <int>ldc
    cdef double one = 1
    cdef size start = 0
    while start < n:
        order = <int>min(<size>LARGEST_ORDER, n - start)
        dsyrk("L", "N", &order, &k_, &alpha, <double*>a + start, &lda_, &one,
              c + start * ldc + start, &ldc_)
        gemm(True, False, start, order, k, alpha, a, lda, a + start, lda, 1, c + start, ldc)
        start += order


cdef void trsm(bint transpose, size n, size k, const double* r, size ldr,
               double* b, size ldb) noexcept nogil:
    """Overwrite b (n by k) with op(r)^-1 b, where r is upper triangular."""
    cdef int n_ = <int>n, k_ = <int>k, ldr_ = <int>ldr, ldb_ = <int>ldb
    cdef char op = c"T" if transpose else c"N"
    cdef double one = 1
    if n and k:
        dtrsm("R", "L", &op, "N", &k_, &n_, &one, <double*>r, &ldr_, b, &ldb_)


cdef size potrf(size n, double* a, size lda) noexcept nogil:
    """Overwrite the upper triangle of a with r, where r'r = a. Return the failing column or -1."""
    cdef int n_ = <int>n, lda_ = <int>lda, info = 0
    dpotrf("L", &n_, a, &lda_, &info)
    return info - 1
