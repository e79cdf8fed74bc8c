"""The product of two CSR matrices, as an array."""

from scipy import sparse

from eqk._numerics.block import Array
from eqk._numerics.csr import checked_csr
from eqk._numerics.twins.shapes import check_shape


def _matrix(starts: Array, columns: Array, values: Array, width: int) -> sparse.csr_array:
    check_shape((len(starts),), starts=starts)
    check_shape((len(columns),), columns=columns, values=values)
    return checked_csr(values, columns, starts, width)


def sparse_product(
    a_starts: Array,
    a_columns: Array,
    a_values: Array,
    b_starts: Array,
    b_columns: Array,
    b_values: Array,
    out: Array,
) -> None:
    """Write (a·b)ᵀ. Each entry is summed in the order of a's row, so equal rows get equal sums."""
    b = _matrix(b_starts, b_columns, b_values, len(out))
    a = _matrix(a_starts, a_columns, a_values, b.shape[0])
    check_shape((len(out), a.shape[0]), out=out)
    out[:] = (a @ b).toarray().T
