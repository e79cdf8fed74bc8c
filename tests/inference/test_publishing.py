"""What a paper's table takes from estimates."""

import html
import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    x, z, u, v = rng.normal(size=(4, 200))
    firm, year, w = np.arange(200) % 20, rng.integers(5, size=200), rng.uniform(1, 3, 200)
    table = {"x": x, "z": z, "d": z + u, "y": x + z + u + v + firm / 5, "y2": v}
    return table | {"firm": firm, "year": year, "w": w, "kind": np.where(v > 0, "a_1", "b & 5%")}


@pytest.fixture
def maketables():
    return pytest.importorskip("maketables")


def test_a_row_by_name(rows):
    est = eqk.infer(eqk.fit(rows, "y ~ x + d"), rows)
    figures = [getattr(est, name)[2] for name in ("estimate", "std", "t", "p", "low", "high")]
    assert est["d"] == ("d", *figures, 197)
    assert "d" in est and "z" not in est and (est.target, est.n_rows) == ("y", 200)
    with pytest.raises(KeyError, match="none of the estimates"):
        est["z"]
    with pytest.raises(TypeError, match="by name"):
        est[0]
    both = eqk.infer(eqk.fit(rows, "y + y2 ~ x + d"), rows)
    assert_allclose([both["d"].std[0], both.r2[0]], [est["d"].std, est.r2])
    assert both.target == ["y", "y2"]


@pytest.mark.parametrize("terms", ["x + d", "s(x) + re(kind)", "1", "x + I(2 * x)"])
@pytest.mark.filterwarnings("ignore::eqk.RankWarning")
def test_the_r_squared_against_refits(form, rows, terms):
    post = eqk.fit(form.rows(rows), form.formula(f"y ~ {terms} | firm + year"), weights="w")
    est = eqk.infer(post, of="firm[1]")
    bare = eqk.fit(rows, "y ~ 1 | firm + year", weights="w")
    assert_allclose(est.r2, post.r2)
    assert_allclose(est.adjusted_r2, 1 - (1 - post.r2) * 199 / (200 - post.dof))
    assert_allclose(est.within_r2, 1 - post.deviance / bare.deviance, atol=1e-10)


def test_those_that_do_not_apply_are_nan(rows):
    assert np.isnan(eqk.infer(eqk.fit(rows, "y ~ x")).within_r2)
    est = eqk.infer(eqk.fit(rows, "year ~ x | firm", family="poisson"))
    assert np.isnan([est.r2, est.adjusted_r2, est.within_r2]).all()


def test_a_pickle_leaves_the_model_behind(rows):
    est = eqk.infer(eqk.fit(rows, "y ~ x | firm"))
    data = pickle.dumps(est)
    assert pickle.loads(data).within_r2 == est.within_r2 and b"Solution" not in data


def test_models_side_by_side(rows, maketables):
    plain = eqk.infer(eqk.fit(rows, "y ~ x + d"))
    staged = eqk.two_stage(rows, "y ~ x | firm + year | d ~ z", groups="firm")
    table = maketables.ETable([plain, staged], coef_fmt="b:.4f (se:.4f) ci95l:.4f").df.droplevel(0)
    assert list(table.index[:5]) == ["x", "d", "Intercept", "firm", "year"]
    for column, est in enumerate([plain, staged]):
        row = est["d"]
        assert table.loc["d"].iloc[column] == f"{row.estimate:.4f} ({row.std:.4f}) {row.low:.4f}"
    assert list(table.loc["Observations"]) == ["200", "200"]
    assert list(table.loc["S.E. type"]) == ["iid", "CR1"]
    assert list(table.loc["firm"]) == ["-", "x"]
    for label, value in [
        ("Within R²", staged.within_r2),
        ("First-stage F", staged.first_stage.statistic[0]),
    ]:
        assert_allclose(float(table.loc[label].iloc[1]), value, atol=1e-3)


def test_names_stay_text(rows, maketables):
    names = {"y": "log_pay", "x": "R&D %", "firm": "firm_id", "d": "<b>$1", "kind": "the_kind"}
    rows = {names.get(name, name): column for name, column in rows.items()}
    formula = "log_pay ~ `R&D %` * the_kind + I(w^2) | firm_id | `<b>$1` ~ z"
    table = maketables.ETable([eqk.two_stage(rows, formula)])
    latex = table.make("tex")
    for text in [
        r"{log\_pay}",
        r"R\&D \% & ",
        r"R\&D \% $\times$ the\_kind=b \& 5\% & ",
        r"firm\_id & ",
        r"\textless{}b\textgreater{}\$1 & ",
    ]:
        assert text in latex
    assert latex.isascii()
    page = table.make("gt").as_raw_html()
    shown = html.unescape(re.sub("<[^>]*>", "\n", page)).splitlines()
    assert {"log_pay", "R&D %", "R&D % × the_kind=b & 5%", "firm_id", "<b>$1"} <= set(shown)


def test_the_users_labels_come_first(rows, maketables, monkeypatch):
    rows |= {"x_1": rows["x"], "x_2": rows["z"]}
    est = eqk.infer(eqk.fit(rows, "y ~ x_1 + x_2"))
    assert "$x_1$ & " in maketables.ETable([est], labels={"x_1": "$x_1$"}, keep="x_1").make("tex")
    monkeypatch.setattr(maketables.MTable, "DEFAULT_LABELS", {"x_1": "Size"})
    latex = maketables.ETable([est]).make("tex")
    assert "Size & " in latex and r"x\_2 & " in latex


def test_several_targets_are_refused(rows, maketables):
    with pytest.raises(ValueError, match="one target"):
        maketables.ETable([eqk.infer(eqk.fit(rows, "y + y2 ~ x"))])
