"""Gram matrices of small tables, and what they must hold."""

from types import SimpleNamespace

import numpy as np
from kernel_blocks import EPSILON, plain_block, rational

from eqk._numerics.block import Status
from eqk._numerics.moments.gram import Gram

PRECISION = 200 * EPSILON**2  # what a fit takes for granted, relative to the columns' lengths
WITH_Y = SimpleNamespace(has=lambda name: True)


def stored(z, depth):
    """Return the products that a Gram matrix keeps, laid out as it keeps them."""
    last = np.concatenate([z[:, :depth].T @ z[:, depth], (z[:, depth:] ** 2).sum(axis=0)])
    return np.column_stack([z.T @ z[:, :depth], last])


def assert_holds(gram, z, precision):
    z = z - np.outer(z[:, 0], rational(gram.shift) if z.dtype == object else gram.shift)
    found = gram.hi if z.dtype == float else rational(gram.hi) + rational(gram.low_part)
    lengths = np.linalg.norm(z.astype(float), axis=0)
    error = (found - stored(z, gram.depth)).astype(float)
    assert (np.abs(error) <= precision * stored(lengths[None], gram.depth)).all()


def table(n=40, width=3, n_targets=6, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, width)) + np.resize([0, 1e3], width)
    y = x @ rng.normal(size=(width, n_targets)) + rng.normal(size=(n, n_targets))
    return x, y * np.logspace(-6, 6, n_targets)


def gram_of(x, y, precise=True, **options):
    gram, outcome = Gram.of(plain_block(x, y=y, **options), precise=precise)
    assert outcome.status == Status.OK
    return gram


def exact_rows(x, y):
    return rational(np.column_stack([np.ones(len(x)), x, y]))
