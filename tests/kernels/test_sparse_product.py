"""The product of two CSR matrices, against that of their dense copies."""

import numpy as np
import pytest
from scipy import sparse


def arrays(matrix):
    rows = sparse.csr_array(matrix)
    return [rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data]


@pytest.mark.parametrize("shape", [(0, 3, 2), (3, 4, 0), (1, 1, 1), (8, 5, 3), (21, 1500, 7)])
def test_products(kernels, shape):
    rng, (n, depth, width) = np.random.default_rng(0), shape
    a, b = (
        rng.integers(-9, 9, s) * (rng.random(s) < 0.3) * 1.0 for s in ((n, depth), (depth, width))
    )
    out = np.full((width, n), np.nan)
    kernels.sparse_product(*arrays(a), *arrays(b), out)
    np.testing.assert_array_equal(out, (a @ b).T)


@pytest.mark.parametrize("value", [-1, 99])
@pytest.mark.parametrize(
    ("argument", "message"), [(0, "starts"), (1, "index"), (3, "starts"), (4, "index")]
)
def test_indices_are_checked(kernels, argument, message, value):
    arguments = [*arrays(np.ones((2, 3))), *arrays(np.ones((3, 4)))]
    arguments[argument][1] = value
    with pytest.raises(ValueError, match=message):
        kernels.sparse_product(*arguments, np.empty((4, 2)))
