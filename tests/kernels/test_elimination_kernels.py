"""The kernels of crossed sums, rounds and conjugate gradients, against dense formulas."""

import numpy as np
import pytest
from kernel_blocks import integers, make_case, rational
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from eqk._numerics.csr import parts_of

N = 23


def csr(matrix):
    return parts_of(sparse.csr_array(matrix))


def thin(rng, *shape):
    return integers(rng, *shape) * (rng.random(shape) < 0.08)


def links(rng):
    upper = np.triu(thin(rng, N, N), 1)
    return upper + upper.T


def crossed_sums(kernels, block, is_sparse, room, *, precise):
    """Return the tables, and the pairs as a triangle, each with its planes."""
    tables = np.zeros((1 + precise, len(is_sparse), np.count_nonzero(~is_sparse) + 1))
    (rows, columns), values = np.zeros((2, room), np.int32), np.zeros((len(tables), room))
    low = tables[1] if precise else None
    outcome, count = kernels.crossed_sums(block, tables[0], low, rows, columns, values)
    assert not outcome.status
    return tables, (rows[:count], columns[:count]), values[:, :count]


def sparse_inputs(block):
    return np.concatenate([[False], *([op.is_sparse] * op.size for op in block.ops)]).astype(bool)


@pytest.mark.parametrize(("untidy", "precise"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize(
    ("n", "terms"),
    [
        (0, "levels:2"),
        (9, "dense:2"),
        (4097, "levels:5 dense:3 levels:2"),
        (259, "dense:2 spline:6 levels:3*spline:4 levels:4 dense:9 levels:3*dense:2"),
        (9, "spline:5*spline:5 spline:4*spline:5"),  # more pairs in a row than are remembered
    ],
)
def test_crossed_sums_match_the_dense_products(kernels, n, terms, untidy, precise):
    block, z, _ = make_case(n, terms, untidy=untidy)
    z, is_sparse = z[:, :-1], sparse_inputs(block)
    weights = np.ones(n) if block.weights is None else np.nan_to_num(block.weights)
    gram = (z * is_sparse).T * weights @ z

    tables, cells, values = crossed_sums(kernels, block, is_sparse, 500 * n, precise=precise)

    assert_array_equal(tables.sum(axis=0), np.column_stack([gram[:, ~is_sparse], gram.diagonal()]))
    pairs = sparse.coo_array((values.sum(axis=0), cells), gram.shape)
    assert_array_equal(pairs.toarray(), np.triu(gram * is_sparse, 1))


def test_precise_crossed_sums_keep_what_doubles_drop(kernels):
    block, z, _ = make_case(60, "levels:2 dense:2 levels:3")
    scale, is_sparse = 1 + np.random.default_rng(0).random(60), sparse_inputs(block)
    z = rational(z[:, :-1] * scale[:, None])
    gram, block = (z * is_sparse).T @ z, block._replace(scale=scale)
    tables, cells, values = crossed_sums(kernels, block, is_sparse, 60, precise=True)
    pairs = -np.triu(gram * is_sparse, 1)
    np.add.at(pairs, cells, rational(values).sum(axis=0))
    errors = rational(tables).sum(axis=0) - np.column_stack([gram[:, ~is_sparse], gram.diagonal()])
    assert max(np.abs(pairs).max(), np.abs(errors).max()) < 2.0**-95


def test_a_list_without_room_is_refused(kernels):
    block = make_case(60, "levels:4 levels:3").block
    with pytest.raises(ValueError, match="room"):
        crossed_sums(kernels, block, sparse_inputs(block), 2, precise=False)
    graph, outputs = csr(1 - np.eye(3))[:2], (np.zeros(3, np.int64), np.zeros(1, np.int32))
    with pytest.raises(ValueError, match="room"):
        kernels.fill_round(*graph, np.array([0, -1, 1], np.int32), True, *outputs)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_precise_subtraction_keeps_what_doubles_drop(kernels, mirrored):
    rng = np.random.default_rng(0)
    a = thin(rng, N if mirrored else 7, N) * rng.random(N)
    x, low = rng.normal(size=(N, 5)), a * 2.0**-60
    whole = rational(a) + rational(low)
    whole = whole + whole.T if mirrored else whole
    hi = whole.astype(float) @ x
    expected, lo = rational(hi) - whole @ rational(x), np.zeros(hi.shape)
    kernels.subtract_precisely(*csr(a), csr(low)[2], x, hi, lo, mirrored)
    assert np.abs(rational(hi) + rational(lo) - expected).max() < 2.0**-95


@pytest.mark.parametrize("fills", [False, True])
def test_a_round_takes_unlinked_nodes_and_links_their_neighbours(kernels, fills):
    rng = np.random.default_rng(1)
    graph, candidates = links(rng) != 0, rng.permutation(N)[:15].astype(np.int32)
    is_picked, expected = np.zeros((2, N), dtype=bool)
    for node in candidates:
        expected[node] = not graph[node, expected].any()
    kernels.pick_round(*csr(1.0 * graph)[:2], candidates, is_picked)
    assert_array_equal(is_picked, expected)

    numbers = np.where(is_picked, -1, np.cumsum(~is_picked) - 1).astype(np.int32)
    left = (graph | (fills & graph[:, is_picked] @ graph[is_picked]))[~is_picked][:, ~is_picked]
    np.fill_diagonal(left, False)
    starts, columns = np.empty(len(left) + 1, np.int64), np.empty(left.sum(), np.int32)
    kernels.fill_round(*csr(1.0 * graph)[:2], numbers, fills, starts, columns)
    found = sparse.csr_array((np.ones(len(columns)), columns, starts), left.shape)
    assert_array_equal(found.toarray(), left)


def test_links_are_mirrored_among_the_nodes_that_stay(kernels):
    rng = np.random.default_rng(6)
    upper, stays = np.triu(integers(rng, N, N), 1), rng.random(N) < 0.7
    starts, columns, values = csr(upper)
    values[values == 1] = upper[upper == 1] = 0
    numbers = np.where(stays, np.cumsum(stays) - 1, -1).astype(np.int32)
    expected = (upper + upper.T)[stays][:, stays]
    room = np.count_nonzero(expected)
    out = np.empty(len(expected) + 1, np.int64), np.empty(room, np.int32), np.empty(room)
    kernels.mirror_links(starts, columns, values, numbers, *out)
    assert_array_equal(sparse.csr_array(out[::-1], expected.shape).toarray(), expected)


class Factor:
    """A random matrix's, whose first columns are eliminated, beside the dense one."""

    def __init__(self, kernels, count, n_applied):
        rng = np.random.default_rng(2)
        off, order = links(rng), rng.permutation(N).astype(np.int32)
        self.matrix = (off + np.diag(np.abs(off).sum(axis=0) + 1))[order][:, order]
        self.root, self.has = np.linalg.cholesky(self.matrix), np.triu(self.matrix, 1) != 0
        for j in range(count):
            self.has |= np.triu(np.outer(self.has[j], self.has[j]), 1)
        self.pattern, self.pivots = csr(1.0 * self.has)[:2], self.matrix.diagonal().copy()
        self.values, self.scales = np.empty(self.has.sum()), np.empty(count)
        self.probes = np.ones((N, 4))
        outputs = self.pivots, self.values, self.scales, self.probes
        kernels.factor_rounds(*csr(off), order, *self.pattern, n_applied, 1e-13, *outputs)
        self.arguments = *self.pattern, self.values, self.scales


@pytest.mark.parametrize(("count", "n_applied"), [(0, 0), (9, 9), (9, 8), (N, N)])
def test_rounds_give_the_first_columns_of_the_dense_factor(kernels, count, n_applied):
    own = Factor(kernels, count, n_applied)
    left = own.matrix - own.root[:, :n_applied] @ own.root[:, :n_applied].T
    assert_allclose(own.scales, 1 / own.root.diagonal()[:count])
    assert_allclose(own.values, np.vstack([own.root.T[:count], left[count:]])[own.has], atol=1e-14)
    assert_allclose(own.pivots[count:], left.diagonal()[count:])
    lower = np.hstack([own.root[:, :count], np.eye(N)[:, count:]])
    assert_allclose(lower @ own.probes, 1)
    for backward, width in [(False, 1), (False, 7), (True, 4), (True, 0)]:
        kernels.substitute(*own.arguments, x := np.ones((N, width)), backward)
        assert_allclose((lower.T if backward else lower) @ x, 1)


@pytest.mark.parametrize("count", [0, 9, N])
def test_the_selected_inverse_gives_the_forms_of_rows_on_its_pattern(kernels, count):
    own = Factor(kernels, count, count)
    inverse, found = np.linalg.inv(own.matrix), (np.empty(own.has.sum()), np.empty(N))
    kernels.select_inverse(*own.arguments, inverse[count:, count:].copy(), *found)
    assert_allclose(found[0], inverse[own.has], atol=1e-15)
    assert_allclose(found[1], inverse.diagonal())

    rows, forms = np.vstack([own.root.T, thin(np.random.default_rng(3), 40, N)]), np.empty(N + 40)
    kernels.pattern_forms(*csr(rows), *own.pattern, *found, forms)
    is_off = np.einsum("ri,ij,rj->r", rows != 0, np.triu(~own.has, 1), rows != 0)
    assert is_off.any()
    assert_allclose(forms, np.where(is_off, np.nan, (rows @ inverse * rows).sum(axis=1)))


def test_a_pivot_that_is_infinite_or_only_rounding_gets_a_scale_of_zero(kernels):
    off = np.array([[0, 1, 1, 0], [1, 0, 0, 0], [1, 0, 0, 0.3], [0, 0, 0.3, 0]])
    pattern, order = csr(np.triu(np.ones((4, 4)), 1))[:2], np.arange(4, dtype=np.int32)
    pivots, values, scales = np.array([np.inf, 4, 0.1, 0.9 + 1e-15]), np.empty(6), np.empty(4)
    outputs = pivots, values, scales, np.zeros((4, 4))
    kernels.factor_rounds(*csr(off), order, *pattern, 4, 1e-13, *outputs)
    assert_allclose(scales, [0, 0.5, 0.1**-0.5, 0])
    assert_allclose(values, [0, 0, 0, 0, 0, 0.9**0.5])


def test_the_products_of_a_panel_match_the_dense_ones(kernels):
    rng = np.random.default_rng(4)
    a, x, out = thin(rng, 300, 300), integers(rng, 300, 4), np.ones((300, 8))
    a[:40] = a[250:] = 0
    starts, columns, values = csr(a + np.eye(300))
    a[40:250, 40:250] += np.eye(210)
    rows = starts[40:251], columns, values
    kernels.panel_product(*rows, 40, *rows, -0.5, x, out)
    assert_array_equal(out, np.hstack([x, (a + a.T - a.T @ a / 2) @ x]))


def test_conjugate_steps_solve_a_system_and_leave_a_finished_column_alone(kernels):
    rng = np.random.default_rng(5)
    off, right = links(rng), rng.normal(size=(N, 4))
    diagonal, x, residual = np.abs(off).sum(axis=0) + 1, np.zeros((N, 4)), right.copy()
    direction, lengths = right / diagonal[:, None], np.ones(4)
    squares = (right * direction).sum(axis=0) * [1, 1, 0, 1]
    for _ in range(N):
        products = np.vstack([np.triu(off) @ direction, np.tril(off) @ direction])
        state = x, residual, direction, squares, lengths
        kernels.conjugate_step(
            np.hstack([np.nan * products, products]), diagonal, 1 / diagonal, *state
        )
    assert_allclose((off + np.diag(diagonal)) @ x, right * [1, 1, 0, 1], atol=1e-12)
    assert lengths[2] == squares[2] == 0
