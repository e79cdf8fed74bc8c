"""Which files a path, a glob, a folder, a list or a URI means."""

import glob

import pytest
from source_kinds import (
    FEATURES,
    FILE_CUTS,
    TARGET,
    N,
    X,
    assert_same,
    need,
    summarized,
    write_npy,
    write_parquet,
)

import eqk


@pytest.fixture(params=["npy", "parquet"])
def out(request, tmp_path):
    """A folder of three files, with what Spark and macOS leave beside them."""
    folder = tmp_path / "the out"
    folder.mkdir()
    if request.param == "npy":
        write_npy(X, folder, FILE_CUTS)
    else:
        write_parquet(FEATURES, folder, FILE_CUTS)
    for name in ("_SUCCESS", ".part-0.crc", f"._part-0.{request.param}"):
        (folder / name).write_text("no data")
    return folder


def files_in(folder):
    return [path for path in folder.iterdir() if path.is_file()]


WAYS = {
    "folder": lambda out: out,
    "star": lambda out: f"{out}/*",
    "two stars": lambda out: f"{out.parent}/**",
    "two stars and a name": lambda out: f"{out.parent}/**/part-?.*",
    "glob of folders": lambda out: f"{out.parent}/the*",
    "list of one folder": lambda out: [str(out)],
    "list of globs": lambda out: [f"{out}/part-[01].*", f"{out}/part-2*"],
    "list with markers": lambda out: sorted(glob.glob(f"{out}/*")),
    "set": lambda out: set(files_in(out)),
    "Path.glob": lambda out: out.glob("*"),
    "Path.rglob": lambda out: out.parent.rglob("*"),
    "folder's URI": lambda out: out.as_uri(),
    "URI with a glob": lambda out: out.as_uri() + "/*",
    "list of URIs": lambda out: [path.as_uri() for path in sorted(out.glob("part*"))],
}


@pytest.mark.parametrize("way", WAYS)
def test_every_way_to_name_the_files(way, out):
    if "URI" in way:
        need("pyarrow")
    assert_same(summarized(eqk.fit(WAYS[way](out), TARGET)), summarized(eqk.fit(X, TARGET)))


@pytest.mark.parametrize("spell", [str, lambda path: path])
def test_a_list_of_folders(spell, tmp_path):
    folders = [tmp_path / "east", tmp_path / "west"]
    for folder, rows in zip(folders, (slice(100), slice(100, N)), strict=True):
        folder.mkdir()
        write_parquet({name: values[rows] for name, values in FEATURES.items()}, folder, [50])
    assert_same([eqk.fit(list(map(spell, folders)), TARGET).coef], [eqk.fit(X, TARGET).coef])


@pytest.mark.parametrize("pattern", ["", "*", "**/part*"])
def test_hidden_folders_are_passed_over(pattern, out):
    (out / "_temporary").mkdir()
    (out / "_temporary" / "part-3.parquet").write_text("no data")
    assert eqk.fit(out / pattern, TARGET).n_rows == N


def test_a_relative_glob(out, monkeypatch):
    monkeypatch.chdir(out)
    assert eqk.fit("*", TARGET).n_rows == N


def test_a_glob_for_data_files_takes_a_name_with_an_underscore(tmp_path):
    write_npy(X, tmp_path, [100])[0].rename(tmp_path / "_first.npy")
    assert eqk.fit(str(tmp_path / "*.npy"), TARGET).n_rows == N


def test_globs_that_overlap_warn(tmp_path):
    write_parquet({**FEATURES, "y": TARGET}, tmp_path, FILE_CUTS)
    with pytest.warns(eqk.EqkWarning, match=r"part-1\.parquet' more than once"):
        eqk.fit([f"{tmp_path}/*.parquet", f"{tmp_path}/./*1.parquet"], "y")


def test_a_dataset_that_repeats_a_file_warns(tmp_path):
    paths = write_parquet({**FEATURES, "y": TARGET}, tmp_path)
    with pytest.warns(eqk.EqkWarning, match="more than once"):
        eqk.fit(need("pyarrow.dataset").dataset(paths * 2), "y")


def test_an_empty_folder_is_named(tmp_path):
    with pytest.raises(ValueError, match="matches no file"):
        eqk.fit(tmp_path, "y")


def test_labels_that_are_web_addresses_are_not_paths():
    labels = ["https://example.org/a", "https://example.org/b"] * (N // 2)
    assert eqk.fit(labels, TARGET, basis=eqk.basis.Categorical(0), alpha=1).n_rows == N


def test_labels_that_name_folders_are_not_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for label in ("cat", "dog"):
        (tmp_path / label).mkdir()
    labels = ["cat", "dog"] * (N // 2)
    assert eqk.fit(labels, TARGET, basis=eqk.basis.Categorical(0), alpha=1).n_rows == N
