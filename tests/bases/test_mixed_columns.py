"""Columns whose values do not all mean the same, and lists of dicts at their edges."""

import datetime as dt

import numpy as np
import pytest

import eqk

pd = pytest.importorskip("pandas")

ROW = np.arange(600)
Y = ROW % 3 + np.random.default_rng(0).normal(size=600)
MONTHS = pd.Series(pd.period_range("2020-01", periods=3, freq="M")[ROW % 3])
TIMES = pd.Series(pd.date_range("2024-01-01", periods=600, freq="7h", tz="Europe/Berlin"))


def test_periods_of_another_frequency_are_refused():
    post = eqk.fit({"m": MONTHS, "y": Y}, "y ~ re(m)")
    days = {"m": MONTHS.dt.asfreq("D"), "y": Y}
    for call in (post.predict, lambda rows: eqk.update(post, rows)):
        with pytest.raises(TypeError, match="another type"):
            call(days)


@pytest.mark.parametrize("column", [MONTHS, pd.IntervalIndex.from_breaks(range(4))[ROW % 3]])
def test_periods_and_intervals_in_dicts_are_levels(column):
    table = pd.DataFrame({"m": column, "y": Y})
    post = eqk.fit(table.to_dict("records"), "y ~ m")
    assert np.allclose(post.predict(table), table.groupby("m").y.transform("mean"))


def test_a_cycle_is_fitted_on_one_clock_and_used_on_any():
    table, formula = pd.DataFrame({"t": TIMES, "y": Y}), "y ~ s(t, period=1)"
    offsets = {"t": [dt.datetime.fromisoformat(t.isoformat()) for t in TIMES], "y": Y}
    post = eqk.fit(table, formula)
    for rows in (offsets, [table[:10], table[10:].assign(t=TIMES.dt.tz_convert("UTC"))]):
        with pytest.raises(ValueError, match="Convert the column to one zone"):
            eqk.fit(rows, formula)
        assert np.allclose(post.predict(rows), post.predict(table))
        assert np.allclose(eqk.update(post, rows).coef, eqk.update(post, table).coef)
        assert np.allclose(eqk.fit(rows, "y ~ t").coef, eqk.fit(table, "y ~ t").coef)


def digits(count, cells=()):
    return {"v": [*cells, *map(str, ROW[len(cells) :] % count)], "y": Y}


def test_censored_cells_are_refused_but_an_open_class_is_a_level():
    for rows in (digits(99, ["<1", "<2", "<3", "<5"]), digits(3, ["<0.1"])):
        with pytest.raises(ValueError, match=r"'<.*' in row 0"):
            eqk.fit(rows, "y ~ v")
    for word in ("3+", ">2"):
        assert f"v[{word}]" in eqk.fit(digits(3, [word] * 50), "y ~ v").feature_names


@pytest.mark.parametrize("cell", ["?", "1.0"])
def test_an_update_refuses_the_text_that_a_fit_does(cell):
    row = {"v": cell, "y": 1.0}
    with pytest.raises(ValueError, match="column to numbers"):
        eqk.update(eqk.fit(digits(9), "y ~ v"), row)
    assert eqk.update(eqk.fit(digits(9), "y ~ C(v)"), row).n_rows == 601


@pytest.mark.parametrize("y", ["y", "log(w) ~ t + m", ["y", "z"]], ids=str)
def test_an_empty_list_is_an_empty_table(y):
    table = {"t": TIMES, "m": MONTHS, "e": np.c_[ROW % 5, ROW % 7], "w": 1 + ROW % 2, "y": Y}
    post = eqk.fit({**table, "z": np.sin(ROW)}, y, weights="w")
    assert len(post.predict([])) == 0
    assert np.allclose(eqk.update(post, []).coef, post.coef)
