"""Levels come back as they were, and many of them need no JSON."""

import datetime as dt
import json

import numpy as np
import pytest
from saved_checks import fit_levels, reloaded
from saved_files import assert_refused, members_of, npy, zipped

import eqk
from eqk._forms.saved import Arrays
from eqk._labels import keys_of_levels
from eqk._storage import labels as stored_levels
from eqk.basis import (
    Categorical,
)


@pytest.mark.parametrize(("levels", "after"), [(None, (0, 1, 2)), ([2, 1], (2, 1, 0))])
def test_listed_levels_keep_their_order_through_an_update(levels, after, path):
    basis = Categorical(0, levels=levels)
    post = reloaded(eqk.fit([1, 2, 1], [1.0, 2.0, 1.5], basis=basis, alpha=1, beta=1), path)
    assert eqk.update(post, [0, 1], [3.0, 1.0]).basis.levels == after


def test_numpy_numbers_in_a_tuple_are_saved(path):
    post = fit_levels((np.int64(1), np.float32(0.5)), (np.int64(2), np.True_))
    assert reloaded(post, path).basis.levels == ((1, 0.5), (2, True))


def test_a_level_that_would_come_back_changed_is_refused(path):
    nanosecond = pytest.importorskip("pandas").Timedelta(1, "ns")
    with pytest.raises(TypeError, match="cannot be saved"):
        eqk.save(fit_levels((nanosecond,), (2 * nanosecond,)), path)


START = dt.datetime(1969, 12, 31, 0, 0, 0, 1)
MAKERS = {
    "integers": lambda k: k * 7 - 2**62,
    "text": lambda k: f"café {k}",
    "times": lambda k: START + dt.timedelta(minutes=k),
}


@pytest.mark.parametrize("form", MAKERS)
def test_the_header_does_not_grow_with_the_levels(form, path):
    post = fit_levels(*map(MAKERS[form], range(400)))
    assert reloaded(post, path).basis.levels == post.basis.levels
    assert len(members_of(path.read_bytes())["header.json"]) < 1000


@pytest.mark.parametrize("form", MAKERS)
def test_more_levels_than_a_dense_model_can_have(form):
    levels, arrays = tuple(map(MAKERS[form], range(100_000))), {}

    def keep(array):
        arrays[name := str(len(arrays))] = array
        return name

    entry = stored_levels.write(keys_of_levels(levels), keep)
    assert len(json.dumps(entry)) < 100
    assert tuple(stored_levels.read(entry, Arrays(arrays.__getitem__)).levels()) == levels


def test_levels_that_only_pandas_has(path):
    pd = pytest.importorskip("pandas")
    days = pd.date_range("2024-03-30", periods=3, tz="Europe/Paris")
    for levels in [
        pd.period_range("2024-01", periods=3, freq="M"),
        *map(pd.IntervalIndex.from_breaks, [[0, 1, 5], [-np.inf, 0.5, 2], days, days - days[0]]),
    ]:
        post = fit_levels(*levels)
        assert repr(reloaded(post, path).basis.levels) == repr(post.basis.levels)


@pytest.mark.parametrize(
    ("levels", "member", "array"),
    [
        ((1, 2, 3), "basis_0", np.array([1, 2, 2])),
        ((1, 2, 3), "basis_0", np.array([1, 2])),
        ((1, 2, 3), "basis_0", np.array([1.0, 2, 3])),
        ((START, START.replace(year=2000)), "basis_0", np.array([0, 2**62])),
        (("a", "b", "c"), "basis_0", np.array([97, 98, 255], dtype=np.uint8)),
        (("a", "b", "c"), "basis_1", np.array([0, 2, 1, 3])),
        (("a", "b", "c"), "basis_1", np.array([0, 1, 2, 4])),
    ],
)
def test_damaged_levels_are_refused(levels, member, array, path):
    eqk.save(fit_levels(*levels), path)
    assert_refused(zipped({**members_of(path.read_bytes()), f"{member}.npy": npy(array)}), path)
