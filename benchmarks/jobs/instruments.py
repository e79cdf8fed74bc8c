"""Two-stage least squares, against fixest."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd

import eqk
from benchmarks.case import MB, Case, assert_close
from benchmarks.jobs import r
from benchmarks.jobs.inputs import scaled
from benchmarks.jobs.levels import fixest

FORMULA = "y ~ x0 + x1 | firm | d ~ z"
ROWS_A_FIRM = 20


def _firms(count: int) -> pd.DataFrame:
    """Return shuffled rows in which d shares both the firm's effect and the noise with y."""
    rng = np.random.default_rng(0)
    firm = rng.permutation(np.repeat(np.arange(count), ROWS_A_FIRM))
    x0, x1, z, shared, own = rng.normal(size=(5, len(firm)))
    effect = rng.normal(size=count)[firm]
    d = z + x0 + effect + shared
    y = d + x0 - x1 + effect + shared + own
    return pd.DataFrame({"y": y, "x0": x0, "x1": x1, "d": d, "z": z, "firm": firm}, copy=False)


def _same(found: eqk.Estimates, theirs: np.ndarray) -> None:
    """fixest lists the endogenous column first."""
    for ours, own in zip((found.estimate, found.std), np.split(theirs, 2), strict=True):
        assert_close(np.roll(ours, 1), own, 1e-8)


def two_stage(scale: float) -> Iterator[Case]:
    """Instrument one column beside an effect for each firm, and cluster the errors by firm."""
    count = scaled(100_000, scale)
    table = _firms(count)
    with closing(r.Session("fixest", table)) as session:
        yield Case(
            f"`two_stage`, CR1, {len(table):,} rows, {count:,} firms",
            lambda: eqk.two_stage(table, FORMULA, groups="firm"),
            [replace(peer, check=_same) for peer in fixest(session, FORMULA, "firm", 3)],
            memory_cap=150 * MB,
        )
