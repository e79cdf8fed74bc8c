"""A quick part of `make calibration`: the cells that have gone wrong by the most."""

import numpy as np
import pytest
from simulation import MOST_MISSED, MOST_REJECTED, outcomes
from studies import TESTS

CELLS = [
    ("Eight rows", "tiny", ["new row", "mean"]),
    ("Random effects", "small", ["HC1", "CR1"]),
    ("Six random effects", "tiny", ["model"]),
    ("Five arms", "tiny", ["contrast"]),
    ("Random slopes", "small", ["model"]),
    ("A smooth", "small", ["model"]),
    ("Beyond a smooth's range", "large", ["new row"]),
    ("Forgetting and fixed effects", "small", ["model", "new row"]),
    ("Poisson and fixed effects", "small", ["model", "CR1", "mean"]),
]


@pytest.mark.parametrize(("name", "size", "kinds"), CELLS, ids=[name for name, *_ in CELLS])
def test_it_holds_its_level(name, size, kinds):
    for kind, wrong in outcomes(name, size, 300, kinds).items():
        assert 0 < np.mean(wrong) <= (MOST_REJECTED if kind in TESTS else MOST_MISSED), kind
