"""A fit of many rows shows its steps, and holds nothing for each row."""

import gc
import itertools
import re
import time
import tracemalloc

import numpy as np
import pytest

import eqk
from eqk.basis import Categorical, Linear

SIZE = 2000
RNG = np.random.default_rng(0)
X = np.column_stack([RNG.normal(size=SIZE), RNG.integers(5, size=SIZE)])
COUNTS = RNG.poisson(RNG.gamma(2, np.exp(X[:, 0] / 2))) * (X[:, 1] > 0.0)
TARGETS = {"binomial": COUNTS > 0, "negative_binomial": COUNTS, "gamma": COUNTS + 0.5}


def fit(family, n_batches):
    """It learns α, and one level is separated if the family has a bound."""

    def batches():
        return ((X.copy(), TARGETS[family].copy()) for _ in range(n_batches))

    return eqk.fit(batches, basis=Linear(0) + Categorical(1, alpha=0), family=family)


pytestmark = pytest.mark.filterwarnings("ignore::eqk.RankWarning")


def test_the_bar_counts_the_steps(monkeypatch, capsys):
    """No pass lasts two seconds by this clock, but the fit does."""
    clock = itertools.count(1, 0.1)
    with monkeypatch.context() as patch, eqk.config(progress=True, threads=1):
        patch.setattr(time, "monotonic", lambda: next(clock))
        fit("negative_binomial", 1)
    steps = [*dict.fromkeys(map(int, re.findall(r"eqk, step (\d+)", capsys.readouterr().err)))]
    assert len(steps) > 1 and steps[0] > 1
    assert steps == list(range(steps[0], steps[-1] + 1))


@pytest.fixture
def no_collection():
    """A full collection empties Python's free lists, whose refilling would count as growth."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("family", TARGETS)
def test_memory_does_not_grow_with_the_rows(family, monkeypatch, no_collection):
    monkeypatch.setattr("eqk._sources.streams._SMALL_BYTES", 0)  # or the batches would be joined

    def peak(n_batches):
        tracemalloc.start()
        try:
            fit(family, n_batches)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with eqk.config(threads=1):
        fit(family, 68)  # for what is imported late, and to fill the free lists
        # A byte for each further row. That is more than the batch which may be read ahead.
        assert peak(68) - peak(4) < 64 * SIZE
