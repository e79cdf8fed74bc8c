"""Saved and pickled models: the same after loading, or refused.

The files `data/model_v1*` stand for those that users hold. Never write them again.
"""

import datetime as dt
import decimal
import errno
import io
import json
import os
import pickle
import struct
import tracemalloc
import uuid
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eqk
from eqk.basis import (
    Categorical,
    Constant,
    Custom,
    Fourier,
    Gaussian,
    Linear,
    Polynomial,
    RandomFourier,
    Sigmoid,
    Spline,
)

DAMAGED = "is damaged, or is not a saved eqk model"
LEVELS = [
    "naïve",
    2**70,
    True,
    -2.5,
    float("inf"),
    b"\x00\xff",
    decimal.Decimal("1.10"),
    uuid.UUID(int=7),
    dt.datetime(2024, 2, 29, 1, 2, 3, 4),
    dt.time(23, 59, 1, 5),
    dt.timedelta(days=-3, microseconds=1),
    ("a", (1, 0.5)),
]


def ripples(x):
    return np.column_stack([np.sin(x[:, 0] * x[:, 1]), np.abs(x[:, -1])])


def folds(x):
    return np.abs(x[:, :2] - 0.25)


def numbers(start, stop):
    """Return (X, y, weights) of these rows of an endless data set, the same on every machine."""
    i = np.arange(start, stop)
    X = np.column_stack([i * 37 % 101 / 50 - 1, i * 53 % 103 / 51 - 1, i * 71 % 107 / 53 - 1])
    noise = (i * i * 29 + i * 11) % 97 / 97 - 0.5
    y = 3 + X[:, 0] - 2 * X[:, 1] ** 2 + 4 * X[:, 2] ** 3 + i % 3 + 0.3 * noise
    return X, y, 0.5 + i % 4 / 2


def columns(start, stop):
    """Return the same rows by name, beside labels. Shop "west" opens at row 200."""
    X, i = numbers(start, stop)[0], np.arange(start, stop)
    shops = np.array(["north", "east", "south", "west"], dtype=object)
    return {
        **dict(zip("abc", X.T, strict=True)),
        "shop": shops[np.where((i >= 200) & (i % 5 == 0), 3, i % 3)],
        "grade": i % 7 % 3,
        "tag": np.fromiter(LEVELS, dtype=object)[i % 13 % 12],
    }


def objects(start, stop):
    return np.column_stack([column.astype(object) for column in columns(start, stop).values()])


def table(start, stop):
    return pytest.importorskip("pandas").DataFrame(columns(start, stop))


def every_term():
    return (
        Linear(["a", "b"], standardize=True, alpha=0.5)
        + Polynomial("b", degree=3, alpha=1.0)
        + Gaussian(["a", "c"], centers=[[-0.5, 0], [0.5, 0.25], [0, -1]], width=0.7, alpha=2.0)
        + Sigmoid("a", centers=3, alpha=3.0)
        + Fourier("b", period=1.5, order=2, alpha=4.0)
        + RandomFourier(["b", "c"], size=5, lengthscale=0.8, seed=11, alpha=5.0)
        + Spline("c", size=7)
        + Categorical("shop", alpha=0.25)
        + Categorical("grade", levels=[2, 0, 1], alpha=0)
        + Categorical("tag", alpha=6.0)
        + Custom(ripples, 2, alpha=7.0)
    )


def fit_every_term(stop, basis):
    _, y, weights = numbers(0, stop)
    return eqk.fit(table(0, stop), y, basis=basis, weights=weights, missing="drop")


def fit_constant(stop):
    X, y, _ = numbers(0, stop)
    return eqk.fit(X, y, basis=Constant() + Linear(), alpha=0.5, beta=4.0, intercept=False)


def outputs(post, Xq):
    """Return what a user can read from a posterior, as numbers."""
    names = "coef coef_std intercept intercept_std alpha beta dof log_evidence n_rows"
    predictive = post.predictive(Xq)
    return {
        **{name: getattr(post, name) for name in names.split()},
        **{name: getattr(predictive, name) for name in ("mean", "std", "latent_std")},
        "predict": post.predict(Xq),
    }


def assert_identical(post, other, Xq):
    theirs = outputs(other, Xq)
    for name, value in outputs(post, Xq).items():
        assert_array_equal(value, theirs[name], err_msg=name, strict=True)
    assert_array_equal(post.coef_covariance, other.coef_covariance)
    assert_array_equal(post.sample(Xq, 2, seed=0), other.sample(Xq, 2, seed=0))
    assert post.summary() == other.summary()
    assert post.feature_names == other.feature_names
    assert post.basis == other.basis


def assert_near(found, expected, tolerance):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert_allclose(found[name], value, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.eqk"


def reloaded(post, path, functions=()):
    eqk.save(post, path)
    return eqk.load(path, functions=functions)


# Version 1


@pytest.fixture(scope="module")
def recorded(peer_data):
    return json.loads((peer_data / "model_v1.json").read_text(encoding="utf-8"))


@pytest.fixture
def version_1(peer_data):
    return eqk.load(peer_data / "model_v1.eqk", functions=[ripples])


def test_version_1_opens_whole(version_1, recorded, peer_data):
    terms = version_1.basis.terms
    other = eqk.load(peer_data / "model_v1_constant.eqk").basis.terms
    kinds = "Categorical Constant Custom Fourier Gaussian Linear Polynomial RandomFourier Sigmoid"
    assert sorted({type(term).__name__ for term in terms + other}) == [*kinds.split(), "Spline"]
    assert [term.alpha for term in terms] == [term.alpha for term in every_term().terms]
    assert version_1.feature_names == recorded["feature_names"]
    assert terms[8].levels == (2, 0, 1)
    assert sorted(map(repr, terms[9].levels)) == sorted(map(repr, LEVELS))


def test_version_1_predicts_what_it_did(version_1, recorded, backend):
    assert_near(outputs(version_1, objects(190, 215)), recorded["model_v1"], 1e-12)


def test_version_1_finds_columns_by_name(version_1, recorded):
    reversed_columns = table(190, 215).iloc[:, ::-1]
    assert_near(outputs(version_1, reversed_columns), recorded["model_v1"], 1e-12)


def test_version_1_remembers_to_drop(version_1):
    Xq = objects(0, 3)
    Xq[1, 0] = np.nan
    assert np.isnan(version_1.predict(Xq)).tolist() == [False, True, False]


def test_version_1_knows_its_training_rows(version_1):
    _, y, weights = numbers(0, 200)
    leverage = eqk.diagnose(version_1, objects(0, 200), y, weights=weights).leverage
    assert_allclose(leverage.sum(), version_1.dof, rtol=1e-10)
    with pytest.raises(ValueError, match="weights"):
        eqk.diagnose(version_1, objects(0, 200), y, weights=weights[::-1])


def test_version_1_can_be_updated(version_1, backend):
    _, y, weights = numbers(200, 300)
    updated = eqk.update(version_1, table(200, 300), y, weights=weights)
    assert "shop[west]" in set(updated.feature_names) - set(version_1.feature_names)
    Xq = table(300, 320)
    assert_near(outputs(updated, Xq), outputs(fit_every_term(300, version_1.basis), Xq), 1e-9)


def test_version_1_without_an_intercept(peer_data, recorded, backend):
    post, Xq = eqk.load(peer_data / "model_v1_constant.eqk"), numbers(190, 215)[0]
    assert_near(outputs(post, Xq), recorded["model_v1_constant"], 1e-12)
    updated = eqk.update(post, *numbers(40, 90)[:2])
    assert_near(outputs(updated, Xq), outputs(fit_constant(90), Xq), 1e-12)


# There and back


def model(kind):
    """Return a posterior, its functions, and more rows with their targets."""
    (X, y, weights), (Xq, yq, _) = numbers(0, 200), numbers(200, 230)
    options, functions = {}, []
    if kind == "weights":
        options = {"weights": weights * (np.arange(200) % 9 > 0), "alpha": 2.0}
    elif kind == "many rows":
        X, y, _ = numbers(0, 9000)
        options = {"basis": Linear([0, 1]) + Spline(2, size=24)}
    elif kind == "sparse":
        X, Xq = (sparse.csr_array(np.eye(150)[np.arange(len(a)) % 150] * a[:, :1]) for a in (X, Xq))
        options = {"alpha": 1.0}
    elif kind == "missing":
        X[3, 1] = y[5] = Xq[2, 0] = np.nan
        options = {"missing": "drop"}
    elif kind == "dependent":
        X, Xq = (np.column_stack([a[:, 0], 2 * a[:, 0], a[:, 1:]]) for a in (X, Xq))
        options = {"alpha": 0}
    elif kind == "no rows":
        X, y, options = X[:0], y[:0], {"alpha": 2.0, "beta": 3.0, "intercept": False}
    elif kind == "no features":
        options = {"basis": Polynomial(degree=0)}
    elif kind == "one column":
        X, Xq, options = X[:, 2], Xq[:, 2], {"basis": Gaussian(centers=6) + Linear(alpha=0)}
    elif kind == "functions":
        functions = [ripples, folds]
        options = {"basis": Custom(ripples, 2) + Linear([2, 0]) + Custom(folds, 2), "alpha": 1.0}
    elif kind == "every term":
        X, Xq, functions = table(0, 200), table(200, 230), [ripples]
        options = {"basis": every_term()}
    elif kind in ("pandas", "polars", "pyarrow"):
        library = pytest.importorskip(kind)
        make = library.table if kind == "pyarrow" else library.DataFrame
        X, Xq = (
            make({name: columns(*rows)[name].tolist() for name in ("shop", "c", "a")})
            for rows in [(0, 200), (200, 230)]
        )
    return eqk.fit(X, y, **options), functions, Xq, yq


KINDS = [
    "array",
    "weights",
    "many rows",
    "sparse",
    "missing",
    pytest.param("dependent", marks=pytest.mark.filterwarnings("ignore:Under a flat prior")),
    "no rows",
    "no features",
    "one column",
    "functions",
    "every term",
    "pandas",
    "polars",
    "pyarrow",
]


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_or_unpickled_model_is_the_same_to_the_bit(kind, path, backend):
    post, functions, Xq, yq = model(kind)
    updated = eqk.update(post, Xq, yq)
    for copy in (reloaded(post, path, functions), pickle.loads(pickle.dumps(post))):
        assert_identical(copy, post, Xq)
        assert_identical(eqk.update(copy, Xq, yq), updated, Xq)


def test_loaded_moments_merge_with_others(path):
    post, functions, Xq, yq = model("functions")
    loaded = pickle.loads(pickle.dumps(reloaded(post, path, functions)))
    new = eqk.accumulate(Xq, yq, basis=post.basis)
    expected = eqk.fit(post.moments + new, alpha=1.0)
    assert expected.n_rows == 230
    assert_identical(eqk.fit(loaded.moments + new, alpha=1.0), expected, Xq)
    assert_identical(eqk.update(loaded, new), expected, Xq)


def test_saving_a_loaded_model_gives_the_same_bytes(version_1, path):
    again = reloaded(version_1, path, [ripples])
    first = path.read_bytes()
    eqk.save(again, str(path))
    assert path.read_bytes() == first


def test_targets_that_were_missing_are_still_asked_for(path):
    X, y, _ = numbers(0, 40)
    y[5] = np.nan
    post = reloaded(eqk.fit(X, y, missing="drop"), path)
    with pytest.raises(ValueError, match="missing target"):
        post.smoother(X[:2], X).to_numpy()


@pytest.mark.parametrize(("levels", "after"), [(None, (0, 1, 2)), ([2, 1], (2, 1, 0))])
def test_listed_levels_keep_their_order_through_an_update(levels, after, path):
    basis = Categorical(0, levels=levels)
    post = reloaded(eqk.fit([1, 2, 1], [1.0, 2.0, 1.5], basis=basis, alpha=1, beta=1), path)
    assert eqk.update(post, [0, 1], [3.0, 1.0]).basis.levels == after


def fit_levels(*levels):
    X = np.fromiter(levels, dtype=object)
    return eqk.fit(X, np.arange(len(X)), basis=Categorical(0), alpha=1, beta=1)


def test_numpy_numbers_in_a_tuple_are_saved(path):
    post = fit_levels((np.int64(1), np.float32(0.5)), (np.int64(2), np.True_))
    assert reloaded(post, path).basis.levels == ((1, 0.5), (2, True))


def test_a_level_that_would_come_back_changed_is_refused(path):
    nanosecond = pytest.importorskip("pandas").Timedelta(1, "ns")
    with pytest.raises(TypeError, match="cannot be saved"):
        eqk.save(fit_levels((nanosecond,), (2 * nanosecond,)), path)


@pytest.mark.parametrize(
    ("functions", "error", "message"),
    [
        ([], ValueError, "2 Custom terms, but functions has 0. Pass 'ripples', 'folds'"),
        ([ripples], ValueError, "functions has 1"),
        ([ripples, folds, folds], ValueError, "functions has 3"),
        ([folds, ripples], ValueError, "out of order"),
        (ripples, TypeError, "sequence of functions"),
        (["ripples", "folds"], TypeError, "sequence of functions"),
    ],
)
def test_wrong_functions_are_refused(functions, error, message, path):
    with pytest.raises(error, match=message):
        reloaded(model("functions")[0], path, functions)


def test_a_model_without_custom_terms_takes_no_functions(path):
    with pytest.raises(ValueError, match="no Custom term"):
        reloaded(fit_constant(40), path, [ripples])


def test_a_function_may_be_renamed_but_must_keep_its_size(path):
    post, _, Xq, _ = model("functions")
    renamed = reloaded(post, path, [lambda x: ripples(x), folds])
    assert_array_equal(renamed.predict(Xq), post.predict(Xq))
    with pytest.raises(ValueError, match=r"Custom term returned .* shape \(30, 3\)"):
        eqk.load(path, functions=[np.sin, folds]).predict(Xq)


# Writing


@pytest.mark.parametrize("existed", [True, False])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize("step", ["numpy.lib.format.write_array", "os.fsync", "os.replace"])
def test_a_failed_save_leaves_the_folder_as_it_was(step, error, existed, path, monkeypatch):
    def contents():
        return {file.name: file.read_bytes() for file in path.parent.iterdir()}

    def fail(*arguments, **options):
        raise error

    if existed:
        eqk.save(fit_constant(40), path)
    before, post = contents(), fit_constant(50)
    with monkeypatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(step, fail)
        eqk.save(post, path)
    assert contents() == before


def test_what_cannot_be_saved_leaves_the_old_file(path):
    class Mine(Linear):
        pass

    eqk.save(fit_constant(40), path)
    for post, message in [
        (fit_levels(frozenset("a"), frozenset("b")), "frozenset, which cannot be saved"),
        (eqk.fit(*numbers(0, 40)[:2], basis=Mine()), "Mine is not a term of eqk.basis"),
        (fit_constant(50).moments, "post must be a Posterior"),
    ]:
        with pytest.raises(TypeError, match=message):
            eqk.save(post, path)
    assert eqk.load(path).n_rows == 40


@pytest.mark.skipif(os.name != "posix", reason="links and permissions are POSIX's")
def test_saving_again_keeps_a_link_and_the_permissions(path):
    eqk.save(fit_constant(40), path)
    path.chmod(0o640)
    link = path.with_name("latest.eqk")
    link.symlink_to(path)
    eqk.save(fit_constant(50), link)
    assert link.is_symlink()
    assert eqk.load(path).n_rows == 50
    assert path.stat().st_mode & 0o777 == 0o640
    assert sorted(path.parent.iterdir()) == [link, path]


def test_wrong_paths(path):
    with pytest.raises(FileNotFoundError, match="no folder"):
        eqk.save(fit_constant(40), path / "inner.eqk")
    with pytest.raises(ValueError, match="is a folder"):
        eqk.save(fit_constant(40), path.parent)
    with pytest.raises(FileNotFoundError):
        eqk.load(path)


# Damage


@pytest.fixture
def small(peer_data):
    return (peer_data / "model_v1_constant.eqk").read_bytes()


def members_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def edited(data, place, value):
    """Return a file with sound checksums, and another value at a dotted place in its header."""
    members = members_of(data)
    entry = header = json.loads(members["header.json"])
    *keys, last = (int(key) if key.isdecimal() else key for key in place.split("."))
    for key in keys:
        entry = entry[key]
    entry[last] = value
    return zipped({**members, "header.json": json.dumps(header)})


def assert_refused(data, path, message=DAMAGED, functions=()):
    """Check the error, and that nothing large was allocated on the way to it."""
    path.write_bytes(data)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=message) as caught:
            eqk.load(path, functions=functions)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert path.name in str(caught.value)


def test_a_truncated_file_is_refused(small, path):
    for length in [*range(0, len(small), 53), *range(len(small) - 24, len(small))]:
        assert_refused(small[:length], path)


def test_a_flipped_bit_is_refused_or_changes_nothing(small, path):
    """A zip file has bytes that nothing reads, such as its dates."""

    def state(data):
        path.write_bytes(data)
        return pickle.dumps(eqk.load(path))

    whole, places, refused = state(small), range(0, len(small), 7), 0
    for place in places:
        damaged = bytearray(small)
        damaged[place] ^= 1 << place % 8
        try:
            assert state(damaged) == whole, place
        except ValueError as error:
            assert DAMAGED in str(error)
            refused += 1
    assert refused > 0.75 * len(places)


OTHER_FILES = {
    "text": b"a,b\n1,2\n",
    "npy": npy(np.eye(3)),
    "pickle": pickle.dumps({"format": "eqk"}),
    "npz": zipped({"mean.npy": npy(np.ones(3))}),
    "other header": zipped({"header.json": '{"format": "other", "version": 9}'}),
    "list": zipped({"header.json": "[1]"}),
    "not json": zipped({"header.json": b"\xff\xfe{"}),
    "nested": zipped({"header.json": "[" * 20_000}),
    "header alone": zipped({"header.json": '{"format": "eqk", "version": 1}'}),
}


@pytest.mark.parametrize("kind", OTHER_FILES)
def test_other_files_are_refused(kind, path):
    assert_refused(OTHER_FILES[kind], path)


def test_a_newer_version_says_so_whatever_else_it_holds(small, path):
    assert_refused(edited(small, "version", 3), path, "version 3, which is newer.*Upgrade eqk")
    future = io.BytesIO(zipped({"header.json": '{"format": "eqk", "version": 7}'}))
    with zipfile.ZipFile(future, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("novelty", bytes(100_000))
    assert_refused(future.getvalue(), path, "version 7, which is newer")


def test_a_file_that_was_zipped_again_loads_unless_compressed(small, path):
    path.write_bytes(edited(small, "version", 1))
    assert eqk.load(path).n_rows == 40
    assert_refused(zipped(members_of(small), zipfile.ZIP_DEFLATED), path, "is compressed")


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("version", 0),
        ("version", "1"),
        ("basis.columns", 10**30),
        ("basis.terms.0", []),
        ("basis.terms.0.kind", "Basis"),
        ("basis.terms.0.columns", ["a", "z"]),
        ("basis.terms.1.options.degree", 10**12),
        ("basis.terms.2.options.centers", [[0.0]] * 3),
        ("basis.terms.3.options.centers", 10**12),
        ("basis.terms.4.options.order", 10**12),
        ("basis.terms.5.options.size", 10**9),
        ("basis.terms.6.options", {"size": 7}),
        ("basis.terms.7.options.levels", ["east", "east", "west"]),
        ("basis.terms.9.options.levels.0", {"set": []}),
        ("basis.terms.10.options.size", 10**12),
        ("settings.alpha", [1.0]),
        ("settings.intercept", "no"),
        ("moments.count", -1),
        ("moments.log_weight", float("nan")),
        ("posterior.rank", 10**12),
        ("posterior.beta", -1.0),
        ("posterior.dof", float("inf")),
        ("posterior.dependent", [10**6]),
    ],
    ids=lambda value: str(value)[:32],
)
def test_an_absurd_header_is_refused(place, value, peer_data, path):
    data = edited((peer_data / "model_v1.eqk").read_bytes(), place, value)
    assert_refused(data, path, functions=[ripples])


def test_each_array_must_be_there_and_be_what_the_header_says(small, path):
    members, huge = members_of(small), io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(huge, claim)
    for name in members.keys() - {"header.json"}:
        others = {other: data for other, data in members.items() if other != name}
        assert_refused(zipped(others), path, f"it lacks '{name}'")
    mean = np.load(io.BytesIO(members["mean.npy"]))
    wrong = [mean[1:], mean.astype(np.int64), mean.astype(object), mean * np.nan]
    for data in [*map(npy, wrong), npy(mean)[:-8], huge.getvalue()]:
        assert_refused(zipped({**members, "mean.npy": data}), path, "mean is not")


def test_a_member_that_claims_gigabytes_is_refused(small, path):
    data = bytearray(zipped(members_of(small)))
    struct.pack_into("<II", data, data.rindex(b"PK\x01\x02") + 20, 4 * 10**9, 4 * 10**9)
    assert_refused(data, path, "claims to be larger than the file")
