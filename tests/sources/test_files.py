"""Reading .npy and Parquet files, and writing per-row results to disk."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from source_kinds import (
    ARRAYS,
    FEATURES,
    FILE_CUTS,
    LABELLED,
    TABLES,
    TARGET,
    WEIGHTS,
    N,
    X,
    assert_same,
    glob_of,
    need,
    summarized,
    write_npy,
    write_parquet,
)

import eqk
from eqk.basis import Linear

pytestmark = pytest.mark.usefixtures("backend")
both_formats = pytest.mark.parametrize("suffix", ["npy", "parquet"])


def write(suffix, rows, folder, cuts=FILE_CUTS):
    if suffix == "npy":
        return write_npy(rows, folder, cuts)
    return write_parquet(dict(zip("abcd", rows.T, strict=False)), folder, cuts)


@both_formats
def test_row_numbers_run_across_files(suffix, tmp_path):
    rows = np.tile(X, (10, 1))
    rows[2_345, 1] = np.nan
    with pytest.raises(ValueError, match=r"row 2,345, column (1|'b')"):
        eqk.fit(glob_of(write(suffix, rows, tmp_path, [1_000, 2_000])), np.tile(TARGET, 10))


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "header only": lambda path: path.write_bytes(path.read_bytes()[:20]),
    "empty": lambda path: path.write_bytes(b""),
    "text": lambda path: path.write_text("a,b,c\n1,2,3\n" * 50),
    "absent": lambda path: path.unlink(),
}


@both_formats
@pytest.mark.parametrize("which", [0, 2])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_named(suffix, which, damage, tmp_path):
    paths = write(suffix, X, tmp_path)
    DAMAGE[damage](paths[which])
    with pytest.raises((ValueError, FileNotFoundError), match=paths[which].name):
        eqk.fit(paths, TARGET)


def test_a_parquet_file_with_a_damaged_page_is_named(tmp_path):
    paths = write("parquet", X, tmp_path)
    content = paths[1].read_bytes()
    paths[1].write_bytes(content[:4] + b"\xff" * 200 + content[204:])
    with pytest.raises(ValueError, match=paths[1].name):
        eqk.fit(paths, TARGET)


@both_formats
def test_a_glob_that_matches_nothing_is_named(suffix, tmp_path):
    with pytest.raises((ValueError, FileNotFoundError), match=rf"day-\*\.{suffix}"):
        eqk.fit(str(tmp_path / f"day-*.{suffix}"), TARGET)


@both_formats
def test_a_file_that_lacks_a_column_is_named(suffix, tmp_path):
    paths = write(suffix, X, tmp_path)
    write(suffix, X[130:, :2], tmp_path, ())[0].replace(paths[2])
    write(suffix, X[:1], tmp_path, ())
    with pytest.raises(ValueError, match=paths[2].name):
        eqk.fit(paths, TARGET)


def test_a_parquet_file_with_text_for_numbers_is_named(tmp_path):
    paths = write_parquet(FEATURES, tmp_path, FILE_CUTS)
    columns = {name: values[130:] for name, values in FEATURES.items()} | {"b": ["4"] * 170}
    need("pyarrow.parquet").write_table(need("pyarrow").table(columns), paths[2])
    with pytest.raises((ValueError, TypeError), match=paths[2].name):
        eqk.fit(paths, TARGET)


def test_a_pickle_in_an_npy_file_is_refused(tmp_path):
    np.save(tmp_path / "objects.npy", X.astype(object), allow_pickle=True)
    with pytest.raises((ValueError, TypeError), match=r"objects\.npy"):
        eqk.fit(tmp_path / "objects.npy", TARGET)


def test_a_csv_path_is_told_how_to_come_in(tmp_path):
    np.savetxt(tmp_path / "rows.csv", X, delimiter=",")
    with pytest.raises((ValueError, TypeError), match=r"(read|scan|open)_csv"):
        eqk.fit(tmp_path / "rows.csv", TARGET)


def test_a_file_whose_name_looks_like_a_glob(tmp_path):
    np.save(tmp_path / "rows[1].npy", X)
    assert_same([eqk.leverage(tmp_path / "rows[1].npy")], [eqk.leverage(X)])


def test_parquet_columns_that_are_not_needed_are_not_read(tmp_path):
    (path,) = write_parquet(LABELLED, tmp_path)
    unused = need("pyarrow.parquet").read_metadata(path).row_group(0).column(0)
    assert unused.path_in_schema == "g"
    with path.open("r+b") as file:
        file.seek(unused.dictionary_page_offset)
        file.write(b"\xff" * unused.total_compressed_size)
    expected = summarized(eqk.fit(X, TARGET))
    for source in (path, need("pyarrow.dataset").dataset(path), need("polars").scan_parquet(path)):
        assert_same(summarized(eqk.fit(source, "y", basis=Linear(list("abc")))), expected)


@pytest.mark.parametrize("kind", TABLES)
def test_a_named_column_is_not_a_default_feature_and_text_is_categorical(kind, tmp_path):
    post = eqk.fit(TABLES[kind](LABELLED, tmp_path), "y", weights="w", alpha=0)
    levels = LABELLED["g"][:, None] == ["north", "south", "west"]
    expected = eqk.fit(np.column_stack([X, levels]), TARGET, weights=WEIGHTS, alpha=0)
    assert len(post.coef) == 7
    found = post.predict(TABLES[kind](LABELLED, tmp_path))
    assert_same([found], [expected.predict(np.column_stack([X, levels]))])


@pytest.mark.parametrize("kind", TABLES)
def test_an_absent_column_is_named(kind, tmp_path):
    with pytest.raises(ValueError, match="'delay'"):
        eqk.fit(TABLES[kind](LABELLED, tmp_path), "delay")


KNOWN_AND_UNKNOWN_LENGTH = pytest.mark.parametrize("kind", ["memmap", "npy glob", "one buffer"])


@KNOWN_AND_UNKNOWN_LENGTH
def test_predictions_go_into_a_memmap(kind, tmp_path):
    post, source = eqk.fit(X, TARGET), ARRAYS[kind](X, tmp_path)
    out = np.lib.format.open_memmap(tmp_path / "scores.npy", "w+", shape=(N,))
    assert post.predict(source, out=out) is out
    out.flush()
    assert_same([np.load(tmp_path / "scores.npy")], [post.predict(X)])
    for length in (N - 1, N + 1):
        with pytest.raises(ValueError, match="out"):
            post.predict(source, out=np.empty(length))


@KNOWN_AND_UNKNOWN_LENGTH
@pytest.mark.parametrize(
    ("call", "stored", "derived"),
    [
        (lambda post, rows, **out: post.predictive(rows, **out), ["mean", "latent_std"], ["std"]),
        (
            lambda post, rows, **out: eqk.diagnose(post, rows, TARGET, weights=WEIGHTS, **out),
            ["leverage", "residual"],
            ["loo_residual", "loo_std", "studentized", "cooks_distance", "press"],
        ),
    ],
    ids=["predictive", "diagnose"],
)
def test_results_go_into_a_folder(kind, call, stored, derived, tmp_path):
    post, folder = eqk.fit(X, TARGET, weights=WEIGHTS), tmp_path / "results" / "today"
    found, expected = call(post, ARRAYS[kind](X, tmp_path), out=folder), call(post, X)
    for name in stored + derived:
        assert_same([getattr(found, name)], [getattr(expected, name)])
    for name in stored:
        assert isinstance(getattr(found, name), np.memmap)
        assert_array_equal(np.load(folder / f"{name}.npy"), getattr(found, name))


def test_a_folder_that_is_used_again_holds_only_the_new_results(tmp_path):
    post = eqk.fit(X, TARGET)
    post.predictive(X, out=str(tmp_path))
    post.predictive(lambda: iter([X[:5]]), out=str(tmp_path))
    assert_same([np.load(tmp_path / "mean.npy")], [post.predict(X[:5])])
