"""However the rows arrive, the fit by level is the dense fit of them all."""

from unittest import mock

import numpy as np
import pytest
from dense_model import assert_close
from level_models import MODELS, UNIT, X, flat, form_of, in_form, panel, pd

import eqk
from eqk._forms import choose
from eqk._forms.levels import entries
from eqk._forms.levels.running import LevelTable
from eqk._forms.merging import _Total
from eqk.basis import Categorical, Linear

TABLE = panel()
NAMES = ["two ways", "random slopes", "flat slopes", "targets", "disconnected", "random, learnt"]

pytestmark = pytest.mark.filterwarnings("ignore::eqk.RankWarning")


def dense_fit(table, **options):
    with in_form("dense"):
        return eqk.fit(table, **options)


def assert_same(ours, dense, tolerance=1e-7):  # that of a learnt α
    assert form_of(ours) == "levels"
    assert (ours.n_rows, ours.feature_names) == (dense.n_rows, dense.feature_names)
    for name in ("coef", "coef_std", "intercept", "beta", "dof", "log_evidence"):
        assert_close(getattr(ours, name), getattr(dense, name), tolerance)


def batches(table, size=40):
    return (table[start : start + size] for start in range(0, len(table), size))


def parted(name):
    """Return a model's options for its rows, and those for its prior."""
    prior = dict(MODELS[name])
    return {key: prior.pop(key) for key in ("y", "basis", "weights") if key in prior}, prior


def halves():
    """The second has new levels, which sort before and after the old, and a new year."""
    is_old = TABLE.unit.between(5, 15) & (TABLE.year < 4) & (TABLE.index % 4 > 0)
    return TABLE[is_old], TABLE[~is_old]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("forget", [1, 0.6])
def test_update_with_new_levels(name, forget):
    (old, new), results = halves(), []
    for form in ("levels", "dense"):
        with in_form(form):
            post = eqk.fit(old, **MODELS[name])
            results.append(
                eqk.update(post, new, weights=MODELS[name].get("weights"), forget=forget)
            )
    assert_same(*results)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kinds", [("levels", "levels"), ("dense", "levels"), ("levels", "dense")])
def test_moments_of_either_form_add(name, kinds):
    (rows, prior), parts = parted(name), []
    for half, form in zip(halves(), kinds, strict=True):
        with in_form(form):
            parts.append(eqk.accumulate(half, **rows))
    with in_form("levels"):
        for total in (parts[0] + parts[1], parts[1] + parts[0]):  # neither is spent
            assert_same(eqk.fit(total, **prior), dense_fit(TABLE, **MODELS[name]))


def test_levels_grow_past_the_threshold(backend):
    (old, new), options = halves(), MODELS["two ways"]
    with mock.patch.object(choose, "LEAST_ELIMINATED", 15):
        post = eqk.fit(old, **options)
        assert form_of(post) == "dense"
        grown = eqk.update(post, new, weights="w")
        streamed = eqk.fit(batches(TABLE.sort_values("unit")), **options)
    for ours in (grown, streamed):
        assert_same(ours, dense_fit(TABLE, **options))


def test_a_second_category_overtakes_the_first():
    options = {"y": "y", "basis": X + Categorical("year") + UNIT, "alpha": 1}
    with in_form("levels"):
        ours = eqk.fit(batches(TABLE.sort_values("unit"), 12), **options)
    assert_same(ours, dense_fit(TABLE, **options))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_missing_values(name, is_streamed):
    table = TABLE.copy()
    table.loc[::9, "x"] = np.nan
    table.loc[table.unit == 11, ["y", "y2", "t"]] = np.nan  # a whole level goes
    table[["unit", "name", "big"]] = table[["unit", "name", "big"]].mask(table.t > 0.9)
    with in_form("levels"):
        ours = eqk.fit(batches(table) if is_streamed else table, **MODELS[name], missing="drop")
    dense = dense_fit(table, **MODELS[name], missing="drop")
    assert_same(ours, dense)
    assert_close(ours.predictive(table[:9]).std, dense.predictive(table[:9]).std, 1e-7)
    found, expected = (
        eqk.diagnose(post, table, weights=MODELS[name].get("weights")) for post in (ours, dense)
    )
    assert_close(found.leverage, expected.leverage, 1e-7)


IDS = {
    "integers": lambda unit: unit * 10**12 - 5,
    "text": lambda unit: unit.map("u{}".format),
    "dictionary": lambda unit: unit.map("u{}".format).astype("category"),
    "dictionary with spare entries": lambda unit: pd.Categorical(unit, range(40, -1, -1)),
}


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("order", ["unit", "t"])
@pytest.mark.parametrize("source", ["table", "iterator", "function", "dask"])
def test_ids_and_sources(ids, order, source):
    table = TABLE.assign(unit=IDS[ids](TABLE.unit)).sort_values(order, ignore_index=True)
    options = {"y": "y", "basis": X + flat("unit") + flat("year"), "weights": "w"}
    rows = {"table": table, "iterator": batches(table), "function": lambda: batches(table)}
    if source == "dask":
        rows["dask"] = pytest.importorskip("dask.dataframe").from_pandas(table, npartitions=4)
    with in_form("levels"):
        ours = eqk.fit(rows[source], **options)
    dense = dense_fit(table, **options)
    assert_same(ours, dense)
    again = batches(table) if source == "iterator" else rows[source]
    found = eqk.infer(ours, again, groups="unit", weights="w")
    assert_close(found.std, eqk.infer(dense, table, groups="unit", weights="w").std, 1e-9)


def test_the_scikit_learn_estimator():
    pytest.importorskip("sklearn")
    from eqk.sklearn import BayesianRegressor

    results, columns = [], ["x", "unit"]
    for form in ("levels", "dense"):
        with in_form(form):
            model = BayesianRegressor(basis=X + UNIT).fit(TABLE[columns], TABLE.y, TABLE.w)
        assert form_of(model.posterior_) == form
        rows = TABLE[columns][:20].assign(unit=np.arange(15, 35))
        results.append([model.coef_, *model.predict(rows, return_std=True)])
    for found, expected in zip(*results, strict=True):
        assert_close(found, expected, 1e-7)


@pytest.mark.parametrize("between", [1, 1e6])
@pytest.mark.parametrize("source", ["table", "iterator", "sorted iterator"])
def test_many_levels_against_demeaning(between, source):
    rng, units, n = np.random.default_rng(0), 20_000, 80_000
    unit = rng.permutation(n) % units
    x = rng.normal(size=(n, 2)) + rng.normal(size=(units, 2))[unit] * [between, 1]
    y = x @ [2, -1] + rng.normal(size=units)[unit] + rng.normal(size=n)
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y, "unit": unit})
    if source == "sorted iterator":
        table = table.sort_values("unit")
    rows = table if source == "table" else batches(table, 9_000)
    post = eqk.fit(rows, "y", basis=Linear(["a", "b"], alpha=0) + flat("unit"))

    within = (table - table.groupby("unit").transform("mean"))[["a", "b", "y"]].to_numpy()
    x, y = within[:, :2], within[:, 2]
    bread = np.linalg.inv(x.T @ x)
    coef = bread @ x.T @ y
    residual = y - x @ coef
    noise = residual @ residual / (n - units - 2)
    tolerance = 1e-8  # demeaning itself loses a million times the rounding of a double
    assert_close(post.coef[:2], coef, tolerance)
    assert_close(post.coef_std[:2], np.sqrt(noise * bread.diagonal()), tolerance)
    leverage = units / n + np.einsum("ij,jk,ik->i", x, bread, x)
    assert_close(eqk.diagnose(post, table).leverage, leverage, tolerance)
    scores = pd.DataFrame(x * residual[:, None]).groupby(table.unit.to_numpy()).sum() @ bread
    variances = np.square(scores).sum().to_numpy() * units / (units - 1) * (n - 1) / (n - 3)
    assert_close(eqk.infer(post, table, groups="unit").std, np.sqrt(variances), tolerance)


def test_a_sorted_stream_takes_no_more_work_than_a_shuffled_one():
    """The work is the levels that are added to a total, or laid out from one."""
    table, work = panel(12_000, units=2_000), {}
    for order in ("unit", "t"):
        with (
            mock.patch.object(LevelTable, "add", autospec=True, side_effect=LevelTable.add) as add,
            mock.patch.object(
                _Total, "finished", autospec=True, side_effect=_Total.finished
            ) as end,
        ):
            eqk.fit(batches(table.sort_values(order), 200), "y", basis=X + flat("unit"))
        added = sum(len(call.args[1].split.levels) for call in add.call_args_list)
        work[order] = added + 2_000 * end.call_count
    assert 2_000 <= work["unit"] <= work["t"] <= 2 * len(table)


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_entries_that_are_put_in_order_by_slabs(monkeypatch, is_shuffled):
    monkeypatch.setattr(entries, "_SLAB_ENTRIES", 64)
    rng = np.random.default_rng(0)
    unit = np.arange(2400) // 6
    rows = pd.DataFrame({"unit": unit, "year": rng.integers(4, size=2400)})
    rows["x"], rows["y"] = 5 + rng.normal(size=2400), rng.normal(size=2400) + unit % 3
    rows = rows.sample(frac=1, random_state=0) if is_shuffled else rows
    batches = [rows[start : start + 800] for start in range(0, 2400, 800)]
    monkeypatch.setattr(choose, "LEAST_ELIMINATED", 50)
    terms = (Linear("x", alpha=0), Categorical("unit", alpha=0), Categorical("year", alpha=0))
    post = eqk.fit(batches, "y", basis=sum(terms), beta=1)
    Z = pd.get_dummies(rows[["x", "unit", "year"]], columns=["unit", "year"], dtype=float)
    fitted = Z @ np.linalg.lstsq(Z, rows["y"], rcond=None)[0]
    np.testing.assert_allclose(post.predict(rows), fitted, atol=1e-9)


def shards_of_new_units(names):
    rng = np.random.default_rng(0)
    for shard, count in enumerate([1500, 40, 40, 300, 40, 40, 40]):
        unit = [names(2000 * shard + i) for i in range(count)] + [names(7)]
        yield pd.DataFrame({"unit": unit * 2, "x": rng.random(2 * count + 2)}).eval("y = x * x")


@pytest.mark.parametrize("names", [int, "u{}".format], ids=["numbers", "text"])
def test_small_shards_that_wait_add_up_to_the_whole(names):
    shards, basis = list(shards_of_new_units(names)), Linear("x") + Categorical("unit")
    before = sum(eqk.accumulate(rows, "y", basis=basis) for rows in shards[:-1])
    total = before + eqk.accumulate(shards[-1], "y", basis=basis)
    assert len(total._parts) > 1
    for moments, rows in ((total, pd.concat(shards)), (before, pd.concat(shards[:-1]))):
        assert moments.n_rows == len(rows)
        post, whole = eqk.fit(moments, alpha=1), eqk.fit(rows, "y", basis=basis, alpha=1)
        assert post.feature_names == whole.feature_names
        assert_close(post.coef, whole.coef)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"unit": ["U2001", "new"]}, {}, "U2001"),
        ({"unit": [1, 2]}, {}, "unit"),
        ({}, {"weights": "x"}, "weights"),
        ({}, {"offset": "x"}, "offset"),
    ],
)
def test_a_shard_that_does_not_fit_is_refused_at_once(change, options, message):
    shards = list(shards_of_new_units("u{}".format))
    basis = Linear("x") + Categorical("unit")
    total = sum(eqk.accumulate(rows, "y", basis=basis) for rows in shards[:2])
    odd = eqk.accumulate(shards[2][:2].assign(**change), "y", basis=basis, **options)
    with pytest.raises((ValueError, TypeError), match=message):
        total + odd
    assert eqk.fit(total, alpha=1).n_rows == len(shards[0]) + len(shards[1])
