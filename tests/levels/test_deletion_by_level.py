"""Leaving out groups when a category is held by level."""

import pickle
import warnings

import numpy as np
import pytest
from level_models import MODELS, UNIT, X, flat, form_of, in_form, panel, pd
from numpy.testing import assert_allclose

import eqk
from eqk._influence import census, pile
from eqk._support import machine
from eqk.basis import Linear

pytestmark = pytest.mark.filterwarnings("ignore::eqk.RankWarning")
DATA = panel()
GROUPS = ["unit", "region", "year"]  # the levels, coarser than them, and crossing them


def fitted(form, data, options):
    with in_form(form), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        post = eqk.fit(data, **options)
    assert (form_of(post) == "levels") == (form == "levels")
    return post


def results(post, data, options, groups):
    y, shared = options["y"], {"groups": groups, "weights": options.get("weights")}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = [eqk.infer(post, data, y, of=DATA[5:12], errors="CR3", **shared).std]
        if "x" in post.feature_names:
            found.append(eqk.infer(post, data, y, of="x", errors="CR3", **shared).std)
        if isinstance(y, str):
            without = eqk.leave_group_out(post, data, y, **shared)
            found += [without.coef, without.prediction]
    return found, [str(w.message) for w in caught if "leaving it out" in str(w.message)]


def assert_same(ours, theirs):
    for a, b in zip(ours[0], theirs[0], strict=True):
        assert_allclose(a, b, rtol=1e-6, atol=1e-7)  # a learnt α is itself found to about this
    assert ours[1] == theirs[1]


@pytest.mark.parametrize("name", MODELS)
def test_deletions_match_the_dense_form(name):
    options = MODELS[name]
    posts = [fitted(form, DATA, options) for form in ("levels", "dense")]
    for groups in GROUPS:
        assert_same(*(results(post, DATA, options, groups) for post in posts))


@pytest.mark.parametrize("groups", GROUPS)
def test_deletions_match_refits(backend, groups):
    basis = X + UNIT + Linear("x") * UNIT
    options = {
        "basis": basis,
        "y": "y",
        "weights": "w",
        "alpha": 0.7,
        "beta": 2,
        "intercept": False,
    }
    post = fitted("levels", DATA, options)
    x, y, w = (DATA[column].to_numpy() for column in ("x", "y", "w"))
    dummies = np.eye(24)[DATA["unit"]]
    features, prior = np.column_stack([x, dummies, x[:, None] * dummies]), np.r_[0, [0.35] * 48]

    def refit(kept):
        weighted = features.T * (w * kept)
        return np.linalg.solve(weighted @ features + np.diag(prior), weighted @ y)

    labels, codes = np.unique(DATA[groups], return_inverse=True)
    coef = np.array([refit(codes != group) for group in range(len(labels))])
    without = eqk.leave_group_out(post, DATA, "y", groups, weights="w")
    assert_allclose(without.coef, coef, atol=1e-9)
    assert_allclose(without.prediction, (features * coef[codes]).sum(axis=1), atol=1e-9)
    errors = eqk.infer(post, DATA, "y", of="x", groups=groups, weights="w", errors="CR3")
    variance = np.square(coef[:, 0] - refit(1)[0]).sum()
    if DATA.groupby("unit")[groups].nunique().max() > 1:  # the effects are not nested
        gains = np.linalg.inv(features.T * w @ features + np.diag(prior))[0]
        variance += prior @ gains**2 / 2
    assert_allclose(errors.std, np.sqrt(variance), rtol=1e-9)


@pytest.mark.parametrize("name", ["two ways", "flat slopes", "random slopes"])
def test_a_stream_in_small_batches_with_rows_that_do_not_count(monkeypatch, name):
    data = panel(900)
    data.loc[20:40, "w"], data.loc[50:55, "x"] = 0, np.nan
    data.loc[data["unit"] == 9, "w"] *= data["year"] == 1
    options = MODELS[name] | {"weights": "w", "missing": "drop"}
    levels, dense = (fitted(form, data, options) for form in ("levels", "dense"))
    expected = [results(dense, data, options, groups) for groups in GROUPS]
    for module in (census, pile):
        monkeypatch.setattr(module, "BATCH_BYTES", 2000)
    monkeypatch.setattr(pile, "_SLACK_BYTES", 0)
    for groups, theirs in zip(GROUPS, expected, strict=True):
        for source in (data, lambda: (data[i : i + 300] for i in range(0, 900, 300))):
            assert_same(results(levels, source, options, groups), theirs)


@pytest.mark.parametrize("kind", ["jackknife", "sandwich"])
def test_a_small_robust_covariance_matches_the_dense_form(kind):
    posts = [fitted(form, DATA, MODELS["flat"]) for form in ("levels", "dense")]
    ours, theirs = (eqk.robust_covariance(p, DATA, "y", groups="year", kind=kind) for p in posts)
    assert_allclose(ours, theirs, atol=1e-9)


def test_only_what_is_groups_by_levels_is_refused(monkeypatch):
    rng, unit = np.random.default_rng(0), np.arange(60_000) // 3
    x, y = rng.normal(size=(2, len(unit)))
    data = pd.DataFrame({"unit": unit, "year": np.arange(len(unit)) % 3, "x": x, "y": y})
    post = eqk.fit(data, "y", basis=X + flat("unit"))
    monkeypatch.setattr(machine, "available_memory", lambda: 1 << 30)
    without = pickle.loads(pickle.dumps(eqk.leave_group_out(post, data, "y", "unit")))
    assert "20,000 groups" in repr(without)
    assert np.isnan(without.prediction).all()
    with pytest.raises(MemoryError, match="infer"):
        without.coef  # noqa: B018
    with pytest.raises(MemoryError, match="infer"):
        eqk.robust_covariance(post, lambda: pytest.fail("read"), "y", groups="unit")

    def slope(years):
        a, b = (v.reshape(-1, 3)[:, years] for v in (x, y))
        a = a - a.mean(axis=1, keepdims=True)
        return (a * b).sum() / (a * a).sum()

    slopes = [slope(years) for years in ([1, 2], [0, 2], [0, 1])]
    assert_allclose(eqk.leave_group_out(post, data, "y", "year").coef[:, 0], slopes, atol=1e-10)


@pytest.mark.parametrize("weight", [1, 0.1])
def test_a_level_of_very_many_rows_is_still_seen_to_be_emptied(weight):
    data = panel(600_000, 6).assign(w=weight)
    post = fitted("levels", data, {"basis": X + flat("big"), "y": "y", "weights": "w"})
    without = eqk.leave_group_out(post, data, "y", "big", weights="w")
    assert np.array_equal(np.isnan(without.coef[:, -2:]), [[1, 1], [1, 0], [0, 1]])
    assert np.isnan(without.prediction).all()


@pytest.mark.parametrize("groups", GROUPS)
def test_dask_gives_the_deletions_of_the_table(groups):
    partitions = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=3)
    options = MODELS["random"]
    post = fitted("levels", DATA, options)
    assert_same(results(post, partitions, options, groups), results(post, DATA, options, groups))
