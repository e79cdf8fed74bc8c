"""A table as people save it gives the clean result, or a message that names the cause."""

import numpy as np
import pytest
from formula_data import table

import eqk

DATA = table()


@pytest.mark.parametrize("mark", ["NA", ".", ""])
@pytest.mark.parametrize("formula", ["y ~ x | g", "y ~ x*g", "y ~ re(g)"])
def test_a_level_that_looks_like_a_missing_value_is_refused(mark, formula):
    data, words = DATA.assign(g=DATA.g.mask(DATA.index < 9, mark)), "looks like a missing value"
    with pytest.raises(ValueError, match=words):
        eqk.fit(data, formula, missing="drop")
    with pytest.raises(ValueError, match=words):
        eqk.update(eqk.fit(DATA, formula), data)
    eqk.fit(data, "y", basis=eqk.basis.Categorical("g", levels=[*"efgh", mark]))


def test_a_dot_over_wide_rows_is_refused_at_once():
    data = type(DATA)(np.random.default_rng(0).normal(size=(20, 501))).add_prefix("x")
    with pytest.raises(ValueError, match=r"500 bare columns.* 20 rows.* For a ridge"):
        eqk.fit(data, "x0 ~ .")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: eqk.fit(DATA.set_index(["g", "k"]), "y ~ x | g"), "reset_index"),
        (lambda: eqk.fit(DATA.set_index("x"), "y", basis=eqk.basis.Spline("x")), "reset_index"),
        (lambda: eqk.fit(DATA, "y ~ x | g").predict(DATA.set_index("g")), "reset_index"),
        (lambda: eqk.fit("y ~ x", DATA), "goes after the table"),
        (lambda: eqk.explain(eqk.fit(DATA, "y ~ x"), "x", DATA), r"contrast\(coef='x'\)"),
        (lambda: eqk.fit(DATA.astype({"p": str}), "log(p) ~ x"), "'p' holds labels"),
    ],
)
def test_a_natural_mistake_gets_its_remedy(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_the_term_that_leaves_no_rows_for_the_noise_is_named():
    with pytest.raises(ValueError, match=r"prior to Categorical\(z\), which has 50 features"):
        eqk.fit(DATA[:50].astype({"z": str}), "y ~ x + C(z)")


def test_a_summary_gives_random_effects_a_std_and_leaves_absorbed_ones_out():
    post = eqk.fit(DATA, "y ~ x + re(k, alpha=4) | g")
    assert ["Categorical(k)", "4", "0.5"] in map(str.split, post.summary().splitlines())
    assert "k[1]" in post.summary() and "g[f]" not in post.summary()
