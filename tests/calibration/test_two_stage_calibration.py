"""A quick part of the studies of `two_stage`."""

import numpy as np
import pytest
from instrument_studies import INSTRUMENTED
from simulation import MOST_REJECTED


@pytest.mark.filterwarnings("ignore::eqk.RankWarning")  # a few draws are weak by chance
@pytest.mark.parametrize(
    ("name", "kind"),
    [("Two stages, uneven noise", "HC1"), ("Two stages, an instrument of the groups", "CR1")],
)
def test_it_holds_its_level(name, kind):
    rng = np.random.default_rng(0)
    wrong = [INSTRUMENTED[name].wrong(rng, "large", [kind]) for _ in range(200)]
    assert 0 < np.mean(wrong) <= MOST_REJECTED
