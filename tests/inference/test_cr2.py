"""CR2 errors, against clubSandwich's and against dense formulas."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from every_form import Form, dummies
from numpy.testing import assert_allclose

import eqk
from eqk._forms import choose
from eqk._inference.errors import adjusted
from eqk._influence import census

DATA = Path(__file__).parents[1] / "data"
PEER = json.loads((DATA / "robust_errors.json").read_text())["CR2"]
READ = np.genfromtxt(DATA / "glm_panel.csv", delimiter=",", names=True)
PANEL = {name: READ[name] for name in READ.dtype.names}
SLOPES = ["treated", "x"]


def assert_as_peer(est, case):
    for name in ("std", "df", "p"):
        assert_allclose(getattr(est, name), case[name], 1e-8)
    assert_allclose(est.wald(), case["wald"], 1e-8)


@pytest.mark.parametrize("case", PEER)
def test_it_is_clubsandwichs(case, form):
    if form.name == "levels" and "|" not in case["eqk"]:
        form = Form("dense")
    post = form.fit(PANEL, case["eqk"], weights=case["weights"])
    est = eqk.infer(post, form.rows(PANEL), of=SLOPES, groups=case["groups"], errors="CR2")
    assert_as_peer(est, case)


@pytest.mark.parametrize("case", PEER[-4:])
def test_crossed_effects_from_a_shuffled_stream(case, monkeypatch):
    monkeypatch.setattr(choose, "LEAST_CROSSED", 1)
    monkeypatch.setattr(census, "BATCH_BYTES", 4000)
    monkeypatch.setattr(adjusted, "_SCRATCH", 1)
    parts = np.array_split(np.random.default_rng(0).permutation(len(READ)), 7)

    def stream():
        return ({name: column[rows] for name, column in PANEL.items()} for rows in parts)

    post = Form("crossed").fit(PANEL, case["eqk"], weights=case["weights"])
    est = eqk.infer(post, stream, of=SLOPES, groups=case["groups"], errors="CR2")
    assert_as_peer(pickle.loads(pickle.dumps(est)), case)


def dense(X, y, groups):
    """Return the first column's error and degrees of freedom."""
    smoother = np.linalg.pinv(X)
    rest, pulls = np.eye(len(y)) - X @ smoother, dummies(groups).T
    for row in pulls:
        values, vectors = np.linalg.eigh(rest[np.ix_(row > 0, row > 0)])
        vectors, values = vectors[:, values > 1e-12], values[values > 1e-12]
        row[row > 0] = vectors / np.sqrt(values) @ vectors.T @ smoother[0, row > 0]
    among = pulls @ rest @ pulls.T
    return np.linalg.norm(pulls @ rest @ y), np.trace(among) ** 2 / np.square(among).sum()


@pytest.mark.parametrize("outlier", [1, 1e5])
def test_many_clusters_of_which_one_may_have_nearly_all_the_leverage(outlier):
    rng = np.random.default_rng(1)
    (x, z, y), g = rng.normal(size=(3, 400)), rng.integers(100, size=400)
    z[0] *= outlier
    table = {"x": x, "z": z, "y": y}
    est = eqk.infer(eqk.fit(table, "y ~ x + z"), table, of=["z", "x"], groups=g, errors="CR2")
    for j, columns in enumerate([(z, x), (x, z)]):
        expected = dense(np.column_stack([*columns, np.ones(400)]), y, g)
        assert_allclose([est.std[j], est.df[j]], expected, 1e-6)


def test_a_family_has_those_of_its_working_model():
    post = eqk.fit(PANEL, "count ~ x + treated", family="poisson")
    mean = post.predict(PANEL)
    X = np.sqrt(mean)[:, None] * np.column_stack([PANEL["x"], PANEL["treated"], np.ones(len(mean))])
    est = eqk.infer(post, PANEL, of="x", groups="region", errors="CR2")
    expected = dense(X, (PANEL["count"] - mean) / np.sqrt(mean), PANEL["region"])
    assert_allclose([est.std[0], est.df], expected, 1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
def test_one_treated_cluster_gives_no_number(form, weights):
    table = PANEL | {"treated": 1.0 * ((PANEL["region"] == 3) & (PANEL["year"] > 4))}
    post = form.fit(table, "amount ~ treated + x | unit", weights=weights)
    with pytest.warns(eqk.RankWarning, match="rests on one cluster"):
        est = eqk.infer(post, form.rows(table), of=SLOPES, groups="region", errors="CR2")
    assert np.isnan(est.std).tolist() == [True, False]


def test_a_joint_test_needs_more_degrees_of_freedom_than_estimates():
    post = eqk.fit(PANEL, "amount ~ x + w + exposure + year")
    est = eqk.infer(post, PANEL, groups=PANEL["unit"] % 5, errors="CR2")
    with pytest.warns(eqk.RankWarning, match="too few clusters"):
        assert np.isnan(est.wald().p)


def test_only_levels_that_cross_the_clusters_make_them_large(monkeypatch):
    monkeypatch.setattr(choose, "LEAST_ELIMINATED", 3)
    monkeypatch.setattr(adjusted, "_MOST_ORDER", 10)
    post = Form("levels").fit(PANEL, "amount ~ x | unit")
    assert np.isfinite(eqk.infer(post, PANEL, groups=PANEL["unit"] % 3, errors="CR2").std)
    with pytest.raises(MemoryError, match=r"too long.*CR3"):
        eqk.infer(post, PANEL, groups="year", errors="CR2")


def test_refusals():
    post = eqk.fit(PANEL, "amount ~ x + re(unit)")
    with pytest.raises(ValueError, match=r"random effect whose levels each lie in one.*CR3"):
        eqk.infer(post, PANEL, groups="region", errors="CR2")
    with pytest.raises(ValueError, match="one way only"):
        eqk.infer(post, PANEL, groups=["region", "year"], errors="CR2")
    with pytest.raises(ValueError, match="at least two groups"):
        eqk.infer(eqk.fit(PANEL, "amount ~ x"), PANEL, groups=0 * READ["x"], errors="CR2")
