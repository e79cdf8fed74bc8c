"""HAC errors, against the package sandwich's and against dense formulas; and what a period is."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk
from eqk._inference.errors import clusters

DATA = Path(__file__).parents[1] / "data"
PEER = json.loads((DATA / "robust_errors.json").read_text())
READ = np.genfromtxt(DATA / "glm_panel.csv", delimiter=",", names=True)
PANEL = {name: READ[name] for name in READ.dtype.names}

LARGE = (READ["unit"][:, None] == READ["unit"]).sum(axis=1) > 1  # rows that are not alone

RNG = np.random.default_rng(0)
STEPS = RNG.permutation(np.delete(np.arange(70), [3, 4, 20, 41, 42, 43, 44, 45, 60, 62]))
SERIES = {"x": RNG.normal(size=60), "y": RNG.normal(size=60)}


@pytest.fixture(scope="module")
def post():
    return eqk.fit(SERIES, "y ~ x")


@pytest.mark.parametrize("case", PEER["NeweyWest"])
def test_one_series_is_newey_and_wests(case):
    post = eqk.fit(PANEL, case["eqk"], weights=case["weights"], family=case["family"])
    order = np.random.default_rng(1).permutation(len(READ))
    shuffled = {name: column[order] for name, column in PANEL.items()}
    est = eqk.infer(post, shuffled, errors="HAC", time=order, lags=case["lags"])
    assert_allclose(est.std**2, case["covariance"][::4], 1e-8)
    assert_allclose(est.covariance.ravel(), case["covariance"], atol=1e-8 * est.std.min() ** 2)
    assert est.df == pytest.approx(len(READ) - 3 if case["family"] == "gaussian" else np.inf)


def test_a_panel_is_driscoll_and_kraays(form):
    kept = {name: column[LARGE] for name, column in PANEL.items()}
    post, rows = form.fit(kept, "amount ~ treated + x | unit"), form.rows(kept)
    once = ({name: column[start::3] for name, column in rows.items()} for start in range(3))
    for X in (rows, once):
        est = eqk.infer(post, X, of=["treated", "x"], time="year", lags=2)
        assert_allclose(est.covariance.ravel(), PEER["vcovPL"], 1e-8)
        assert est.df == len(np.unique(kept["year"])) - 1


def dense(lags):
    X = np.column_stack([np.ones(60), SERIES["x"]])
    smoother = np.linalg.pinv(X)
    scores = smoother * (SERIES["y"] - X @ smoother @ SERIES["y"])
    window = np.maximum(0, 1 - np.abs(STEPS[:, None] - STEPS) / (lags + 1))
    return scores @ window @ scores.T * 60 / 58


def test_it_needs_no_room_for_a_period_to_each_row(post, monkeypatch):
    monkeypatch.setattr(clusters, "fits", lambda size: False)
    assert_allclose(eqk.infer(post, SERIES, time=STEPS, lags=4).covariance, dense(4), 1e-10)


def months(steps):
    return (np.datetime64("1999-11") + steps).astype("M8[D]")


TIMES = {
    "integers": (STEPS - 30, ""),
    "whole floats": (STEPS + 1950.0, ""),
    "days": (np.datetime64("2020-02-01") + STEPS, " of 1 day"),
    "Python's dates": ((np.datetime64("2020-02-01") + STEPS).tolist(), " of 1 day"),
    "weekdays": (np.busday_offset("2020-02-05", STEPS), " of 1 weekday"),
    "weeks": (np.datetime64("2020-02-01") + 7 * STEPS, " of 1 week"),
    "four weeks": (np.datetime64("2020-02-01") + 28 * STEPS, " of 28 days"),
    "months": (months(STEPS), " of 1 month"),
    "ends of months": (months(STEPS) - 1, " of 1 month"),
    "last weekdays": (np.busday_offset(months(STEPS) - 1, 0, "backward"), " of 1 month"),
    "quarters": (months(3 * STEPS), " of 1 quarter"),
    "years": (months(12 * STEPS), " of 1 year"),
    "minutes": (np.datetime64("2020-02-01T23:00") + 5 * STEPS, " of 5 minutes"),
    "durations": (STEPS.astype("m8[h]"), " of 1 hour"),
    "times of day": ([dt.time(*divmod(step, 60)) for step in STEPS.tolist()], " of 1 minute"),
}


@pytest.mark.parametrize("name", TIMES)
def test_a_lag_is_a_distance_in_periods(post, name):
    time, length = TIMES[name]
    est = eqk.infer(post, SERIES, time=time, lags=4)
    assert_allclose(est.covariance, dense(4), 1e-10)
    assert f"(HAC, 4 lags{length})" in str(est)


@pytest.mark.parametrize("step", ["h", "D", "B", "W", "MS", "QE", "YS"])
def test_the_times_of_pandas(post, step):
    pd = pytest.importorskip("pandas")
    times = [pd.date_range("2021-03-27", periods=70, freq=step, tz="Europe/Paris")]
    if step != "B":
        times.append(pd.period_range("2021-03-27", periods=70, freq=step[0]))
    for own in times:
        est = eqk.infer(post, pd.DataFrame(SERIES | {"t": own[STEPS]}), time="t", lags=3)
        assert_allclose(est.covariance, dense(3), 1e-10)


SECONDS = np.append([0, 1], RNG.integers(10**7, size=58))
REFUSED = [
    ({"time": STEPS}, "needs lags"),
    ({"lags": 2}, "needs time"),
    ({"errors": "HAC"}, "needs time"),
    ({"time": STEPS, "lags": -1}, "lags must"),
    ({"time": STEPS, "lags": 70}, "spans only 70 periods"),
    ({"time": STEPS, "lags": 2, "errors": "HC1"}, "go with errors"),
    ({"time": STEPS, "lags": 2, "groups": STEPS}, "takes no groups"),
    ({"time": 0 * STEPS, "lags": 0}, "at least two periods"),
    ({"time": STEPS / 4, "lags": 2}, r"whole numbers, dates or times, but has \d+\.[257]"),
    ({"time": STEPS.astype(str), "lags": 2}, "whole numbers, dates or times"),
    ({"time": np.where(STEPS == 9, np.nan, STEPS), "lags": 2}, "time has a missing value"),
    ({"time": 5 * STEPS, "lags": 2}, "multiples of 5"),
    ({"time": 201901 + STEPS // 12 * 100 + STEPS % 12, "lags": 2}, "written as numbers"),
    ({"time": SECONDS.astype("M8[s]"), "lags": 2}, "no regular period"),
    ({"time": np.append(months(STEPS[1:]), months(0) + 1), "lags": 2}, "no regular period"),
]


@pytest.mark.parametrize(("options", "message"), REFUSED)
def test_refusals(post, options, message):
    with pytest.raises(ValueError, match=message):
        eqk.infer(post, SERIES, **options)


def test_an_event_of_one_period_gives_no_number():
    table = PANEL | {"event": 1.0 * (PANEL["year"] == 4)}
    post = eqk.fit(table, "amount ~ event + x")
    with pytest.warns(eqk.RankWarning, match="rests on one period"):
        est = eqk.infer(post, table, of=["event", "x"], time="year", lags=1)
    assert np.isnan(est.std).tolist() == [True, False]
