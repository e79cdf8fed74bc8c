"""Under forgetting, an old level's degree of freedom fades with its rows."""

import numpy as np
import pytest
from every_form import dummies
from numpy.testing import assert_allclose
from scipy import optimize

import eqk

pytestmark = pytest.mark.usefixtures("backend")


def nights(count, ids):
    rng = np.random.default_rng(0)
    for night in range(count):
        g, (x, noise) = np.arange(4 * ids) // 4, rng.normal(size=(2, 4 * ids))
        yield {"g": g + night * ids, "x": x, "y": x + 2 * rng.normal(size=ids)[g] + noise}


@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ x + re(g)"])
def test_a_hundred_new_ids_each_night(formula):
    first, *later = nights(40, 100)
    post = eqk.fit(first, formula)
    for batch in later:
        post = eqk.update(post, batch, forget=0.8)
        assert post.beta**-0.5 == pytest.approx(1, abs=0.05)
    assert eqk.infer(post, of="x").df == pytest.approx(0.75 * post.effective_rows, rel=0.15)


def history(form, formula, tmp_path):
    """Return the posterior of eight nights, their rows, and each row's discount."""
    first, *later = batches = list(nights(8, 10))
    post = form.fit(first, formula)
    for batch in later:
        eqk.save(eqk.update(post, form.rows(batch), forget=0.6), tmp_path / "m.eqk")
        post = eqk.load(tmp_path / "m.eqk")
    table = {name: np.concatenate([batch[name] for batch in batches]) for name in first}
    return post, table, 0.6 ** (7 - table["g"] // 10)


def test_the_noise_beside_fixed_effects(form, tmp_path):
    post, table, c = history(form, "y ~ x | g", tmp_path)
    design = np.column_stack([table["x"], dummies(table["g"])]) * np.sqrt(c)[:, None]
    squares = np.linalg.lstsq(design, table["y"] * np.sqrt(c), None)[1]
    spare = c.sum() - 2 - c[4::4].sum()  # the intercept and x, and each level but the first
    assert_allclose(post.beta, spare / squares, rtol=1e-7)
    assert_allclose(eqk.infer(post, of="x").df, spare, rtol=1e-7)


def test_each_random_level_has_the_evidence_of_its_discount(form, tmp_path):
    post, table, c = history(form, "y ~ re(g)", tmp_path)
    levels, c = table["y"].reshape(-1, 4), c[::4]

    def deviance(logs):
        noise, between = np.exp(logs[0]), np.exp(logs[0]) + 4 * np.exp(logs[1])
        means = levels.mean(axis=1) - np.average(levels.mean(axis=1), weights=c)
        own = 3 * np.log(noise) + 4 * levels.var(axis=1) / noise + 4 * means**2 / between
        return (
            c @ own
            + (c.sum() - c @ c / c.sum()) * np.log(between)
            - (1 - c @ c / c.sum()) * logs[0]
        )

    best = optimize.minimize(deviance, [0, 1], method="Nelder-Mead", options={"xatol": 1e-8}).x
    assert_allclose([post.beta, np.ravel(post.alpha)[-1]], np.exp(-best), rtol=1e-5)


@pytest.mark.parametrize("forget", [1e-4, 1e-12])
@pytest.mark.parametrize("spread", [0, 2])
def test_levels_that_have_faded_away_leave_the_variance_to_the_others(form, forget, spread):
    old, g = next(nights(1, 40)), np.arange(20) // 4
    noise = np.random.default_rng(1).normal(size=(5, 4))
    new = {"g": g + 40, "y": spread * np.sin(g) + (noise - noise.mean(axis=1)[:, None]).ravel()}
    post = eqk.update(form.fit(old, "y ~ re(g)"), form.rows(new), forget=forget)
    alone = eqk.fit(new, "y ~ re(g)")
    assert ("floor" in post.summary()) == ("floor" in alone.summary()) == (not spread)
    # At the floor, k′ may be 44/45 of five levels in the one, and is 4 in the other.
    assert_allclose(post.variances().std, alone.variances().std, rtol=0.01 if spread else 0.1)


@pytest.mark.parametrize("term", ["re(g)", "re(g, floor=False)"])
def test_alpha_stays_while_only_one_level_goes_on(form, term):
    first, last = next(nights(1, 4)), next(nights(1, 6))
    one = {name: column[:4] for name, column in first.items()}
    post, ratios = form.fit(first, f"y ~ x + {term}"), []
    for _ in range(5):
        post = eqk.update(post, form.rows(one), forget=1e-2)
        ratios.append(np.ravel(post.alpha)[-1] / post.beta)
    assert 1e-3 < ratios[0] < 1e3
    assert_allclose(ratios[1:], ratios[0])
    post = eqk.update(post, form.rows(last), forget=1e-6)
    assert_allclose(post.alpha[-1], eqk.fit(last, f"y ~ x + {term}").alpha[-1], rtol=1e-3)


@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ x + re(g)"])
def test_factors_multiply_and_twice_the_moments_are_their_sum(formula):
    moments = eqk.accumulate(next(nights(1, 30)), formula)
    for one, other in [(2 * moments, moments + moments), (4 * (0.25 * moments), moments)]:
        assert_allclose(eqk.fit(one).beta, eqk.fit(other).beta, rtol=1e-7)
