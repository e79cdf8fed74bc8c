"""The compiled back end. `_numerics.twins` is its twin, and documents each function.

A kernel takes a `Block` and outputs that the caller owns, runs without the GIL and returns an
`Outcome`. `Reader` turns a hundred or so rows at a time into features, which stay in cache while
the loops of `simd.h`, or BLAS for wide rows, consume them.

Kernels share no state but the table of loops, which is chosen at import, so they need no GIL.
"""

from eqk._numerics.block import LinkTotals, Outcome, Tally

include "_numerics/kernels/simd.pxi"
include "_numerics/kernels/blas.pxi"
include "_numerics/kernels/memory.pxi"
include "_numerics/kernels/shapes.pxi"
include "_numerics/kernels/terms.pxi"
include "_numerics/kernels/ops.pxi"
include "_numerics/kernels/run.pxi"
include "_numerics/kernels/inputs.pxi"
include "_numerics/kernels/features.pxi"
include "_numerics/kernels/link.pxi"
include "_numerics/kernels/response.pxi"
include "_numerics/kernels/tally.pxi"
include "_numerics/kernels/reader.pxi"
include "_numerics/kernels/targets.pxi"
include "_numerics/kernels/source.pxi"
include "_numerics/kernels/moments.pxi"
include "_numerics/kernels/double_double.pxi"
include "_numerics/kernels/cholesky.pxi"
include "_numerics/kernels/dots.pxi"
include "_numerics/kernels/project.pxi"
include "_numerics/kernels/sums.pxi"
include "_numerics/kernels/working.pxi"
include "_numerics/kernels/by_level.pxi"
include "_numerics/kernels/rotations.pxi"
include "_numerics/kernels/sparse.pxi"
include "_numerics/kernels/crossed.pxi"
include "_numerics/kernels/conjugate.pxi"
include "_numerics/kernels/ordering.pxi"
include "_numerics/kernels/rounds.pxi"
include "_numerics/kernels/tiles.pxi"
include "_numerics/kernels/heaps.pxi"
include "_numerics/kernels/screen.pxi"
include "_numerics/kernels/select.pxi"
include "_numerics/kernels/ratio_search.pxi"
include "_numerics/kernels/codes.pxi"
