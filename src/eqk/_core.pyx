"""The compiled back end. `_fallback` is its twin, and documents each function.

A kernel takes a `Block` and outputs that the caller owns, runs without the GIL and returns an
`Outcome`. `Reader` turns a hundred or so rows at a time into features, which stay in cache while
the loops of `_kernels/simd.h`, or BLAS for wide rows, consume them.

Kernels share no state but the table of loops, which is chosen at import, so they need no GIL.
"""

from eqk._block import Outcome, Tally

include "_kernels/simd.pxi"
include "_kernels/blas.pxi"
include "_kernels/memory.pxi"
include "_kernels/checks.pxi"
include "_kernels/terms.pxi"
include "_kernels/ops.pxi"
include "_kernels/reader.pxi"
include "_kernels/targets.pxi"
include "_kernels/moments.pxi"
include "_kernels/double_double.pxi"
include "_kernels/cholesky.pxi"
include "_kernels/dots.pxi"
include "_kernels/project.pxi"
include "_kernels/sums.pxi"
include "_kernels/levels.pxi"
include "_kernels/sparse.pxi"
include "_kernels/tiles.pxi"
include "_kernels/heaps.pxi"
include "_kernels/screen.pxi"
include "_kernels/select.pxi"
include "_kernels/search.pxi"
include "_kernels/codes.pxi"
