"""Blocks with a link: each row against mpmath, and whole passes against dense formulas."""

import functools
import itertools

import mpmath
import numpy as np
import pytest
from kernel_blocks import EPSILON, framed, integers, make_case, plain_block
from kernel_calls import replaced, sound_call

from eqk import _core
from eqk._numerics import twins
from eqk._numerics.block import Block, Likelihood, Link, LinkTotals, Status

LOGIT, PROBIT, COUNT, GAMMA = Likelihood
SHARES, COUNTS = (0, 1, 0.25), (0, 1, 0.3, 7, 1e6)
FAMILIES = [
    (LOGIT, 0.0, SHARES),
    (PROBIT, 0.0, SHARES),
    *((COUNT, excess, COUNTS) for excess in (0.0, 1e-9, 0.5)),
    (GAMMA, 0.0, (1e-9, 0.3, 1, 7e5)),
]
SIZES = [1e-9, *np.geomspace(0.01, 299, 26), 37.1, 354.7, 700, 720, 1e4, 1e9]
ETAS = np.array([0, *SIZES, *np.negative(SIZES)])


def link_of(likelihood, order, excess=0.0, observed=False, **fields):
    zeros = np.zeros(order)
    link = Link(likelihood, excess, observed, zeros, zeros, zeros, -np.inf, np.inf)
    return link._replace(**fields)


def at(eta, y, likelihood, excess=0.0, observed=False):
    """Return rows whose η is their offset, so that the working target is s/W."""
    link = link_of(likelihood, 1, excess, observed, offset=eta)
    return Block(len(eta), (), np.zeros(2), y, link=link)


def log_likelihood(likelihood, excess, y, eta):
    if likelihood in (LOGIT, PROBIT):
        rare = mpmath.ncdf(-abs(eta)) if likelihood == PROBIT else 1 / (1 + mpmath.exp(abs(eta)))
        share = y if eta < 0 else 1 - y
        return share * mpmath.log(rare) + (1 - share) * mpmath.log1p(-rare)
    if likelihood == GAMMA:
        return -y * mpmath.exp(-eta) - eta
    if excess:
        return y * eta - (y + 1 / excess) * mpmath.log1p(excess * mpmath.exp(eta))
    return y * eta - mpmath.exp(eta)


@functools.cache
@mpmath.workdps(420)
def exact(likelihood, excess, y, eta):
    """Return the score, both informations and the deviance, by finite differences."""
    y, eta, excess, h = map(mpmath.mpf, (y, eta, excess, 1e-30))
    if likelihood == COUNT:
        eta = max(-300, min(eta, 300))
    if likelihood == GAMMA:
        eta = max(eta, mpmath.log(y) - 300)

    def slopes(y):
        below, here, above = (log_likelihood(likelihood, excess, y, eta + d) for d in (-h, 0, h))
        return here, (above - below) / (2 * h), (2 * here - above - below) / h**2

    if likelihood in (LOGIT, PROBIT):
        mean = mpmath.ncdf(eta) if likelihood == PROBIT else 1 / (1 + mpmath.exp(-eta))
        best = sum(share * mpmath.log(share) for share in (y, 1 - y) if share)
    else:
        mean = mpmath.exp(eta)
        best = log_likelihood(likelihood, excess, y, mpmath.log(y)) if y else 0
    here, score, observed = slopes(y)
    expected = 1 if likelihood == GAMMA else slopes(mean)[2]
    return tuple(map(float, (score, observed, expected, 2 * (best - here))))


@pytest.mark.parametrize("observed", [False, True])
@pytest.mark.parametrize(("likelihood", "excess", "targets"), FAMILIES)
def test_each_row_is_accurate_however_far_out(kernels, likelihood, excess, targets, observed):
    for y in targets:
        rows = [exact(likelihood, excess, y, eta) for eta in ETAS]
        score, curvature, expected, deviance = np.transpose(rows)
        plain = np.maximum(curvature if observed else expected, 1e-100)
        weight = np.maximum(plain, observed * abs(score) / 1e8)
        out = np.zeros((4, len(ETAS)))
        block = at(ETAS, np.full(len(ETAS), y), likelihood, excess, observed)
        status, _, totals = kernels.working(block, out, None)
        assert status == Status.OK
        assert totals.n_raised == np.count_nonzero(weight > plain)
        assert (out[0] == ETAS).all()
        rtol = np.full(len(ETAS), 1e-14)
        if kernels is twins:  # which rounds the argument of an exponential
            rtol += 2 * EPSILON * np.minimum(ETAS**2 if likelihood == PROBIT else abs(ETAS), 1400)
        assert (abs(out[2] - weight) <= rtol * weight).all()
        # Where the mean can equal the target, the score and the deviance are differences.
        cancels = y > 0 and (y < 1 or likelihood in (COUNT, GAMMA))
        size = abs(score) + cancels * np.minimum(expected, y) + 1e-286
        assert (abs(out[1] * out[2] - score) <= rtol * size).all()
        size = deviance + cancels * (1 + y * np.log1p(y) * (likelihood == COUNT)) + 1e-286
        assert (abs(out[3] - deviance) <= rtol * size).all()


@pytest.mark.parametrize(("likelihood", "excess", "targets"), FAMILIES)
def test_a_row_does_not_depend_on_its_neighbours(kernels, likelihood, excess, targets):
    rng = np.random.default_rng(0)
    eta = np.array([*rng.normal(0, 5, 298), -1e200, 1e200])
    y = np.array([*rng.choice(targets[:2], 290), *rng.choice(targets, 10)])
    whole, part = np.zeros((4, 300)), np.zeros((4, 30))
    assert kernels.working(at(eta, y, likelihood, excess, True), whole, None).status == Status.OK
    kernels.working(at(eta[259:289], y[259:289], likelihood, excess, True), part, None)
    assert np.isfinite(whole).all()
    assert (part == whole[:, 259:289]).all()


def check_pass(kernels, block, z, missing):
    """Check both kernels on a logit block whose unshifted rows are z."""
    n, order = len(z), z.shape[1] - 1
    rng = np.random.default_rng(1)
    origin = integers(rng, order) * (np.arange(order) > 0) / 4
    coefficients, step = integers(rng, 2, order) / 2.0 ** np.ceil(np.log2(abs(z).sum(1).max() + 1))
    offset = integers(rng, n).astype(np.float32)
    y = np.clip(z[:, -1] / 4 + 0.5, 0, 1)
    if block.drop:
        missing = missing | (np.arange(n) == 3)
        offset[3] = np.nan
    fields = {"origin": origin, "coefficients": coefficients, "step": step, "offset": offset}
    link = link_of(LOGIT, order, low=-1.0, high=2.0, **fields)
    block = block._replace(y=np.clip(block.y / 4 + 0.5, 0, 1), link=link)

    omega = np.where(missing, 0, 1 if block.weights is None else block.weights)
    linear = (z[:, :-1] - origin) @ coefficients
    eta = linear + np.nan_to_num(offset)
    mean = 1 / (1 + np.exp(-eta))
    variance, score = mean / (1 + np.exp(eta)), np.where(omega > 0, y - mean, 0)
    chances = (y / mean) ** y * ((1 - y) * (1 + np.exp(eta))) ** (1 - y)
    rows = np.array([eta, linear + score / variance, omega * variance, 2 * omega * np.log(chances)])
    deep = (omega > 0) & np.where(y == 0, eta < -1, (y == 1) & (eta > 2))
    move = abs((z[:, :-1] - origin) @ step)[(omega > 0) & ~deep].max(initial=0)
    totals = pytest.approx((rows[3].sum(), omega @ score**2, move, deep.sum(), 0), rel=1e-12)
    close = functools.partial(np.testing.assert_allclose, rtol=1e-11, atol=1e-11)

    (out, is_intact), scores = framed(np.zeros((4, n))), np.ones(order + 1)
    assert kernels.working(block, out, scores) == (Status.OK, None, totals)
    assert is_intact()
    close(out, np.where(missing, np.nan, rows))
    close(scores[:-1] - 1, (omega * score) @ (z - block.shift)[:, :-1])
    weights = np.ones(order + 1)
    assert kernels.working(block, None, scores, weights).totals == totals
    close(weights[:-1] - 1, rows[2] @ (z - block.shift)[:, :-1])

    for lo in (None, np.zeros((order + 1, order + 1))):
        shift, hi = np.zeros(order + 1), np.zeros((order + 1, order + 1))
        audited = block._replace(audited=True)
        outcome, count, log_weight = kernels.moments(audited, shift, hi, lo, shift.copy())
        assert (outcome.status, outcome.totals, count) == (Status.OK, totals, (omega > 0).sum())
        shifted = np.column_stack([z[:, :-1], rows[1]]) - shift
        gram = (shifted.T * rows[2]) @ shifted
        close(hi, gram, atol=1e-13 * gram.max())
        close(outcome.tally.sums, gram[[0, -1]], atol=1e-13 * gram.max())
        close(log_weight, np.log(rows[2, omega > 0]).sum())


@pytest.mark.parametrize("untidy", [False, True])
@pytest.mark.parametrize(
    ("n", "terms"),
    [
        (5, "dense:1"),
        (301, "dense:8"),
        (264, "dense:21"),
        (140, "dense:131"),
        (259, "spline:9"),
        (257, "levels:3 levels:5 dense:3"),
        (130, "full_csr:9"),
        (261, "spline:5*spline:4 levels:2 spline:4*levels:3 dense:2 spline:5 csr:20"),
    ],
)
def test_a_pass_matches_the_dense_formulas(kernels, n, terms, untidy):
    block, z, missing = make_case(n, terms, untidy=untidy, shifted=False)
    check_pass(kernels, block, z, missing)


@pytest.mark.parametrize(("dtype", "layout"), list(itertools.product(["f2", "f4", "f8"], "CFS")))
def test_rows_may_be_shifted_and_of_any_type_and_layout(kernels, dtype, layout):
    rng = np.random.default_rng(2)
    z = np.column_stack([np.ones(392), integers(rng, 392, 14)])
    x = z[:, 1:-1].astype(dtype, order=layout.replace("S", "C"))
    if layout == "S":
        x = np.repeat(x, 2, axis=0)[::2]
    y = z[:, -1].repeat(2).astype(dtype)[::2]
    x[200, 12] = y[300] = np.nan
    block = plain_block(x, y=y, weights=rng.integers(0, 3, 392), drop=True)
    block = block._replace(shift=np.array([0, *integers(rng, 14)]))
    check_pass(kernels, block, z, np.isin(np.arange(392), [200, 300]))


def test_the_origin_keeps_the_digits_of_large_inputs(kernels):
    x = integers(np.random.default_rng(3), 20, 9)
    origin, coefficients = np.array([0, *[1e12] * 9]), np.full(10, 0.1)
    link = link_of(LOGIT, 10, origin=origin, coefficients=coefficients)
    for n in (16, 20):
        out = np.zeros((4, n))
        kernels.working(plain_block(x[:n] + 1e12, link=link), out, None)
        np.testing.assert_allclose(out[0], 0.1 + 0.1 * x[:n].sum(axis=1), atol=1e-14)


@pytest.mark.parametrize("likelihood", Likelihood)
def test_without_y_only_the_expected_information_is_found(kernels, likelihood):
    x = np.linspace(-3, 3, 9)
    link = link_of(likelihood, 2, coefficients=np.array([0.0, 1]), low=0.0, high=0.0)
    block, out, scores = plain_block(x[:, None], link=link), np.zeros((4, 9)), np.zeros(3)
    assert kernels.working(block, out, scores).totals == LinkTotals()
    weight = np.array([exact(likelihood, 0.0, 1, eta)[2] for eta in x])
    np.testing.assert_allclose(out, [x, x, weight, 0 * x], rtol=1e-14)
    assert not scores[:-1].any()
    shift, hi = np.zeros(3), np.zeros((3, 3))
    kernels.moments(block, shift, hi, None, np.zeros(3))
    assert hi[2, 2] == pytest.approx(weight @ (x - shift[2]) ** 2)


@pytest.mark.parametrize("where", ["x", "y", "offset", "weights", "coefficients"])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_reported(kernels, where, value):
    given = {name: np.ones(16) for name in ("y", "offset", "weights", "coefficients")}
    given["x"] = np.ones((16, 15))
    given[where].flat[5] = value
    link = link_of(LOGIT, 16, offset=given.pop("offset"), coefficients=given.pop("coefficients"))
    assert kernels.working(plain_block(**given, link=link), None, None).status == Status.NOT_FINITE


@pytest.mark.parametrize("module", [_core, twins], ids=["compiled", "numpy"])
def test_a_link_is_refused_where_it_makes_no_sense(module):
    block = sound_call("working")[0]
    for name in set(twins.__all__) - {"working"}:
        call = sound_call(name)
        if isinstance(call[0], Block):
            with pytest.raises(ValueError, match=r"takes? (a link|one target)"):
                getattr(module, name)(*replaced(call, (0,), call[0]._replace(link=block.link)))
    for wrong, rule in [
        ({"link": None}, "must have a link"),
        ({"y": None}, "needs y"),
        ({"link": block.link._replace(likelihood=4)}, "known likelihood"),
        ({"link": block.link._replace(excess=-1.0)}, "excess"),
    ]:
        with pytest.raises(ValueError, match=rule):
            module.working(block._replace(**wrong), None, None)


def test_a_scale_multiplies_the_rows_but_not_their_predictions(kernels):
    x, scale = integers(np.random.default_rng(4), 16, 8), np.array([np.nan, *range(15)])
    link = link_of(GAMMA, 9, coefficients=np.full(9, 0.25))
    out, scores = np.zeros((4, 16)), np.zeros(10)
    kernels.working(plain_block(x, y=np.ones(16), scale=scale, link=link), out, scores)
    eta = (1 + x[1:].sum(axis=1)) / 4
    np.testing.assert_array_equal(out[0], [np.nan, *eta])
    np.testing.assert_allclose(scores[1:-1], (scale[1:] * np.expm1(-eta)) @ x[1:], rtol=1e-12)
