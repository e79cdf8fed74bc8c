"""Every question to a posterior by level has the answer that the dense form gives."""

import functools
import pickle
import warnings

import numpy as np
import pytest
from dense_model import assert_close
from level_models import MODELS, form_of, in_form, panel

import eqk

TABLE = panel(200)
SEEN = TABLE[:12]
UNSEEN = SEEN.assign(
    unit=np.where(SEEN.index % 2, SEEN.unit, 90 + SEEN.index % 4),
    name=np.where(SEEN.index % 2, SEEN.name, "new"),
    big=np.where(SEEN.index % 2, SEEN.big, 90),
)
NAMES = [
    "two ways",
    "flat alone, no intercept",
    "random",
    "random slopes",
    "flat slopes",
    "targets",
    "absorbed",
    "disconnected",
    "slopes of one row",
    "a listed level without rows",
]


@functools.cache
def fitted(name, form):
    with in_form(form), warnings.catch_warnings():
        warnings.simplefilter("ignore", eqk.RankWarning)
        post = eqk.fit(TABLE, **MODELS[name])
    assert form_of(post) == form
    return post


def fields(result, names):
    return [getattr(result, name) for name in names.split()]


def predicted(post, rows):
    return [post.predict(rows), *fields(post.predictive(rows), "mean std latent_std")]


def category(post):
    return next(c for c in ("unit", "name", "big") if f"{c}[" in " ".join(post.feature_names))


def some_levels(post):
    return [name for name in post.feature_names if category(post) in name][3::7]


def difference(post):
    return post.contrast(TABLE[20:60], TABLE[60:90])


def inferred(post, *rows, **options):
    names = [name for name in post.feature_names if name in ("x", "ever")]
    of = [*names, *some_levels(post), difference(post)]
    return fields(eqk.infer(post, *rows, of=of, **options), "estimate covariance df")


def balanced(post, **rows):
    table = eqk.balance(post, difference(post), TABLE, by="ever", columns=["x", "t"], **rows)
    return [table.select_dtypes("number").to_numpy()]


def deleted(post, **rows):
    found = eqk.influential_set(post, TABLE[30:31], TABLE, most=8, **rows)
    return [found.path]  # the two rows of a level may tie, so the index could differ


CALLS = {
    "unseen levels": lambda post, **_: predicted(post, UNSEEN),
    "term": lambda post, **_: predicted(post, post.term(category(post), SEEN)),
    "term, unseen": lambda post, **_: predicted(post, post.term(category(post), UNSEEN)),
    "last term": lambda post, **_: predicted(post, post.term(len(post.basis.terms) - 1, SEEN)),
    "contrast of terms": lambda post, **_: predicted(
        post, post.contrast(post.term(0, TABLE[20:30]), post.term(0, TABLE[30:40]))
    ),
    "contrast, unseen": lambda post, **_: predicted(post, post.contrast(UNSEEN, SEEN)),
    "coefficient": lambda post, **_: predicted(post, post.contrast(coef=some_levels(post)[0])),
    "diagnose": lambda post, **rows: fields(
        eqk.diagnose(post, TABLE, **rows), "leverage residual loo_residual cooks_distance"
    ),
    "infer": lambda post, **_: inferred(post),
    "infer, unseen": lambda post, **_: fields(eqk.infer(post, of=UNSEEN), "estimate covariance"),
    "HC1": lambda post, **rows: inferred(post, TABLE, **rows),
    "HC3": lambda post, **rows: inferred(post, TABLE, errors="HC3", **rows),
    "CR1, nested": lambda post, **rows: inferred(post, TABLE, groups="unit", **rows),
    "CR1, across": lambda post, **rows: inferred(post, TABLE, groups="year", **rows),
    "two-way": lambda post, **rows: inferred(post, TABLE, groups=["unit", "year"], **rows),
    "balance": balanced,
    "influential_set": deleted,
    "calibrate": lambda post, **rows: eqk.calibrate(post, TABLE, **rows).interval(SEEN, 0.8),
    "jackknife_plus": lambda post, **rows: eqk.jackknife_plus(post, SEEN, TABLE, **rows),
    "jackknife_plus, unseen": lambda post, **rows: eqk.jackknife_plus(post, UNSEEN, TABLE, **rows),
}


def outcome(call, name, form):
    """Return a call's arrays, the kinds of its warnings, and its refusal."""
    post, arrays, refusal = fitted(name, form), [], None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            arrays = CALLS[call](post, weights=MODELS[name].get("weights"))
        except ValueError as error:
            refusal = str(error)
    return arrays, {warning.category for warning in caught}, refusal


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("call", CALLS)
def test_a_call(call, name):
    (found, *ours), (expected, *dense) = (outcome(call, name, form) for form in ("levels", "dense"))
    assert ours == dense
    # Only a flat prior has no answer for an unseen level, and only several targets need a choice.
    assert expected or ("unseen" in call and "random" not in name) or name == "targets", dense
    for a, b in zip(found, expected, strict=True):
        assert_close(a, b, 1e-8)


@pytest.mark.parametrize(
    ("name", "rows"), [("two ways", SEEN), ("flat slopes", SEEN), ("random slopes", UNSEEN)]
)
def test_draws_have_the_covariance(backend, name, rows):
    count, dense = 20_000, fitted(name, "dense")
    draws = fitted(name, "levels").sample(rows, count, seed=0) - dense.predict(rows)
    expected = np.asarray(dense.covariance(rows))
    stds = np.sqrt(expected.diagonal())
    gaps = (draws.T @ draws / count - expected) / np.outer(stds, stds)
    assert np.abs(gaps).max() < 5 * np.sqrt(2 / count)  # five standard errors of a variance


@pytest.mark.filterwarnings("ignore::eqk.RankWarning", "ignore::eqk.EvidenceWarning")
@pytest.mark.parametrize("name", NAMES)
def test_a_copy_is_the_same(name, tmp_path):
    post = fitted(name, "levels")
    eqk.save(post, tmp_path / "post")
    options = {k: v for k, v in MODELS[name].items() if k in ("alpha", "beta", "intercept")}
    with in_form("levels"):
        refitted = eqk.fit(eqk.load(tmp_path / "post").moments, **options)
    for copy in (eqk.load(tmp_path / "post"), pickle.loads(pickle.dumps(post)), refitted):
        assert form_of(copy) == "levels"
        assert copy.summary() == post.summary()
        for a, b in zip(predicted(copy, SEEN), predicted(post, SEEN), strict=True):
            assert_close(a, b, 1e-12)
        assert_close(inferred(copy)[1], inferred(post)[1], 1e-12)
