"""A model remembers the zone of its times, and its cycles follow that zone's clock."""

import datetime as dt
import json
import zipfile
import zoneinfo

import numpy as np
import pytest
from table_sources import SOURCES, pd, source_of

import eqk
from eqk.basis import Categorical, Fourier, Linear, Spline

TIMES = pd.Series(pd.date_range("2024-01-01", "2024-12-31", freq="7h", tz="Europe/Berlin"))
N = len(TIMES)
rng = np.random.default_rng(0)
CLOCK = TIMES.dt.hour.to_numpy() / 24
DAYS = (TIMES - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy() / 86_400
Y = 5 * np.sin(2 * np.pi * CLOCK) + 0.01 * (DAYS - DAYS[0]) + 0.1 * rng.normal(size=N)
TABLE = pd.DataFrame({"t": TIMES, "g": np.arange(N) % 2, "y": Y})
NAIVE = TABLE.assign(t=TIMES.dt.tz_localize(None))
TOKYO = TABLE.assign(t=TIMES.dt.tz_convert("Asia/Tokyo"))
DAILY = Linear("t") + Fourier("t", period=1, order=1)


def least_squares(clock):
    angles = 2 * np.pi * clock
    design = np.c_[np.ones(N), DAYS - DAYS[0], np.sin(angles), np.cos(angles)]
    return design @ np.linalg.lstsq(design, Y, rcond=None)[0]


@pytest.mark.parametrize("kind", SOURCES)
def test_a_cycle_follows_the_local_clock_and_a_trend_the_instants(kind, tmp_path):
    rows = source_of(kind, TABLE, tmp_path)
    if kind == "duckdb":  # which shows times in the zone of its connection
        connection = pytest.importorskip("duckdb").connect()
        connection.execute("SET TimeZone = 'Europe/Berlin'")
        rows = connection.from_df(TABLE)
    eqk.save(eqk.fit(rows, "y", basis=DAILY, alpha=0), tmp_path / "model.eqk")
    post = eqk.load(tmp_path / "model.eqk")
    for query in (TABLE, TOKYO, source_of(kind, TOKYO, tmp_path)):
        assert np.allclose(np.asarray(post.predict(query)), least_squares(CLOCK), atol=1e-6)
    with pytest.raises(TypeError, match=r"'t'.*without a zone.*Europe/Berlin"):
        post.predict(source_of(kind, NAIVE, tmp_path))


@pytest.mark.parametrize("levels", [2, 400])
@pytest.mark.parametrize("cycle", [Fourier("t", period=7), Spline("t", period=1, size=6)], ids=repr)
def test_cycles_in_products_are_those_of_the_naive_clock(cycle, levels, backend):
    basis, g = cycle + cycle * Categorical("g"), np.arange(N) % levels
    if levels > 2 and isinstance(cycle, Spline):
        basis = cycle + Categorical("g")
    zoned, naive = TABLE.assign(g=g), NAIVE.assign(g=g)
    post, expected = (eqk.fit(t, "y", basis=basis, alpha=1, beta=1) for t in (zoned, naive))
    assert np.allclose(post.predict(zoned), expected.predict(naive), atol=1e-6)


def require_zone(zone):
    try:
        pd.Timestamp("2011-01-01", tz=zone)
    except AttributeError:
        pytest.skip("this pandas cannot read the system's zone files through dateutil")


@pytest.mark.parametrize(
    "zone", ["dateutil/America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia", "-03:30", "UTC"]
)
def test_the_clock_is_right_on_both_sides_of_each_change(zone):
    require_zone(zone)
    times = pd.Series(pd.date_range("2011-01-01", "2012-06-01", freq="30min", tz=zone))
    cycle = Fourier("t", period=7, order=1)
    expected = cycle(pd.DataFrame({"t": times.dt.tz_localize(None)}))
    assert np.allclose(cycle(pd.DataFrame({"t": times})), expected, atol=1e-9)


def test_updates_keep_the_clock_and_moments_on_two_clocks_are_refused():
    first = eqk.fit(TABLE[:500], "y", basis=DAILY, alpha=0)
    assert np.allclose(eqk.update(first, TOKYO[500:]).predict(TABLE), least_squares(CLOCK))
    with pytest.raises(ValueError, match=r"Europe/Berlin.*Asia/Tokyo"):
        first.moments + eqk.accumulate(TOKYO, "y", basis=DAILY)
    trends = [eqk.accumulate(table, "y", basis=Linear("t")) for table in (TABLE, TOKYO)]
    assert sum(trends).n_rows == 2 * N


@pytest.mark.parametrize("basis", [DAILY, Categorical("t")], ids=["numbers", "levels"])
@pytest.mark.parametrize("step", [1, -1])
def test_zoned_and_naive_times_never_stand_for_each_other(basis, step):
    first, second = [TABLE[:40], NAIVE[:40]][::step]
    post = eqk.fit(first, "y", basis=basis, beta=1)
    for call in (
        lambda: post.predict(second),
        lambda: post.predict(second.iloc[0]),
        lambda: post.predict(second[["t"]].to_numpy()),
        lambda: post.predict({"t": second.t[0].to_pydatetime()}),
        lambda: eqk.update(post, second),
        lambda: post.moments + eqk.accumulate(second, "y", basis=basis),
        lambda: eqk.fit(iter([first, second]), "y", basis=basis),
    ):
        with pytest.raises(TypeError, match="without a zone"):
            call()


def test_objects_with_a_zone_and_without_are_refused():
    noon = dt.datetime(2024, 6, 1, 12)
    times = [noon, noon.replace(tzinfo=zoneinfo.ZoneInfo("Europe/Berlin"))]
    with pytest.raises(TypeError, match="with a zone and without"):
        eqk.accumulate({"t": times, "y": [1, 2]}, "y")


def test_a_file_without_zones_keeps_its_cycles_on_utc(tmp_path):
    utc = TABLE.assign(t=TIMES.dt.tz_convert("UTC"))
    eqk.save(eqk.fit(utc, "y", basis=DAILY, alpha=0), tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        header = json.loads(new.read("header.json"))
        del header["basis"]["kinds"]["zones"]
        for name in new.namelist():
            old.writestr(name, json.dumps(header) if name == "header.json" else new.read(name))
    post = eqk.load(tmp_path / "old")
    for model in (post, eqk.update(post, TABLE)):
        for query in (TABLE, utc.assign(t=utc.t.dt.tz_localize(None))):
            assert np.allclose(model.predict(query), least_squares(DAYS % 1), atol=1e-6)
    with pytest.raises(ValueError, match=r"UTC.*Europe/Berlin"):
        post.moments + eqk.accumulate(TABLE, "y", basis=DAILY)


def test_a_drawn_cycle_is_on_the_local_clock():
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib.figure import Figure

    from eqk import plot

    post, axes = eqk.fit(TABLE, "y", basis=Linear("t") + Spline("t", period=1)), Figure().subplots()
    plot.term(post, 1, ax=axes)
    x, y = axes.lines[0].get_data()
    assert np.allclose(y, 5 * np.sin(2 * np.pi * x), atol=0.1)


@pytest.mark.parametrize("zone", ["dateutil/Europe/Berlin", "+05:30", "dateutil/UTC"])
def test_intervals_of_times_in_any_zone_are_saved(zone, tmp_path):
    require_zone(zone)
    table = TABLE.assign(t=pd.cut(TIMES.dt.tz_convert(zone), 3))
    post = eqk.fit(table, "y")
    eqk.save(post, tmp_path / "model.eqk")
    loaded = eqk.load(tmp_path / "model.eqk")
    assert loaded.feature_names == post.feature_names
    assert np.array_equal(loaded.predict(table), post.predict(table))
