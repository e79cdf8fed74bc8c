"""Inputs on which other fitters of generalised models go wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk
from eqk._forms import choose

pd = pytest.importorskip("pandas")
pytestmark = pytest.mark.usefixtures("backend")


def table(**columns):
    return pd.DataFrame({name: np.asarray(values) for name, values in columns.items()})


def test_a_dummy_on_the_zeros_has_no_estimate():
    rows = table(y=[1, 2, 3, 4, 6, 8, 0, 0, 0], x=[0, 0, 0, 1, 1, 1, 0, 1, 1], s=[0] * 6 + [1] * 3)
    with pytest.warns(eqk.RankWarning, match="'s' cannot be estimated.*prior"):
        post = eqk.fit(rows, "y ~ x + s", family="poisson")
    with pytest.warns(eqk.RankWarning, match="'s', since rows are separated.*prior"):
        found = eqk.infer(post)
    assert_allclose(found.estimate, [np.log(2), np.log(3), np.nan])
    assert_allclose(found.std[1], 0.47140, atol=1e-5)
    assert (post.n_rows, post.n_separated) == (6, 3)
    assert_allclose(post.predict(rows), [2, 2, 2, 6, 6, 6, 0, 0, 0])
    assert "separated rows, fitted only in the limit: 3" in post.summary()


@pytest.mark.filterwarnings("ignore::eqk.RankWarning")
@pytest.mark.parametrize("eliminated", [400, 2], ids=["dense", "levels"])
@pytest.mark.parametrize("number", range(1, 19))
def test_the_separated_rows_are_those_of_ppmlhdfe(number, eliminated, reference_data, monkeypatch):
    monkeypatch.setattr(choose, "LEAST_ELIMINATED", eliminated)
    rows = pd.read_csv(reference_data / "separation" / f"{number:02}.csv")
    slopes, ids = ([c for c in rows if c.startswith(start)] for start in ("x", "id"))
    formula = "y ~ " + " | ".join(filter(None, [" + ".join(slopes) or "1", " + ".join(ids)]))
    post = eqk.fit(rows, formula, family="poisson")
    assert (post.predict(rows, scale="link") == -np.inf).tolist() == (rows.separated == 1).tolist()
    assert post.n_separated == rows.separated.sum()
    rest = rows[rows.separated == 0]
    assert_allclose(
        post.predict(rest), eqk.fit(rest, formula, family="poisson").predict(rest), 1e-6
    )


@pytest.mark.parametrize("term", ["x", "s(x, size=5)"])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_a_threshold_with_a_tie_has_no_finite_slope(term, link):
    rows = table(x=[1, 2, 3, 3, 4, 5], y=[0, 0, 0, 1, 1, 1])
    with pytest.warns(eqk.RankWarning, match="cannot be estimated"):
        post = eqk.fit(rows, f"y ~ {term}", family=eqk.family.Binomial(link=link))
    assert post.n_separated == 4
    assert_allclose(post.predict(rows), [0, 0, 0.5, 0.5, 1, 1])


def test_complete_separation_is_refused_and_a_prior_mends_it():
    rows = table(x=[1, 2, 3, 4, 5, 6], y=[0, 0, 0, 1, 1, 1])
    with pytest.raises(ValueError, match=r"separate the targets completely.*prior"):
        eqk.fit(rows, "y ~ x", family="binomial")
    assert eqk.fit(rows, "y ~ Linear(x)", alpha=1, family="binomial").coef > 0


def test_far_rows_that_are_fitted_well_are_not_separated():
    post = eqk.fit(
        table(x=[-100, 1, 2, 3, 4, 100], y=[0, 0, 1, 0, 1, 1]), "y ~ x", family="binomial"
    )
    assert_allclose([post.coef[0], post.coef_std[0]], [0.90818, 1.08519], atol=1e-5)
    assert (post.n_rows, post.n_separated) == (6, 0)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_the_targets_units_do_not_matter(unit):
    rows = table(x=range(6), y=unit * np.array([1, 0, 4, 9, 60, 400]))
    assert_allclose(eqk.fit(rows, "y ~ x", family="poisson").coef, 1.78946, atol=1e-5)


def test_large_counts_do_not_overflow():
    rows = table(x=[0, 0, 1000, 1000, 2000, 2000], y=[1, 3, 2e4, 4e4, 3e8, 5e8])
    post = eqk.fit(rows, "y ~ x", family="poisson")
    assert_allclose([post.intercept, *post.coef], [0.81090, 0.00949804], rtol=1e-5)


def test_a_query_has_its_own_exposure():
    rows = table(y=[2, 4, 30, 60], years=[1, 2, 10, 20], x=[0, 0, 1, 1])
    post = eqk.fit(rows, "y ~ x + offset(log(years))", family="poisson")
    assert_allclose(post.predict({"x": 1, "years": 100}), 300)


def test_counts_that_vary_little_get_the_poisson_fit():
    rng = np.random.default_rng(0)
    rows = table(x=(x := rng.random(200)), y=rng.binomial(10, 0.3 + 0.4 * x))
    post, plain = (eqk.fit(rows, "y ~ x", family=name) for name in ("negative_binomial", "poisson"))
    assert post.family.theta == np.inf
    assert_allclose([*post.coef, *post.coef_std], [*plain.coef, *plain.coef_std])
    assert_allclose(post.log_evidence, plain.log_evidence)


def test_a_gamma_of_small_shape_converges():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=400)
    rows = table(x=x, y=rng.gamma(0.05, np.exp(x) / 0.05))
    means = rows.groupby("x").y.mean().to_numpy()
    assert_allclose(eqk.fit(rows, "y ~ x", family="gamma").coef, np.log(means[1] / means[0]))


def test_a_flat_effect_for_each_pair_doubles_the_slope_and_is_warned_of():
    rng = np.random.default_rng(0)
    pair, x = np.repeat(np.arange(600), 2), np.tile([0, 1], 600)
    y = rng.random(1200) < 1 / (1 + np.exp(-x - rng.normal(size=600)[pair]))
    with pytest.warns(eqk.EvidenceWarning, match=r"re\(pair\)"):
        post = eqk.fit(table(y=y, x=x, pair=pair), "y ~ x | pair", family="binomial")
    rose, fell = np.sum(y[1::2] & ~y[::2]), np.sum(y[::2] & ~y[1::2])
    assert_allclose(post.coef[0], 2 * np.log(rose / fell))
    assert post.n_separated == 1200 - 2 * (rose + fell)


def test_a_variance_that_swings_with_the_mode_settles():
    g = np.repeat(np.arange(6), 8)
    y = np.where(np.arange(48) % 8 == 0, np.array([10, 13, 0, 14, 0, 8])[g], 0)
    post = eqk.fit({"y": y, "g": g, "treated": g % 2}, "y ~ treated + re(g)", family="poisson")
    assert_allclose([post.log_evidence, post.dof], [-109.7199122, 5.2268267], rtol=1e-6)  # mgcv's


def test_a_theta_that_falls_without_end_is_refused():
    """The rows weigh less than one together, so the intercept's room outgrows their likelihood."""
    x, y = np.linspace(0, 1, 20), np.arange(20) % 5
    with pytest.raises(ValueError, match="theta cannot be learnt"):
        eqk.fit(x, y, weights=np.full(20, 0.01), alpha=0, family="negative_binomial")


def test_yes_is_one_whatever_its_case():
    post = eqk.fit(table(y=["Yes", "no", "Yes", "Yes"]), "y ~ 1", family="binomial")
    assert_allclose(post.intercept, np.log(3))


def test_labels_without_a_family_are_told_of_it():
    with pytest.raises(ValueError, match='family="binomial"'):
        eqk.fit(table(y=["yes", "no", "yes"], x=[1, 2, 3]), "y ~ x")


@pytest.mark.parametrize(("terms", "name"), [("treated", "z"), ("treated + re(g)", "t")])
def test_only_a_random_effect_turns_z_into_t(terms, name):
    g = np.repeat(np.arange(6), 8)
    rows = table(y=np.array([1000, 1500, 700, 2000, 1200, 900])[g], g=g, treated=g % 2)
    post = eqk.fit(rows, f"y ~ {terms}", family="poisson")
    found = eqk.infer(post, of="treated")
    assert_allclose(found.df, np.inf if name == "z" else 4, rtol=1e-2)  # of six groups in two arms
    for text in (str(found), post.summary()):
        assert f" std {name} p " in " ".join(text.split())


def test_what_cannot_serve_each_step_is_refused_by_name():
    X, y = np.arange(6.0)[:, None], np.array([0, 1, 0, 1, 1, 0])
    with pytest.raises(ValueError, match=r"binomial fit takes one target.*Fit each alone"):
        eqk.fit(X, np.column_stack([y, 1 - y]), family="binomial")
    with pytest.raises(ValueError, match=r"poisson fit makes a pass for each step.*a function"):
        eqk.fit(iter([(X, y)]), family="poisson")


def test_a_family_of_ones_own_is_not_taken_for_the_gaussian():
    class Tweedie(eqk.family.Family):
        name, link = "tweedie", "log"

    rows = table(y=[1, 2, 4, 3], x=[0, 1, 2, 3])
    for call in (eqk.fit, eqk.accumulate):
        with pytest.raises(ValueError, match=r"family must be one of.*Tweedie"):
            call(rows, "y ~ x", family=Tweedie())
