"""The product of two CSR matrices, as an array."""

from eqk._numerics.block import Array
from eqk._numerics.twins.shapes import check_shape, csr_input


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
    b = csr_input(b_starts, b_columns, b_values, len(out))
    a = csr_input(a_starts, a_columns, a_values, b.shape[0])
    check_shape((len(out), a.shape[0]), out=out)
    out[:] = (a @ b).toarray().T
