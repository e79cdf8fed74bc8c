"""`balance` against the rows of a pseudo-inverse."""

import numpy as np
import pytest

import eqk
from eqk.basis import Linear

pd = pytest.importorskip("pandas")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, age = rng.normal(size=300), rng.uniform(20, 70, 300)
    treated = (2 * x + rng.normal(size=300) > 0).astype(float)
    columns = {"treated": treated, "x": x, "age": age, "y": treated + x + rng.normal(size=300)}
    return pd.DataFrame(columns).assign(w=rng.uniform(0.5, 2, 300), arm=np.where(treated, "t", "c"))


def expected(data, w, values):
    Z = np.column_stack([np.ones(len(data)), data["treated"], data["x"]])
    implied = np.linalg.pinv(np.sqrt(w)[:, None] * Z)[1] * np.sqrt(w)
    for arm in (data["treated"].to_numpy() == 0, data["treated"].to_numpy() == 1):
        s = implied[arm]
        means = [np.average(np.array(x)[arm], weights=by) for x in values for by in (w[arm], s)]
        yield [len(s), s.sum(), s.sum() ** 2 / (s @ s), np.mean(s * s.sum() < 0), *means]


@pytest.mark.parametrize("source", ["pandas", "parquet"])
def test_columns_that_are_no_features(backend, data, source, tmp_path):
    data.loc[4, ["x", "age", "arm"]] = data.loc[5, "y"] = np.nan
    data.loc[6, "w"] = 0
    X = data
    if source == "parquet":
        pytest.importorskip("pyarrow")
        data.to_parquet(X := tmp_path / "rows.parquet")
    post = eqk.fit(X, "y", weights="w", basis=Linear(["treated", "x"]), alpha=0, missing="drop")
    table = eqk.balance(post, "treated", X, by="arm", columns=["x", "log(age)", "y"], weights="w")
    kept = data.drop([4, 5, 6])
    rows = expected(kept, kept["w"].to_numpy(), [kept["x"], np.log(kept["age"]), kept["y"]])
    np.testing.assert_allclose(table.iloc[:, 1:], list(rows), rtol=1e-10)
    assert list(table["arm"]) == ["c", "t"]
    assert table["wrong_sign"].min() > 0
    assert np.diff(table["after[y]"]) == pytest.approx(post.coef[0])


def test_arrays_go_by_position(backend, data):
    X = data[["treated", "x"]].to_numpy()
    post = eqk.fit(X, data["y"], alpha=0)
    for by in (0, data["arm"]):
        table = eqk.balance(post, post.contrast(coef=0), X, by=by, columns=1)
        np.testing.assert_allclose(table.iloc[:, 1:], list(expected(data, np.ones(300), [X[:, 1]])))


def test_weights_that_cancel_give_no_mean(data):
    post = eqk.fit(data, "y", basis=Linear(["treated", "x"]), alpha=0)
    with pytest.warns(eqk.RankWarning, match="sum to 0 in arm 'c', 't'"):
        table = eqk.balance(post, "x", data, by="arm", columns="age")
    assert table["after[age]"].isna().all()


def test_mistakes_are_named(data):
    post = eqk.fit(data, "y", basis=Linear(["treated", "x"]))
    data.loc[8, "age"] = np.nan
    for message, by, columns in [
        ("X has a missing .* row 8, column 'age'", "arm", ["age"]),
        ("by has a missing .* row 8", "age", []),
        ("no such column", "arm", ["agee"]),
        ("has 6 columns", 9, []),
    ]:
        with pytest.raises(ValueError, match=message):
            eqk.balance(post, "treated", data, by=by, columns=columns)


def test_a_column_in_the_index_is_pointed_out(data):
    post = eqk.fit(data, "y", basis=Linear(["treated", "x"]))
    with pytest.raises(ValueError, match=r"columns is 'age'.* call reset_index"):
        eqk.balance(post, "treated", data.set_index("age"), by="arm", columns="age")
    with pytest.raises(ValueError, match=r"y is 'y'.* call reset_index"):
        eqk.fit(data.set_index("y"), "y")
