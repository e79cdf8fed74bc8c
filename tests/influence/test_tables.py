"""The balance of text columns, and the table of fits without each group."""

import pickle

import numpy as np
import pytest

import eqk

pd = pytest.importorskip("pandas")


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, y, w = rng.uniform(1, 2, size=(3, 90))
    town = rng.choice(["b", "a & c", "z"], 90)
    return pd.DataFrame({"x": x, "y": y, "w": w, "town": town, "d": rng.integers(2, size=90)})


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_text_column_is_balanced_as_its_indicators(data, dtype):
    data.loc[(data.d == 1) & (data.town == "z"), "town"] = "b"
    data.loc[0, ["w", "town"]] = 0, None
    post = eqk.fit(data, "y ~ d + x", weights="w")
    levels = {f"is{j}": data.town == level for j, level in enumerate(["a & c", "b", "z"])}
    expected = eqk.balance(post, "d", data.assign(**levels), by="d", columns=[*levels, "x"])
    data = data.astype({"town": dtype})
    for X in (data, lambda: (data[i : i + 7] for i in range(0, 90, 7))):
        found = eqk.balance(post, "d", X, by="d", columns=["town", "x"])
        assert list(found)[5:8] == ["before[town=a & c]", "after[town=a & c]", "before[town=b]"]
        np.testing.assert_allclose(found.to_numpy(float), expected.to_numpy(float), atol=1e-12)
    data.loc[3, "town"] = None
    with pytest.raises(ValueError, match="row 3, column 'town'"):
        eqk.balance(post, "d", data, by="d", columns="town")


def test_the_fits_without_each_group_make_a_table(data):
    data = data.rename(columns={"w": "without"})
    found = eqk.leave_group_out(eqk.fit(data, "y ~ x + without"), data, groups="town")
    table = pickle.loads(pickle.dumps(found)).to_frame()
    assert list(table) == ["without", "x", "without_"]
    assert table["without"].tolist() == ["a & c", "b", "z"]
    np.testing.assert_array_equal(table.iloc[:, 1:], found.coef)
