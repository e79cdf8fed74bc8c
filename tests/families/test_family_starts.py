"""Where the searches for α begin, from step to step."""

import numpy as np
import pytest

import eqk
from eqk._fit import frames


@pytest.mark.parametrize("weights", [[1, 1, 1], [1, 1e-2, 1e-4]])
def test_neither_prior_starts_at_the_ratio_of_the_other(weights, monkeypatch):
    """An iteration crawls at a penalty that is far too small."""
    rng, solve, gaps = np.random.default_rng(0), frames.solve, []
    X = rng.normal(size=(400, 3)) * [1e2, 1e3, 1e4]
    y = X @ (np.array(weights) / [1e2, 1e3, 1e4]) + rng.logistic(size=400) > 0

    def watched(sums, settings, start, has_rival):
        solution = solve(sums, settings, start, has_rival=has_rival)
        if solution is not None and start is not None:
            gaps.append(abs(np.log10(solution.ratios[0] / start.ratios[0])))
        return solution

    monkeypatch.setattr(frames, "solve", watched)
    eqk.fit(X, y, family="binomial")
    assert max(gaps) < 1


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | g"])
@pytest.mark.parametrize("change", ["units", "outlier"])
def test_a_start_that_is_far_off_changes_nothing(family, formula, change):
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=600), rng.integers(10, size=600)
    y = rng.poisson(np.exp(0.4 * x))
    rows = {"x": x, "g": g, "y": {"poisson": y, "binomial": y > 0, "gamma": y + 0.5}[family]}
    earlier = eqk.fit(rows, formula, family=family)
    rows["x"] = 1000 * x if change == "units" else np.append(999, x[1:])
    fresh, started = (eqk.fit(rows, formula, family=family, start=own) for own in (None, earlier))
    np.testing.assert_allclose(started.coef, fresh.coef, rtol=1e-7)
