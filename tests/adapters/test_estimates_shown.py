"""`Estimates` as a table and as a picture."""

from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eqk
from eqk.basis import Categorical

pd = pytest.importorskip("pandas")
pytest.importorskip("matplotlib").use("Agg")

import matplotlib.pyplot as plt
from matplotlib.dates import date2num

import eqk.plot

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(240, 4)), columns=["x", "z", "y", "w"]).assign(
    event=np.tile([-4, -1, 0, 7], 60), firm=np.arange(240) // 8, year=RNG.integers(12, size=240)
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def bars(ax, target=0):
    """Return the points, and the two ends of each interval that is drawn."""
    line, _, (segments,) = ax.containers[target].lines
    return line.get_xydata(), np.array([s for s in segments.get_segments() if len(s)])


def marks(ax, marker):
    return [line.get_xydata().tolist() for line in ax.lines if line.get_marker() == marker]


def test_the_table_says_how_it_was_made():
    post = eqk.fit(DATA, "y ~ x")
    est = eqk.infer(post, DATA, groups=["firm", "year"], level=0.9)
    lines = repr(est).splitlines()
    assert lines[:2] == [
        "errors: robust (CR1), 30 and 12 clusters",
        "intervals: 90%, from t with df = 11",
    ]
    name, *cells = lines[-1].split()
    assert name == "x"
    assert_allclose(np.array(cells, float), est.to_frame().iloc[1, 1:].astype(float), rtol=5e-3)
    assert "the model's\nintervals: 95%, from t with df = 238\n" in repr(eqk.infer(post))
    assert "normal" in repr(eqk.infer(eqk.fit(DATA, "y ~ x", beta=1)))


def test_a_table_of_several_targets_is_cut_with_a_count():
    est = eqk.infer(eqk.fit(DATA[["x", "z"]], RNG.normal(size=(240, 40)), alpha=0))
    rows = [
        [cell.text for cell in row] for row in ElementTree.fromstring(est._repr_html_()).iter("tr")
    ]
    assert rows[43][:3] == ["x", "y2", f"{est.estimate[1, 2]:.6g}"]
    assert rows[-1] == ["… 20 more"]
    with pytest.raises(ValueError, match="40 targets"):
        eqk.plot.estimates(est)


@pytest.mark.parametrize("term", ["C(event, reference=-1)", "x + x:C(event, reference=-1)"])
def test_levels_lie_at_their_values_around_the_reference(term):
    est = eqk.infer(eqk.fit(DATA, f"y ~ {term}"), of="x:event" if ":" in term else "event")
    ax = eqk.plot.estimates(est)
    points, ends = bars(ax)
    assert_array_equal(points.T, [[-4, 0, 7], est.estimate])
    assert_allclose(ends[..., 1].T, [est.low, est.high])
    assert marks(ax, "o")[-1] == [[-1, 0]]


def test_dates_lie_at_their_values():
    data = DATA.assign(day=pd.Timestamp("2020-01-10") + pd.to_timedelta(DATA["event"], "D"))
    ax = eqk.plot.estimates(eqk.infer(eqk.fit(data, "y ~ C(day)"), of="day"))
    assert_array_equal(bars(ax)[0][:, 0], date2num(np.unique(data["day"]))[1:])


def test_text_keeps_the_order_of_its_levels_and_is_not_mathematics():
    data = DATA.assign(g=np.tile(["$^$", "b", "a"], 80))
    basis = Categorical("g", levels=["b", "$^$", "a"])
    est = eqk.infer(eqk.fit(data, "y", basis=basis, alpha=0), of=["g[a]", "g[$^$]"])
    ax = eqk.plot.estimates(est)
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["b", r"\$^\$", "a"]
    assert_array_equal(bars(ax)[0].T, [[2, 1], est.estimate])


def test_no_reference_is_drawn_where_none_is_pinned():
    post = eqk.fit(DATA, "y", basis=Categorical("event"), alpha=0, intercept=False)
    (points,) = marks(eqk.plot.estimates(eqk.infer(post)), "o")
    assert len(points) == 4


def test_a_forest_has_a_colour_for_each_target():
    est = eqk.infer(eqk.fit(DATA[["x", "z"]], DATA[["y", "w"]], alpha=0))
    ax = eqk.plot.estimates(est)
    assert [label.get_text() for label in ax.get_yticklabels()] == est.names
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["y", "w"]
    assert_allclose(bars(ax, 1)[1][..., 0].T, [est.low[:, 1], est.high[:, 1]])


def test_what_is_nan_is_not_drawn_as_a_number():
    data = DATA.assign(twice=2 * DATA["x"], once=1.0 * (DATA["firm"] == 0))
    with pytest.warns(eqk.RankWarning):
        post = eqk.fit(data, "y ~ x + twice + once + z")
    with pytest.warns(eqk.RankWarning):
        est = eqk.infer(post, data, groups="firm", of=["twice", "once", "z"])
    ax = eqk.plot.estimates(est)
    assert np.isnan(bars(ax)[0][:, 0]).tolist() == [True, True, False]
    assert_array_equal(marks(ax, "x")[0], [[np.nan, 0], [est.estimate[1], 1]])


def test_only_estimates_are_drawn():
    with pytest.raises(TypeError, match=r"eqk\.infer"):
        eqk.plot.estimates(eqk.fit(DATA, "y ~ x"))
