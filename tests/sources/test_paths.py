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
    "URI with a question mark": lambda out: out.as_uri() + "/part-?.*",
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


def test_a_file_that_is_named_twice_is_read_once(out):
    first, second, _ = sorted(out.glob("part*"))
    (link := out.parent / f"link{first.suffix}").symlink_to(first)
    for rows in ([f"{out}/*", f"{out}/./*1.*"], [first, link, second, out], {out, second}):
        assert_same([eqk.fit(rows, TARGET).coef], [eqk.fit(X, TARGET).coef])


@pytest.mark.parametrize("kind", ["parquet", "ipc"])
def test_a_dataset_that_repeats_a_file_is_refused(kind, tmp_path):
    ds = need("pyarrow.dataset")
    ds.write_dataset(need("pyarrow").table({**FEATURES, "y": TARGET}), tmp_path, format=kind)
    with pytest.raises(ValueError, match="more than once"):
        eqk.fit(ds.dataset(list(tmp_path.iterdir()) * 2, format=kind), "y")


@pytest.fixture
def twelve(tmp_path):
    return write_npy(X, tmp_path, range(25, 300, 25))


def test_a_list_is_read_as_given(twelve):
    assert_same([eqk.fit(twelve, TARGET).coef], [eqk.fit(X, TARGET).coef])
    post = eqk.fit(X, TARGET)
    assert_same([post.predict(twelve[::-1])[:25]], [post.predict(X[-25:])])
    with pytest.warns(eqk.OrderWarning, match="part-10") as warned:
        predicted = post.predict(sorted(twelve))
    assert len(warned) == 1
    assert_same([predicted[50:75]], [post.predict(X[250:275])])


@pytest.mark.parametrize("way", ["folder", "star", "list of one folder", "set", "Path.glob"])
def test_files_whose_names_sort_against_their_numbers_are_refused(way, twelve, tmp_path):
    with pytest.raises(ValueError, match=r"part-10.*part-2.*Pass a list"):
        eqk.fit(WAYS[way](tmp_path), TARGET)
    post = eqk.fit(X, TARGET)
    assert_same([post.predict(post.contrast(WAYS[way](tmp_path)))], [[TARGET.mean()]])


@pytest.mark.parametrize(
    ("log", "reader"),
    [
        ("_delta_log/0.json", "to_pyarrow_dataset"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "scan_iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused_however_it_is_reached(log, reader, tmp_path):
    table = tmp_path / "table"
    for folder in (table / "data", (table / log).parent):
        folder.mkdir(parents=True)
    (table / log).write_text("{}")
    live = write_parquet({**FEATURES, "y": TARGET}, table / "data", FILE_CUTS)
    patterns = [table, tmp_path, table / "data", f"{tmp_path}/*/data/*.parquet"]
    for rows in (*patterns, [table], table.as_uri(), table.rglob("*.parquet")):
        with pytest.raises(ValueError, match=reader):
            eqk.fit(rows, "y")
    assert eqk.fit(live, "y").n_rows == N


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
