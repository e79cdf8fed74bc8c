"""No index reaches SciPy's compiled routines unless it has been checked."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eqk
from eqk._numerics.csr import checked_csr

X = np.arange(1.0, 25).reshape(6, 4) ** 2 % 7
Y = np.arange(6.0)


def damaged(layout, array, place, value):
    matrix = sparse.bsr_array(X, blocksize=(2, 2)) if layout == "bsr" else sparse.coo_array(X)
    matrix = matrix.asformat(layout)
    getattr(matrix, array)[place] = value
    return matrix


DAMAGE = [("coo", array, 1) for array in ("row", "col")] + [
    (layout, array, place)
    for layout in ("csr", "csc", "bsr")
    for array, place in (("indices", 1), ("indptr", 0), ("indptr", 1), ("indptr", -1))
]


@pytest.mark.parametrize("value", [-1, 10**9])
@pytest.mark.parametrize("damage", DAMAGE, ids=str)
def test_a_damaged_matrix_is_refused(damage, value):
    matrix, post = damaged(*damage, value), eqk.fit(X, Y, alpha=1, beta=1)
    for call in (
        lambda: eqk.fit(matrix, Y),
        lambda: eqk.fit(iter([(matrix, Y)])),
        lambda: post.predict(matrix),
        lambda: post.smoother(X, X) @ matrix,
    ):
        with pytest.raises(ValueError, match="damaged sparse matrix"):
            call()


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo", "lil", "dok", "dia"])
def test_a_sound_matrix_is_read_in_any_format(layout):
    post = eqk.fit(sparse.coo_array(X).asformat(layout), Y, alpha=1, beta=1, intercept=False)
    assert_allclose(post.coef, np.linalg.solve(X.T @ X + np.eye(4), X.T @ Y))


def test_a_run_of_rows_is_built_from_the_arrays_of_all():
    whole = sparse.csr_array(X)
    assert_array_equal(
        checked_csr(whole.data, whole.indices, whole.indptr[2:5], 4).toarray(), X[2:4]
    )
    with pytest.raises(ValueError, match="must name a column"):
        checked_csr(whole.data, whole.indices, whole.indptr[2:5], 3)


def test_the_source_builds_compressed_rows_in_one_place():
    builders = set()
    for path in Path(eqk.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call) and node.args:
                is_compressed = re.search(r"(cs[rc]|bsr)_(array|matrix)$", ast.unparse(node.func))
                if is_compressed and len(getattr(node.args[0], "elts", ())) == 3:
                    builders.add(path.name)
    assert builders == {"csr.py"}
