"""Parquet files that differ, are partitioned, hold an index, or are damaged."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from source_kinds import FEATURES, TARGET, X, need, write_parquet

import eqk
from eqk.basis import Categorical, Linear

pa, pq, ds = need("pyarrow"), need("pyarrow.parquet"), need("pyarrow.dataset")

_rng = np.random.default_rng(0)
FIRST, LATER = np.arange(100) % 7, _rng.normal(size=100)
BOTH = np.concatenate([FIRST, LATER])
Y = 2 * BOTH + _rng.normal(scale=0.1, size=200)

WAYS = {
    "folder": lambda folder: folder,
    "glob": lambda folder: f"{folder}/**/*.parquet",
    "list": lambda folder: sorted(folder.rglob("*.parquet")),
    "dataset": lambda folder: ds.dataset(folder, partitioning="hive"),
    "filtered": lambda folder: ds.dataset(folder, partitioning="hive").filter(ds.field("y") < 99),
}
every_way = pytest.mark.parametrize("way", WAYS)
unfiltered = pytest.mark.parametrize("way", [way for way in WAYS if way != "filtered"])


def write(folder, first, later=LATER, names=("a.parquet", "b.parquet"), **options):
    """Write two files, with these values of x."""
    for name, x, rows in zip(names, (first, later), (slice(100), slice(100, 200)), strict=True):
        columns = {"z": BOTH[rows], "y": Y[rows]} | ({} if x is None else {"x": x})
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), folder / name, **options)
    return folder


def slope(rows, column="x", **options):
    return eqk.fit(rows, "y", basis=Linear([column]), alpha=0, **options).coef[0]


@unfiltered
@pytest.mark.parametrize("kind", ["float32", "int8", "uint64"])
def test_numbers_widen_without_loss(way, kind, tmp_path):
    rows = WAYS[way](write(tmp_path, FIRST.astype(kind)))
    assert_allclose(slope(rows), np.polyfit(BOTH, Y, 1)[0], rtol=1e-12)


def test_a_filtered_dataset_that_would_narrow_its_numbers_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"'x' as float, after .*a\.parquet"):
        slope(WAYS["filtered"](write(tmp_path, FIRST.astype("float32"))))
    schema = pa.schema(dict.fromkeys("zyx", pa.float64()))
    rows = ds.dataset(tmp_path, schema=schema).filter(ds.field("y") < 99)
    assert_allclose(slope(rows), np.polyfit(BOTH, Y, 1)[0], rtol=1e-12)


@unfiltered
def test_a_file_of_nulls_has_missing_values(way, tmp_path):
    rows = WAYS[way](write(tmp_path, pa.nulls(100)))
    assert_allclose(slope(rows, missing="drop"), np.polyfit(LATER, Y[100:], 1)[0], rtol=1e-12)


@every_way
@pytest.mark.parametrize("kind", [pa.large_string(), pa.dictionary(pa.int8(), pa.string())])
def test_text_is_one_column_however_it_is_stored(way, kind, tmp_path):
    first, later = pa.array(["p", "q"] * 50).cast(kind), ["q", "r"] * 50
    post = eqk.fit(WAYS[way](write(tmp_path, first, later)), "y", basis=Categorical("x"), alpha=1)
    table = pa.table({"x": first.to_pylist() + later, "y": Y})
    assert_allclose(post.coef, eqk.fit(table, "y", basis=Categorical("x"), alpha=1).coef)


@every_way
@pytest.mark.parametrize("first", [None, FIRST.astype("datetime64[D]"), FIRST.astype(str)])
def test_another_difference_names_the_file_if_the_column_is_used(way, first, tmp_path):
    rows = WAYS[way](write(tmp_path, first))
    for basis in (None, Linear(["x"])):
        with pytest.raises(ValueError, match=r"(?=.*a\.parquet)(?=.*'x')"):
            eqk.fit(rows, "y", basis=basis)
    assert_allclose(slope(rows, "z"), np.polyfit(BOTH, Y, 1)[0])


def test_integers_that_floats_cannot_hold_name_the_file(tmp_path):
    with pytest.raises(ValueError, match=r"a\.parquet.*does not fit"):
        slope(write(tmp_path, FIRST + 2**60))


def test_lists_of_a_fixed_size_widen(tmp_path):
    pairs = np.column_stack([BOTH, BOTH**2])
    first = pa.FixedSizeListArray.from_arrays(pairs[:100].astype("float32").ravel(), 2)
    write(tmp_path, first, pa.FixedSizeListArray.from_arrays(pairs[100:].ravel(), 2))
    post = eqk.fit(tmp_path, "y", basis=Linear(["x[0]", "x[1]"]), alpha=0)
    assert_allclose(post.coef, np.polyfit(BOTH, Y, 2)[1::-1], rtol=1e-9)


def test_a_datasets_own_schema_is_kept(tmp_path):
    schema = pa.schema({"y": pa.float64(), "z": pa.float64()})
    assert len(eqk.fit(ds.dataset(write(tmp_path, None), schema=schema), "y").coef) == 1


def test_a_dataset_of_some_row_groups(tmp_path):
    whole = ds.dataset(write_parquet({**FEATURES, "y": TARGET}, tmp_path))
    first, _, last = next(whole.get_fragments()).split_by_row_group()
    some = ds.FileSystemDataset([first, last], whole.schema, whole.format, whole.filesystem)
    kept = np.r_[:100, 200:300]
    assert_allclose(eqk.fit(some, "y").coef, eqk.fit(X[kept], TARGET[kept]).coef)


def partitioned(folder, *keys):
    return write(folder, FIRST, names=[f"site={key}/part.parquet" for key in keys])


@pytest.mark.parametrize("way", ["folder", "glob", "list"])
@pytest.mark.parametrize(
    ("keys", "values"),
    [(("007", "07"), ["007", "07"]), (("01", "2"), [1, 2]), (("a%20b", "c"), ["a b", "c"])],
)
def test_partition_keys_can_be_named(way, keys, values, tmp_path):
    rows = WAYS[way](partitioned(tmp_path, *keys))
    post = eqk.fit(rows, "y", basis=Categorical("site"), alpha=0)
    assert_allclose(post.predict(pa.table({"site": values})), [Y[:100].mean(), Y[100:].mean()])
    assert_allclose(post.predict(rows), np.repeat([Y[:100].mean(), Y[100:].mean()], 100))


@pytest.mark.parametrize(
    ("way", "width"), [("folder", 3), ("dataset", 3), ("glob", 2), ("list", 2)]
)
def test_only_the_keys_below_a_folder_are_features_by_default(way, width, tmp_path):
    rows = WAYS[way](partitioned(tmp_path / "run=1", 1, 2))
    assert len(eqk.fit(rows, "y", alpha=1).coef) == width


@pytest.mark.parametrize("way", ["dataset", "filtered"])
def test_keys_that_a_dataset_merges_are_refused_if_they_are_used(way, tmp_path):
    rows = WAYS[way](partitioned(tmp_path, "007", "07"))
    with pytest.raises(ValueError, match="'007' and '07'"):
        eqk.fit(rows, "y", basis=Categorical("site"))
    assert_allclose(slope(rows, "z"), np.polyfit(BOTH, Y, 1)[0])


@pytest.mark.parametrize("way", ["folder", "glob", "list", "dataset"])
@pytest.mark.parametrize("key", ["12", "007"])
def test_a_key_that_the_model_holds_as_text_is_text_alone_too(way, key, tmp_path):
    post = eqk.fit(partitioned(tmp_path, key, "A7"), "y", basis=Categorical("site"), alpha=0)
    rows = WAYS[way](tmp_path / f"site={key}")
    if way == "dataset":
        rows = WAYS[way](write(tmp_path / "_2", FIRST, names=[f"site={key}/{c}" for c in "ab"]))
    assert_allclose(post.predict(rows), Y[:100].mean())
    assert eqk.update(post, rows, "y").feature_names == post.feature_names


@pytest.mark.parametrize("way", [*WAYS, "table", "batches"])
@pytest.mark.parametrize("ids", [np.arange(200) ** 2, ["p", "q"] * 100])
def test_a_stored_index_is_a_column_only_where_it_is_named(way, ids, tmp_path):
    frame = need("pandas").DataFrame({"id": ids, "x": BOTH, "y": Y}).set_index("id")
    frame.to_parquet(tmp_path / "a.parquet")
    rows = WAYS.get(way, pq.read_table)(tmp_path)
    if way == "batches":
        rows = rows.to_reader
    for y in ("y", "y ~ ."):
        assert_allclose(eqk.fit(rows, y, alpha=0).coef, np.polyfit(BOTH, Y, 1)[:1])
    assert_allclose(slope(rows), np.polyfit(BOTH, Y, 1)[0])
    named = Categorical("id") if isinstance(ids, list) else Linear(["id"])
    assert eqk.fit(rows, "y", basis=named, alpha=1).n_rows == 200


@every_way
def test_one_changed_byte_fails_the_checksum(way, tmp_path):
    write(tmp_path, FIRST * 1.0, write_page_checksum=True, compression="none", use_dictionary=False)
    content = bytearray((tmp_path / "b.parquet").read_bytes())
    content[content.index(LATER[40:42].tobytes()) + 7] ^= 0x10
    (tmp_path / "b.parquet").write_bytes(content)
    with pytest.raises(ValueError, match="checksum" if way == "filtered" else r"b\.parquet"):
        slope(WAYS[way](tmp_path), "z")


def test_a_dataset_of_a_list_has_its_order_and_one_of_a_folder_is_judged_as_that_is(tmp_path):
    paths = write_parquet(FEATURES, tmp_path, range(25, 300, 25))
    for rows in (paths, ds.dataset(paths)):
        assert_allclose(eqk.fit(rows, TARGET).coef, eqk.fit(X, TARGET).coef)
    for rows in (tmp_path, ds.dataset(tmp_path)):
        with pytest.raises(ValueError, match="part-10"):
            eqk.fit(rows, TARGET, alpha=1)
