"""Derived and crossed columns on every kind of table, against columns computed beforehand."""

import numpy as np
import pytest
from source_calls import TRAINING_CALLS
from source_kinds import GROUPS, TABLES, TARGET, WEIGHTS, N, Rows, X, assert_same, need, summarized

import eqk
from eqk._rows.derived import crossed
from eqk._sources import open_rows
from eqk.basis import Categorical

FEATURES = {"a": np.exp(X[:, 0]), "b b": X[:, 1] ** 2, "c": np.expm1(X[:, 2])}
NAMES = ("log(a)", "sqrt(b b)", "log1p(c)")
YEAR = np.arange(N) % 3
COLUMNS = {"g": GROUPS, "year": YEAR, **FEATURES, "sd": WEIGHTS**-0.5, "y": np.exp(TARGET)}
PLAIN = Rows(X, X, TARGET, WEIGHTS, GROUPS)


@pytest.fixture(params=TABLES)
def table(request, tmp_path_factory):
    return lambda columns: TABLES[request.param](columns, tmp_path_factory.mktemp("rows"))


def test_calls_agree_with_computed_columns(table):
    rows = Rows(table(FEATURES), table(COLUMNS), "log(y)", "I(sd**-2)", "g", NAMES)
    post, expected = rows.fit(), PLAIN.fit()
    assert_same(summarized(post), summarized(expected))
    for name in ("update", "diagnose", "jackknife", "sum_by", "smoother slice"):
        assert_same(TRAINING_CALLS[name](rows, post), TRAINING_CALLS[name](PLAIN, expected))
    K = post.smoother(rows.X, rows.train, weights=rows.weights)
    curve = post.term("log(a)", table({"a": FEATURES["a"]}))
    remembered = eqk.diagnose(post, rows.train, weights=rows.weights)
    fitted = expected.predict(X)
    assert_same(
        (post.predict(rows.X), K @ "log(y)", post.predict(curve), remembered.residual),
        (fitted, fitted, expected.predict(expected.term(0, X)), TARGET - fitted),
    )


def test_crossed_columns_agree_with_pasted_ones(table):
    rows, name = table(COLUMNS), crossed(["g", "year"])
    pasted = np.char.add(GROUPS, YEAR.astype(str))
    post = eqk.fit(rows, "log(y)", basis=Categorical(name), alpha=1.0)
    expected = eqk.fit(pasted, TARGET, basis=Categorical(0), alpha=1.0)
    assert_same(summarized(post), summarized(expected))
    assert_same(
        [eqk.robust_covariance(post, rows, groups=name)],
        [eqk.robust_covariance(expected, pasted, TARGET, groups=pasted)],
    )


def test_a_value_outside_the_domain_is_never_dropped(table):
    rows = table({"a": FEATURES["a"], "y": np.where(np.arange(N) == 5, -2.5, 1.0)})
    with pytest.raises(ValueError, match=r"-2.5 in row \d, column 'y'.* domain of 'log\(y\)'"):
        eqk.fit(rows, "log(y)", missing="drop")


def test_plain_columns_declare_no_levels(table):
    rows = open_rows(table(COLUMNS))
    assert [rows.declared_levels(name) for name in ("g", "a", "g:year")] == [None] * 3


def test_declared_levels_keep_their_order(tmp_path):
    pd, pl, pa, dd = map(need, ("pandas", "polars", "pyarrow", "dask.dataframe"))
    order, values = ["low", "mid", "high"], ["high", "low", "mid", "low"]
    frame = pd.DataFrame({"g": pd.Categorical(values, order, ordered=True)})
    enum = pl.DataFrame({"g": pl.Series(values, dtype=pl.Enum(order))})
    frame.to_parquet(path := tmp_path / "rows.parquet")
    parts = dd.from_pandas(frame, npartitions=2)
    for source in (frame, enum, enum.lazy(), pa.table(frame), parts, path, iter([frame])):
        rows = open_rows(source)
        assert rows.declared_levels("g") == order
        assert sum(chunk.n for chunk in rows.chunks()) == len(values)
    unordered = pa.table({"g": pa.array(values).dictionary_encode()})
    assert open_rows(unordered).declared_levels("g") is None
    assert open_rows(parts.assign(g=parts.g.cat.as_unknown())).declared_levels("g") == order
