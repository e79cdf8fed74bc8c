"""`calibrate` on held-out rows and within groups, against sorted scores."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk

pd = pytest.importorskip("pandas")


def table(n, seed):
    rng = np.random.default_rng(seed)
    x, w, o = rng.uniform(0.5, 3, size=(3, n))
    kind = rng.choice(["a", "b", "c"], n)
    y = x + o + x**2 * rng.exponential(size=n)
    columns = {"x": x, "w": w, "o": o, "kind": kind, "g": rng.integers(8 + seed, size=n)}
    return pd.DataFrame(columns | {"y": y, "rare": 1 * (rng.random(n) < 0.1)})


TRAIN, HELD, NEW = table(400, 0), table(500, 1), table(50, 2)
POST = eqk.fit(TRAIN, "y ~ x + re(g) + offset(o)", weights="w")


def batches(data):
    return (data[i : i + 37] for i in range(0, len(data), 37))


def expected(held_out, group):
    if held_out:
        rows, forecast = HELD, POST.predictive(HELD)
        scores = (HELD.y.to_numpy() - forecast.mean) / forecast.std
    else:
        rows, checks = TRAIN, eqk.diagnose(POST, TRAIN)
        scores = checks.loo_residual / checks.loo_std
    ends = []
    for label in group(NEW):
        own = np.sort(scores[np.asarray(group(rows) == label)])
        rank = (len(own) + 1) // 10
        ends.append((own[rank - 1], own[-rank]) if rank else (-np.inf, np.inf))
    forecast = POST.predictive(NEW)
    return forecast.mean + forecast.std * np.transpose(ends)


@pytest.mark.parametrize("held_out", [False, True])
@pytest.mark.parametrize(
    ("options", "group"),
    [
        ({}, lambda d: 0 * d.x),
        ({"by": "kind"}, lambda d: d.kind),
        ({"by": "g"}, lambda d: d.g),
        ({"by": "x", "bins": [1, 2.5]}, lambda d: np.digitize(d.x, [1, 2.5])),
    ],
)
def test_the_ends_are_ranks_within_each_group(held_out, options, group):
    rows = HELD if held_out else TRAIN
    for X, Xq in [(rows, NEW), (batches(rows), batches(NEW))]:
        found = pickle.loads(pickle.dumps(eqk.calibrate(POST, X, held_out=held_out, **options)))
        assert_allclose(found.interval(Xq, 0.8), expected(held_out, group))


def test_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    found = eqk.calibrate(POST, dd.from_pandas(HELD, npartitions=3), held_out=True, by="x")
    ends = found.interval(dd.from_pandas(NEW, npartitions=2), 0.8)
    groups = expected(True, lambda d: np.digitize(d.x, found.edges))
    assert_allclose([np.asarray(end) for end in ends], groups)


def test_bins_have_even_counts_and_keep_ties_together():
    edges = eqk.calibrate(POST, TRAIN, by="x").edges
    assert np.bincount(np.digitize(TRAIN.x, edges)).tolist() == pytest.approx([80] * 5, abs=1)
    assert eqk.calibrate(POST, TRAIN, by="rare").edges.tolist() == [1]


def test_arrays_of_two_targets_by_position():
    X, Xh = (d[["x", "w"]].to_numpy() for d in (TRAIN, HELD))
    post = eqk.fit(X, TRAIN[["y", "o"]].to_numpy())
    both = eqk.calibrate(post, Xh, HELD[["y", "o"]].to_numpy(), held_out=True, by=0).interval(X)
    one = eqk.calibrate(post.target(1), Xh, HELD.o.to_numpy(), held_out=True, by=0).interval(X)
    assert_allclose(np.array(both)[..., 1], one)


def test_small_unseen_and_missing_groups():
    post, held = eqk.fit(TRAIN, "y ~ x", missing="drop"), HELD.copy()
    held.loc[:9, "kind"], held.loc[10, "kind"], held.loc[11, "y"] = "few", None, np.nan
    found = eqk.calibrate(post, held, held_out=True, by="kind")
    assert "498 rows" in repr(found)
    low, high = found.interval(NEW[:4].assign(kind=["a", "few", "new", None]))
    assert np.isfinite(high[0] - low[0])
    assert_allclose([low[1:], -high[1:]], [[-np.inf, -np.inf, np.nan]] * 2)


@pytest.mark.parametrize("source", [lambda data: data, batches])
@pytest.mark.parametrize(("column", "value"), [("w", 0), ("y", np.nan)])
def test_held_out_rows_that_do_not_count_may_have_any_level(source, column, value):
    post, held = eqk.fit(TRAIN, "y ~ x | g", weights="w", missing="drop"), HELD.sort_values("g")
    held.loc[held.g == 8, column] = value
    found = eqk.calibrate(post, source(held), held_out=True)
    without = eqk.calibrate(post, held[held.g < 8], held_out=True)
    assert_allclose(found.interval(TRAIN), without.interval(TRAIN))
    with pytest.raises(ValueError, match="a level that the fit did not see"):
        eqk.calibrate(post, source(HELD), held_out=True)


def test_mistakes_are_named():
    for message, X, options in [
        ("pass held_out=True", HELD, {}),
        ("was fitted on", TRAIN[::-1], {"held_out": True}),
        ("was fitted on", batches(TRAIN), {"held_out": True}),
        ("no rows", HELD[:0], {"held_out": True}),
        ("missing value", HELD.assign(y=np.nan), {"held_out": True}),
        ("missing value", TRAIN.assign(rare=np.nan), {"by": "rare"}),
        ("no such column", TRAIN, {"by": "size"}),
        ("the target", TRAIN, {"by": "y"}),
        ("by is required", TRAIN, {"bins": 3}),
        ("takes no bins", TRAIN, {"by": "kind", "bins": 3}),
        ("increasing", TRAIN, {"by": "x", "bins": [2, 1]}),
        ("only once", batches(TRAIN), {"by": "x"}),
    ]:
        with pytest.raises(ValueError, match=message):
            eqk.calibrate(POST, X, **options)
    with pytest.raises(ValueError, match="Xq has no such column"):
        eqk.calibrate(POST, TRAIN, by="kind").interval(NEW.drop(columns="kind"))


@pytest.mark.parametrize("formula", ["y ~ x + re(g)", "y ~ x | g"])
def test_rows_that_are_mostly_the_fits_are_refused(formula):
    rng = np.random.default_rng(0)
    data = table(1200, 0).assign(g=np.arange(1200) % 200)
    data["y"] += 20 * rng.normal(size=200)[data.g]
    post = eqk.fit(data[:1000], formula)
    for rows in (data, data[:900]):
        with pytest.raises(ValueError, match="many of these rows"):
            eqk.calibrate(post, rows, held_out=True)
    for end in (1001, 1002, 1020, 1200):
        eqk.calibrate(post, data[1000:end], held_out=True)
