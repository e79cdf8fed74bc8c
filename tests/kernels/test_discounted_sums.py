"""Gram matrices that are multiplied by a discount, against rational sums."""

from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from kernel_blocks import EPSILON, plain_block, rational
from kernel_grams import PRECISION, WITH_Y, exact_rows, gram_of, stored, table

from eqk._forms.audit import Audit
from eqk._numerics.block import Block, Kind, Op
from eqk._numerics.moments.gram import Gram


def errors(gram, z, discounts):
    """Return each entry's error, and each column's exact sum of squares."""
    z = z - rational(gram.shift)
    exact = sum(c * stored(row[None], gram.depth) for c, row in zip(discounts, z, strict=True))
    error = rational(gram.hi) + rational(gram.low_part) - exact
    return np.abs(error.astype(float)), (discounts @ z**2).astype(float)


def bound(squares, depth):
    return stored(np.sqrt(squares)[None], depth)


def test_scaling_multiplies_every_sum(kernels):
    x, y = table(8)
    gram = gram_of(x, y, weights=np.full(8, 4.0))
    before, scaled = gram.copy(), gram.scaled(0.3)
    error, squares = errors(scaled, exact_rows(x, y), np.full(8, 4 * Fraction(0.3)))
    assert (error <= PRECISION * bound(squares, 4)).all()
    assert (scaled.count, scaled.effective, scaled.is_discounted) == (8, 0.3 * 8, True)
    assert scaled.log_weight == 0.3 * gram.log_weight
    assert scaled.target(2).effective == scaled.effective
    for total in (scaled.copy().absorb(gram.copy()), gram.scaled(3).absorb(scaled.scaled(1))):
        assert (total.count, total.is_discounted) == (16, True)
    assert scaled.absorb(gram.copy()).effective == 0.3 * 8 + 8
    assert (gram.hi == before.hi).all()
    assert (gram.effective, gram.is_discounted, gram.scaled(1).is_discounted) == (8, False, False)


@pytest.mark.parametrize("c", [0, -1, np.nan, np.inf])
def test_a_discount_must_be_positive_and_finite(c):
    with pytest.raises(ValueError, match="finite number above 0"):
        Gram.empty(2).scaled(c)


@pytest.mark.parametrize("precise", [False, True])
def test_the_shift_follows_columns_that_drift(kernels, precise):
    steps, rng = 120, np.random.default_rng(0)
    time = np.arange(2.0 * steps) + rng.random(2 * steps)
    x = np.column_stack([time, rng.normal(size=2 * steps) + 1e9 * (time > 20)])
    y = np.column_stack([rng.normal(size=2 * steps), time**2])
    gram = Gram.empty(3, 2)
    for start in range(0, 2 * steps, 2):
        gram = gram.scaled(0.5).absorb(gram_of(x[start : start + 2], y[start : start + 2], precise))
    discounts = rational(np.repeat(0.5 ** np.arange(steps)[::-1], 2))
    error, squares = errors(gram, exact_rows(x, y), discounts)
    assert (error <= PRECISION * bound(squares, 3) + 4 * EPSILON * bound(gram.rounded, 3)).all()
    variances = gram.spread()[1][1:] * gram.weight
    assert (np.maximum(squares, gram.rounded)[1:] < 300 * variances).all()


def test_columns_that_are_no_longer_seen_fade_to_zero(kernels):
    def batch(codes, x, y):
        ops = (Op(Kind.INDICATOR, 1, 2, (np.int32(codes),)), Op(Kind.COPY, 3, 1, (np.array(x),)))
        return Gram.of(Block(2, ops, np.zeros(5), np.array(y)), precise=False)[0]

    gram = batch([0, 1], [5.0, 6.0], [[1.0, 2.0], [3.0, 5.0]])
    new = batch([1, 1], [0.0, 0.0], [[0.0, 1.0], [0.0, 2.0]])
    for _ in range(700):
        gram = gram.scaled(0.4).absorb(new.copy())
        assert not gram.underflowed()
        for part in (gram.hi, gram.lo, gram.rounded):
            assert (np.abs(part[part != 0]) >= np.finfo(float).tiny).all()
    assert not gram.shift[:5].any()
    assert not gram.hi[[1, 3, 4]].any()
    assert not gram.inputs[:, [1, 3]].any()
    assert gram.raw_squares()[[2, 5]] == pytest.approx([2 / 0.6, 5 / 0.6], rel=1e-14)


def test_the_audit_of_discounted_rows_wants_the_discounts_as_weights(kernels):
    x, y = table(30)
    x[10:, 0] = 0
    gram = gram_of(x[:10], y[:10]).scaled(1e-200).scaled(1e-200)
    gram = gram.absorb(gram_of(x[10:20], y[10:20])).scaled(0.5).absorb(gram_of(x[20:], y[20:]))
    audit = Audit(
        SimpleNamespace(gram=gram, mode=None, response=SimpleNamespace(lacks_targets=False))
    )

    def check(discounts):
        block = plain_block(x, y=audit.witness(y), weights=np.repeat(discounts, 10), audited=True)
        audit.check(kernels.features(block, np.zeros(x.shape)).tally, block.shift, WITH_Y)

    check([0, 0.5, 1])
    check([1e-300, 0.5, 1])
    with pytest.raises(ValueError, match=r"features differ.*discounts"):
        check([0, 1, 0.5])
    with pytest.raises(ValueError, match=r"weights are required.*discounts"):
        audit.check_arguments(SimpleNamespace(has=lambda name: name == "y"))
