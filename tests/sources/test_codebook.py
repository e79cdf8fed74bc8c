"""Keys and codebooks, against a dictionary of Python objects."""

import copy
import datetime as dt
import decimal
import pickle
import uuid
from itertools import pairwise

import numpy as np
import pytest

import eqk
from eqk._design.levels import Levels
from eqk._labels import Codebook, Keys, keys_of
from eqk._labels.keys import CrossedKeys, TextKeys
from eqk._labels.values import level_array, sort_levels
from eqk._matrix.grouping import GroupTotals
from eqk._numerics.backend import kernels
from eqk._rows.convert import as_frame

pytestmark = pytest.mark.usefixtures("backend")

DAY = dt.datetime(2020, 1, 1)
POOLS = {
    "dense": list(range(-300, 2500)),
    "sparse": [i * 7_000_003 for i in range(-1500, 1500)],
    "extreme": [-(2**63), -1, 0, 2**63 - 1],
    "unsigned": [0, 5, 2**63, 2**64 - 1],
    "truth": [True, False],
    "fractions": [0.5, 1, -2.25, 1e-9],
    "text": [f"{'a long shared prefix ' * (i % 3)}{i * 37 % 1000}" for i in range(1500)],
    "odd text": ["", "a", "é", "z", "日本", "🙂", "abcdefg", "abcdefgh", "abcdefghi"],
    "times": [DAY + dt.timedelta(hours=i) for i in range(50)],
    "days": [DAY + dt.timedelta(days=i) for i in range(50)],
    "durations": [dt.timedelta(seconds=i) for i in range(-5, 5)],
}
OBJECTS = {
    "mixed": [1, "1", 2.5, DAY, (1, "a"), uuid.UUID(int=3), b"x", decimal.Decimal("0.1"), 2**70],
    "tuples": [(i % 7, f"n{i % 11}", i % 2 == 0) for i in range(154)],
    "nul": [f"{i}" + "\0" * j for i in range(30) for j in range(10)] + ["\ud800"],
}


def objects(values):
    return keys_of(np.fromiter(values, dtype=object, count=len(values)))


def drawn(pool, n=4000):
    pool = [*pool, None]
    return [pool[i] for i in np.random.default_rng(0).integers(len(pool), size=n)]


def check(batches, values):
    places = {level: i for i, level in enumerate(dict.fromkeys(v for v in values if v is not None))}
    expected = [places.get(value, -1) for value in values]
    book = Codebook()
    assert np.concatenate([book.add(keys) for keys in batches]).tolist() == expected
    for same in (book, book.copy(), copy.deepcopy(book), pickle.loads(pickle.dumps(book))):
        assert list(map(repr, same.levels())) == list(map(repr, places))
        assert np.concatenate([same.find(keys) for keys in batches]).tolist() == expected
    assert book.keys()[book.order()].tolist() == sort_levels(places)
    array = level_array(list(places))
    assert (book.array().dtype, book.array().tolist()) == (array.dtype, array.tolist())
    hashes = np.concatenate([keys.hashes() for keys in batches])
    assert np.array_equal(hashes, objects([*values, 0.125, "other"]).hashes()[:-2])
    assert len(set(hashes.tolist()) - {0}) == len(places)


@pytest.mark.parametrize("name", POOLS)
def test_every_library_gives_the_same_codes_and_hashes(name):
    pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
    values = drawn(POOLS[name])
    arrow = pa.array(values, pa.uint64() if name == "unsigned" else None)
    columns = [arrow, arrow.dictionary_encode(), pl.Series(arrow), pd.Series(values, dtype=object)]
    columns.append(pa.chunked_array([arrow[:900], arrow[900:]]))
    if "text" in name:
        columns += [pl.Series(values, dtype=t) for t in (pl.Categorical, pl.Enum(POOLS[name]))]
        columns += [pd.Series(values, dtype=t) for t in ("category", "string[python]", "string")]
    if name in ("dense", "truth"):
        columns.append(pd.Series(values, dtype="Int16" if name == "dense" else "boolean"))
    if name == "times":
        columns.append(pd.Series(values).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
        columns.append(pl.Series(values).dt.replace_time_zone("UTC").dt.convert_time_zone("Japan"))
    for column in columns:
        frame = as_frame(column, "X")
        parts = [frame[a:b] for a, b in [(0, 1), (1, 40), (40, 1500), (1500, 4000)]]
        check([part.keys(frame.schema.columns[0]) for part in parts], values)


@pytest.mark.parametrize("name", [*POOLS, *OBJECTS])
def test_a_book_grows_from_batches_of_any_form(name):
    values = drawn({**POOLS, **OBJECTS}[name], 600)
    cuts = [*range(0, 90, 3), *range(90, 601, 51)]
    check([objects(values[a:b]) for a, b in pairwise(cuts)], values)


@pytest.mark.parametrize("step", [1, -1, 5, 1001])
def test_sorted_runs(step):
    values = np.repeat(np.arange(5000) * step, 3)
    check([keys_of(part) for part in np.array_split(values, 40)], values.tolist())


def test_numpy_text_and_floats():
    for values in (["b", "", "abc", "b"], ["é", "a", "é"]):
        check([keys_of(np.array(values))], values)
    check([keys_of(np.array([2.0, np.nan, -0.0, 2.0**63]))], [2, None, 0, 2**63])
    check([keys_of(np.ma.array([4, 5, 4], mask=[0, 1, 0]))], [4, None, 4])


def test_levels_match_only_if_python_finds_them_equal():
    pools = [*POOLS.values(), *OBJECTS.values(), [decimal.Decimal(5), (1.0, "n1", 0)]]
    pools = [pool[:20] for pool in pools]
    for known in pools:
        book = Codebook.of(objects(known))
        for asked in pools:
            expected = [known.index(level) if level in known else -2 for level in asked]
            assert book.find(objects(asked)).tolist() == expected
            wider = book.copy()
            wider.add(objects(asked))
            assert wider.levels() == list(dict.fromkeys(known + asked))


def test_crossed_columns():
    a, b = drawn(POOLS["odd text"]), drawn(POOLS["days"])[::-1]
    keys = CrossedKeys([objects(a), objects(b)])
    check([keys[:99], keys[99:]], [None if None in p else p for p in zip(a, b, strict=True)])


def test_text_with_one_hash_stays_apart(monkeypatch):
    monkeypatch.setattr(TextKeys, "_hashes", lambda keys: np.zeros(len(keys), dtype=np.uint64))
    book = Codebook.of(objects(["a"]))
    assert book.find(objects(["b", "a"])).tolist() == [-2, 0]
    assert book.add(objects(["b", "a", "c", "b"])).tolist() == [1, 0, 2, 1]


@pytest.mark.parametrize("name", ["dense", "sparse", "text"])
def test_a_book_serves_either_back_end(name):
    keys = objects(POOLS[name])
    book = Codebook.of(keys[:700])
    with eqk.config(backend="numpy"):
        book.add(objects(POOLS[name][:1200]))
    assert np.array_equal(book.add(keys), np.arange(len(keys)))


def test_group_totals():
    values, table = drawn(POOLS["text"][:90], 500), np.random.default_rng(1).normal(size=(500, 3))
    totals = GroupTotals.empty(3)
    for i in range(0, 500, 50):
        totals.absorb(GroupTotals.of(objects(values[i : i + 50]), table[i : i + 50]))
    book, sums = totals.sorted()
    assert book.levels() == sorted(set(values) - {None})
    expected = [table[np.array(values) == level].sum(axis=0) for level in book.levels()]
    np.testing.assert_allclose(sums, expected, atol=1e-13)


def test_kernels_refuse_what_is_out_of_bounds():
    one, out = np.ones(1, dtype=np.int64), np.ones(1, dtype=np.int32)
    text = (np.zeros(1, dtype=np.uint8), one, 2 * one)
    calls = [
        lambda k: k.add_rows(out, np.ones((1, 2)), np.ones((1, 2))),
        lambda k: k.add_rows(out, np.ones((1, 3)), np.ones((2, 2))),
        lambda k: k.hash_text(text, one.astype(np.uint64)),
        lambda k: k.text_words(text, one.astype(np.uint64)),
        lambda k: k.same_text(text, text, one.astype(bool)),
        lambda k: k.pack_text((text[0], 0 * one, one), np.zeros(0, dtype=np.uint8)),
        lambda k: k.code_integers(one, np.zeros(3, np.int32), None, one, 0, True, out),
        lambda k: k.code_integers(one, np.full(2, 9, np.int32), None, one, 1, False, out),
        lambda k: k.code_integers(one, np.zeros(2, np.int32), 0, one, 2, True, out),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="called wrongly"):
            call(kernels())


@pytest.mark.parametrize("kind", [int, str, "M8[s]", np.uint64])
def test_widened_levels_are_sorted_and_place_every_key(kind):
    ids = (np.random.default_rng(2).permutation(3000) * 977 - 5000).astype(kind)
    book = Codebook.of(keys_of(ids[1000:]))
    wider = Levels("g").widened(keys_of(ids[:2000])).widened(book.keys())
    assert np.array_equal(wider.book.array(), np.sort(ids))
    assert np.array_equal(wider.book.find(book.keys()), np.argsort(np.argsort(ids))[1000:])


@pytest.mark.parametrize("twin", ["ID 7", "id 7 ", " id 7", "id  7", "id\t7", "id\xa07", "STRASSE"])
def test_one_look_alike_is_found_among_many_levels(twin):
    ids = [*(f"id {i}" for i in range(3000)), "straße"]
    known = Levels("g").widened(objects(ids))
    known.check(Codebook.of(objects(["id7", "Id 3000"])).keys())
    for levels, new in [(known, ["other", twin]), (Levels("g"), [*ids, twin])]:
        with pytest.raises(ValueError, match=r"both '(id 7|straße)' and"):
            levels.check(Codebook.of(objects(new)).keys())


@pytest.mark.parametrize("kind", [int, str, "M8[s]", np.uint64])
def test_a_model_makes_no_object_for_each_level(kind, monkeypatch, tmp_path):
    def few(keys, tolist=Keys.tolist):
        assert len(keys) < 280
        return tolist(keys)

    monkeypatch.setattr(Keys, "tolist", few)
    X, y = (np.arange(900) % 300 - 20).astype(kind)[:, None], np.sin(np.arange(900))
    post = eqk.fit(X[:290], y[:290], basis=eqk.basis.Categorical(0), alpha=1.0, beta=1.0)
    post.predict(X)
    eqk.save(post, tmp_path / "model.eqk")
    loaded = eqk.load(tmp_path / "model.eqk")
    assert repr(loaded.basis) == repr(post.basis)
    assert "<290 levels>" in repr(loaded.basis)
    np.testing.assert_array_equal(loaded.predict(X), post.predict(X))
