"""The columns that a Custom term's function gets."""

import numpy as np
import pytest
from dense_model import assert_close

import eqk
from eqk.basis import Custom

pd = pytest.importorskip("pandas")


def ratio(x):
    return x[:, 0] / x[:, 1]


@pytest.fixture
def table():
    a, b, noise = np.random.default_rng(0).uniform(1, 2, (3, 80))
    return pd.DataFrame({"a": a, "unread": np.nan, "b": b, "y": 2 * b / a + noise / 10})


def test_the_function_gets_them_in_order(backend, table):
    expected = (table.b / table.a).to_numpy()[:, None]
    assert_close(Custom(ratio, 1, columns=["b", "a"])(table), expected, 1e-15)
    assert_close(Custom(ratio, 1, columns=[2, 0])(table.to_numpy()), expected, 1e-15)
    assert Custom(ratio, 1, columns=["b", "a"]) != Custom(ratio, 1, columns=["a", "b"])
    with pytest.raises(ValueError, match="no column 'c'"):
        Custom(ratio, 1, columns=["c", "a"])(table)


def test_saved_updated_and_printed(backend, table, tmp_path):
    basis = Custom(ratio, 1, columns=["b", "a"])
    eqk.save(eqk.fit(table[:40], "y", basis=basis), tmp_path / "model.eqk")
    post = eqk.update(eqk.load(tmp_path / "model.eqk", functions=[ratio]), table[40:])
    whole = eqk.fit(table, "y", basis=basis)
    assert_close(post.predict(table[["b", "a"]]), whole.predict(table), 1e-8)
    assert repr(post.basis).endswith("size=1, columns=['b', 'a'])")
