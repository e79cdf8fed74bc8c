"""A model remembers what its columns held, and knows its levels after a cast."""

import datetime as dt

import numpy as np
import pytest
from dense_model import assert_close, assert_same_fit

import eqk
from eqk.basis import Categorical, Linear

pd = pytest.importorskip("pandas")

N = 120
rng = np.random.default_rng(0)
X, G = rng.normal(size=N), np.arange(N) % 3
Y = 2 * X + 3 * G + 0.1 * rng.normal(size=N)
DAYS = 19_000 + np.arange(N)
DATES = DAYS.astype("M8[D]").astype("M8[s]")
BY_LEVEL = Linear("x") + Categorical("g")


def rows(g):
    return pd.DataFrame({"x": X, "g": g, "y": Y})


def reloaded(post, tmp_path):
    eqk.save(post, tmp_path / "model.eqk")
    return eqk.load(tmp_path / "model.eqk")


@pytest.mark.parametrize(
    "names", [list("123"), [f"{n:03}" for n in range(30)], [f"shop {n}" for n in range(30)]]
)
def test_ordinary_categories_are_quiet(names):
    assert len(eqk.fit(rows(np.resize(names, N)), "y").coef) == 1 + len(names)


def test_levels_that_look_alike_may_be_listed():
    names = ["Lima", "Oslo", "oslo "]
    post = eqk.fit(rows(np.array(names)[G]), "y", basis=Categorical("g", levels=names))
    assert post.basis.levels == tuple(names)


def test_text_for_integer_levels_is_refused_by_every_call():
    numbers, text = rows(G), rows(G.astype(str))
    post = eqk.fit(numbers, "y", basis=BY_LEVEL)
    for call in (
        lambda: post.predict(text),
        lambda: post.kernel(text).diagonal(),
        lambda: eqk.update(post, text, "y"),
        lambda: eqk.fit(iter([numbers, text]), "y", basis=BY_LEVEL),
        lambda: post.moments + eqk.accumulate(text, "y", basis=BY_LEVEL),
    ):
        with pytest.raises(TypeError, match=r"'g'.*'0', but its levels are of another type"):
            call()


def test_epoch_integers_do_not_pass_for_dates(tmp_path, backend):
    post = reloaded(eqk.fit(rows(DATES), "y", alpha=0), tmp_path)
    seconds = DATES.astype(np.int64)
    with pytest.raises(TypeError, match=r"'g'.*1641600000.*times"):
        post.predict(np.c_[X, seconds])
    for call in (post.predict, lambda table: eqk.update(post, table, "y")):
        with pytest.raises(TypeError, match=r"'g'.*holds numbers.*times"):
            call(rows(seconds))
    with pytest.raises(TypeError, match=r"'g'.*durations"):
        post.predict(rows(DATES - DATES[0]))
    with pytest.raises(TypeError, match="'g' of a batch"):
        eqk.fit(iter([rows(seconds), rows(DATES)]), "y", alpha=0)


def test_only_an_array_may_hold_days_for_dates():
    post, by_day = (eqk.fit(rows(g), "y", alpha=0) for g in (DATES, DAYS))
    assert_close(post.predict(np.c_[X, DAYS]), post.predict(rows(DATES)))
    for model, g in [(post, DAYS), (by_day, DATES)]:
        with pytest.raises(TypeError, match=r"'g'.*another type"):
            model.predict(rows(g))
    with pytest.raises(TypeError, match=r"'g'.*another type"):
        post.moments + by_day.moments


TENTHS, IDS = np.array([0.1, 0.3, 0.7]), 2**60 + 1 + 4096 * np.arange(3)
CASTS = {
    "float32": (TENTHS, TENTHS.astype(np.float32)),
    "float32 and back": (TENTHS, TENTHS.astype(np.float32).astype(np.float64)),
    "thirds": (np.arange(3) / 3, np.arange(3, dtype=np.float32) / 3),
    "arithmetic": (TENTHS, 0.1 * np.array([1, 3, 7])),
    "integers": (np.arange(3), np.arange(3.0)),
    "dates": (DATES[:3], np.array([dt.date(2022, 1, day) for day in (8, 9, 10)])),
}


@pytest.mark.parametrize("step", [1, -1], ids=["forth", "back"])
@pytest.mark.parametrize("name", CASTS)
def test_a_cast_makes_no_new_level(name, step):
    first, second = (rows(levels[G]) for levels in CASTS[name][::step])
    post = eqk.fit(first, "y", basis=BY_LEVEL)
    twice = eqk.update(post, first, "y")
    assert_close(post.predict(second), post.predict(first))
    assert_same_fit(eqk.update(post, second, "y"), twice)
    assert_same_fit(eqk.fit(post.moments + eqk.accumulate(second, "y", basis=BY_LEVEL)), twice)


def test_batches_may_differ_in_their_floats():
    batches = [rows(TENTHS[G]), rows(TENTHS.astype(np.float32)[G])]
    assert eqk.fit(iter(batches), "y", basis=BY_LEVEL).basis.terms[1].levels == (0.1, 0.3, 0.7)


def test_neighbouring_integers_are_new_levels():
    post = eqk.update(eqk.fit(rows(IDS[G]), "y", basis=BY_LEVEL), rows(IDS[G] - 1), "y")
    assert len(post.basis.terms[1].levels) == 6


PANDAS_LEVELS = {
    "cut": lambda: pd.cut(X, [-np.inf, 0, 0.5, np.inf]),
    "integer cut": lambda: pd.cut(G, [0, 1, 3], right=False),
    "dates cut": lambda: pd.cut(pd.Series(DATES).dt.tz_localize("Asia/Tokyo"), 3),
    "durations cut": lambda: pd.cut(DATES - DATES[0], 3),
    "periods": lambda: pd.Series(DATES).dt.to_period("M"),
}


@pytest.mark.parametrize("name", PANDAS_LEVELS)
def test_intervals_and_periods_are_saved(name, tmp_path):
    table = rows(PANDAS_LEVELS[name]())
    post = eqk.fit(table, "y")
    loaded = reloaded(post, tmp_path)
    assert loaded.feature_names == post.feature_names
    assert np.array_equal(loaded.predict(table), post.predict(table))
