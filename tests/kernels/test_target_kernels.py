"""The Gram matrix of several targets, and its audit, against dense and rational sums."""

from types import SimpleNamespace

import numpy as np
import pytest
from kernel_blocks import EPSILON, integers, make_case, plain_block, rational
from kernel_grams import PRECISION, WITH_Y, assert_holds, exact_rows, gram_of, table
from numpy.testing import assert_allclose, assert_array_equal

from eqk._forms.audit import Audit
from eqk._numerics.block import Status
from eqk._numerics.moments.gram import Gram


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("untidy", [False, True])
@pytest.mark.parametrize(
    ("n", "terms", "n_targets", "dtype", "order"),
    [
        (0, "dense:3", 2, "f8", "C"),
        (5, "dense:1", 1, "f8", "C"),
        (257, "dense:5", 2, "f4", "C"),
        (129, "dense:23", 14, ">f8", "F"),
        (131, "dense:7", 129, "f8", "F"),
        (259, "dense:3 spline:4 levels:7 csr:30", 263, "f8", "C"),
        (131, "levels:2*spline:4 dense:2*dense:3 spline:4*levels:3", 5, "f8", "C"),
        (9, "dense:385", 6, "f2", "C"),
        (8200, "spline:6", 3, "f8", "C"),
    ],
)
def test_moments(kernels, n, terms, n_targets, dtype, order, untidy, precise):
    block, z, _ = make_case(n, terms, untidy=untidy, shifted=False)
    rng = np.random.default_rng(0)
    later = integers(rng, n, n_targets - 1) + 20 * np.arange(n_targets - 1)
    z, y = np.column_stack([z, later * z[:, :1]]), np.column_stack([block.y, later])
    if untidy:
        holes = np.flatnonzero(rng.random(n) < 0.1)
        y[holes, rng.integers(n_targets, size=len(holes))], z[holes] = np.nan, 0
        z *= np.sqrt(np.nan_to_num(block.weights))[:, None]
    gram, outcome = Gram.of(block._replace(y=y.astype(dtype, order=order)), precise=precise)
    assert (outcome.status, gram.count) == (Status.OK, np.count_nonzero(z[:, 0]))
    assert_holds(gram, z, 0 if precise else 1000 * EPSILON)
    if n:
        assert (np.abs(gram.shift[gram.depth + 2 :] - 20 * np.arange(1, n_targets - 1)) <= 4).all()


@pytest.mark.parametrize(("value", "drop"), [(np.nan, False), (np.inf, False), (np.inf, True)])
def test_a_bad_value_in_any_target_is_reported(kernels, value, drop):
    x, y = table(300, n_targets=140)
    y[-1, -1] = value
    assert Gram.of(plain_block(x, y=y, drop=drop), precise=False)[1].status == Status.NOT_FINITE


def test_only_moments_takes_several_targets(kernels):
    x, y = table()
    with pytest.raises(ValueError, match="called wrongly"):
        kernels.features(plain_block(x, y=y), np.zeros(x.shape))


def test_sums_merge_and_split_in_double_double(kernels):
    x, y = table()
    gram = gram_of(x[:25], y[:25]).absorb(gram_of(x[25:], y[25:]))
    assert_holds(gram, exact_rows(x, y), PRECISION)
    for j in (0, 4, -1):
        assert_holds(gram.target(j), exact_rows(x, y[:, j]), PRECISION)
    moved = gram.moved(np.array([0, 1, 3]), np.array([0, 3, 1]), 4)
    assert_holds(moved, exact_rows(x[:, ::-1] * [1, 0, 1], y), PRECISION)


def test_triangle_and_gradient(kernels):
    x, y = table()
    x[:, 2], y[:, 3] = 2 * x[:, 0], 4 * x[:, 0]
    gram = gram_of(x, y)
    z = exact_rows(x, y) - rational(gram.shift)
    a, t = z[:, :4].astype(float), z[:, 4:].astype(float)
    inputs, projections, rests = gram.triangle()
    assert (len(inputs), rests[3]) == (3, 0)
    assert_allclose(inputs.T @ inputs, a.T @ a, rtol=1e-11)
    assert_allclose(inputs.T @ projections, a.T @ t, rtol=1e-11)
    w = np.linalg.lstsq(a, t, rcond=None)[0]
    assert_allclose(rests, ((t - a @ w) ** 2).sum(axis=0), rtol=1e-11, atol=1e-24)
    exact = (z[:, :4].T @ (z[:, 4:] - z[:, :4] @ rational(w))).astype(float)
    bound = PRECISION * np.outer(np.linalg.norm(a, axis=0), np.linalg.norm(t, axis=0))
    assert (np.abs(gram.gradient(w) - exact) <= bound).all()


def test_every_target_must_keep_its_digits(kernels):
    x, y = table()
    y[:, 2] = 7
    assert gram_of(x, y, precise=False).resolves([])
    y[:, 4] = x[:, 0] + 1e-12 * y[:, 4]
    assert not gram_of(x, y, precise=False).resolves([])


def test_the_audit_sees_every_target(kernels):
    x, y = table()
    y[:, 1] = y[::-1, 2]
    audit = Audit(
        SimpleNamespace(
            gram=gram_of(x, y, precise=False),
            mode=None,
            response=SimpleNamespace(lacks_targets=False),
        )
    )

    def check(targets):
        block = plain_block(x, y=audit.witness(targets), audited=True)
        audit.check(kernels.features(block, np.zeros(x.shape)).tally, block.shift, WITH_Y)

    check(y)
    assert audit.matches(gram_of(x[::-1], y[::-1]))
    for wrong in (y[:, [0, 2, 1, 3, 4, 5]], y * [1.001, 1, 1, 1, 1, 1], y[::-1]):
        assert not audit.matches(gram_of(x, wrong))
        with pytest.raises(ValueError, match="sums with y differ"):
            check(wrong)
    y[0, 5], y[1, :2] = np.nan, [np.inf, -np.inf]
    assert_array_equal(audit.witness(y)[:2], [np.nan, np.inf])
    with pytest.raises(ValueError, match="y has 2 columns, and the fit had 6"):
        audit.witness(y[:, :2])
