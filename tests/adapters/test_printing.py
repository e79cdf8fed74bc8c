"""Results as text, as HTML and as data frames."""

import copy
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eqk
from eqk.basis import Categorical

pd = pytest.importorskip("pandas")

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(60, 3)), RNG.normal(size=(60, 2))
GROUPS = np.arange(60) % 30
ODD = ["<b>&amp;</b>", "$a$", "two\nlines\x1b[2J\u202e", "東京", "e\u0301"]
SHOWN = ["<b>&amp;</b>", "$a$", r"two\nlines\x1b[2J\u202e", "東京", "e\u0301"]


def html_rows(result):
    rows = ElementTree.fromstring(result._repr_html_()).iter("tr")
    return [["".join(cell.itertext()) for cell in row] for row in rows]


def odd_fit():
    return eqk.fit(pd.DataFrame(RNG.normal(size=(60, 5)), columns=ODD), Y[:, 0], alpha=0)


RESULTS = {
    "summary": lambda: odd_fit().summary(),
    "summary of targets": lambda: eqk.fit(X, Y).summary(),
    "explanation": lambda: eqk.explain(eqk.fit(X, Y[:, 0]), X[:7], X),
    "diagnostics": lambda: eqk.diagnose(eqk.fit(X, Y[:, 0]), X, Y[:, 0]),
    "diagnostics of targets": lambda: eqk.diagnose(eqk.fit(X, Y), X, Y),
    "influential set": lambda: eqk.influential_set(
        eqk.fit(X, Y[:, 0], alpha=0), "x0", X, Y[:, 0], crosses=9, most=25
    ),
    "groups": lambda: eqk.leave_group_out(eqk.fit(X, Y[:, 0]), X, Y[:, 0], GROUPS),
}


@pytest.mark.parametrize("name", RESULTS)
def test_html_holds_the_rows_of_the_text(name):
    result = RESULTS[name]()
    lines, rows = [line.split() for line in repr(result).splitlines()], html_rows(result)
    assert len(rows) > 2
    for row in rows:
        assert " ".join(row).split() in lines


def test_names_stay_text():
    summary = odd_fit().summary()
    assert [row[0] for row in html_rows(summary)[2:7]] == SHOWN
    assert "$a$" not in summary._repr_html_()
    assert all(line.isprintable() for line in summary.split("\n"))
    narrow, wide, combined = summary.split("\n\n")[1].splitlines()[4:7]
    assert len(wide) + 2 == len(narrow) == len(combined) - 1


def test_a_summary_is_a_string_that_can_be_copied():
    summary = odd_fit().summary()
    assert isinstance(summary, str)
    for twin in (copy.deepcopy(summary), pickle.loads(pickle.dumps(summary))):
        assert (twin, twin._repr_html_()) == (summary, summary._repr_html_())


def test_a_long_term_is_cut_without_naming_every_level(monkeypatch):
    post = eqk.fit(
        np.arange(600)[:, None] % 150, RNG.normal(size=600), basis=Categorical(0), alpha=1
    )
    monkeypatch.setattr("eqk.basis._categorical._Indicators.names", None)
    assert post.summary().splitlines()[-1] == "… 50 more"
    assert "[99]" in post.summary().splitlines()[-2]


def test_given_errors_leave_the_intercepts_blank():
    post = eqk.fit(X, Y[:, 0], alpha=0)
    summary = post.summary(covariance=eqk.robust_covariance(post, X, Y[:, 0]))
    assert ["intercept", f"{post.intercept:.6g}", ""] in html_rows(summary)
    assert "eqk.infer" in summary


def test_printed_figures_are_the_results():
    top, checks, left = (RESULTS[n]() for n in ("explanation", "diagnostics of targets", "groups"))
    assert html_rows(top)[2][1:4] == ["1", str(top.index[0, 1]), f"{top.value[0, 1]:.6g}"]
    assert html_rows(top)[-1] == ["… 2 more of the queries"]
    row = dict(zip(html_rows(checks)[0], html_rows(checks)[4], strict=True))
    assert (row["row"], row["target"]) == ("1", "y1")
    assert row["studentized"] == f"{checks.studentized[1, 1]:.6g}"
    assert html_rows(left)[0] == ["without", "x0", "x1", "x2"]
    assert html_rows(left)[3] == ["2", *(f"{value:.6g}" for value in left.coef[2])]
    assert html_rows(left)[-1] == ["… 10 more"]
    found = RESULTS["influential set"]()
    assert html_rows(found)[-2:] == [
        ["… 5 more"],
        ["25", str(found.index[-1]), f"{found.path[-1]:.6g}"],
    ]


@pytest.mark.parametrize("count", [1, 60])
def test_predictions_as_a_frame(count):
    found = eqk.fit(X, Y[:, 0]).predictive(X[:count])
    assert list(found.to_frame()) == ["mean", "std", "latent_std"]
    assert_array_equal(found.to_frame().T, [found.mean, found.std, found.latent_std])
    several = eqk.fit(X, pd.DataFrame(Y, columns=["a", "b"])).predictive(X[:count])
    assert several.to_frame().shape == (count, 6)
    assert_array_equal(several.to_frame()["std[b]"], several.std[:, 1])


def test_lazy_results_print_without_computing_and_make_frames():
    da, dask = pytest.importorskip("dask.array"), pytest.importorskip("dask")
    post, rows = eqk.fit(X, Y), da.from_array(X, chunks=(20, 3))
    assert_allclose(post.predictive(rows).to_frame(), post.predictive(X).to_frame())
    checks = eqk.diagnose(post, rows, da.from_array(Y, chunks=(20, 2)))
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        assert "not yet computed" in repr(checks)
