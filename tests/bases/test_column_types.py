"""What each type of a table's column is read as."""

import decimal
import uuid

import numpy as np
import pytest
from dense_model import assert_close, assert_same_fit

import eqk
from eqk._rows.convert import as_frame
from eqk.basis import Categorical, Linear, Spline

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

N = 60
rng = np.random.default_rng(0)
EMB, CODES = rng.normal(size=(N, 3)), np.arange(N) % 3
Y = EMB @ [1, 2, 3] + CODES + 0.1 * rng.normal(size=N)


def lists(matrix, mask=None):
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1], mask=mask)


def in_chunks(table):
    return pa.Table.from_batches(table.to_batches(max_chunksize=7))


LIBRARIES = {
    "arrow": lambda table: table,
    "arrow chunks": in_chunks,
    "polars": pl.from_arrow,
    "polars chunks": lambda table: pl.from_arrow(in_chunks(table), rechunk=False),
    "pandas": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
}


@pytest.fixture(params=LIBRARIES)
def library(request):
    return LIBRARIES[request.param]


@pytest.mark.parametrize("width", [1, 2, 384])
def test_a_fixed_size_list_is_that_many_columns(library, width, backend):
    matrix = np.random.default_rng(1).normal(size=(N, width)).astype(np.float32)
    rows = library(pa.table({"emb": lists(matrix), "y": Y}))
    post, expected = eqk.fit(rows, "y", alpha=1, beta=1), eqk.fit(matrix, Y, alpha=1, beta=1)
    assert post.feature_names == [f"emb[{j}]" for j in range(width)]
    assert_close(post.predict(rows[5:]), expected.predict(matrix[5:]))
    assert_close(post.kernel(rows)[[9, 2], :4], expected.kernel(matrix)[[9, 2], :4])


@pytest.mark.parametrize("name", ["arrow", "polars", "pandas"])
def test_a_list_column_is_read_in_place(name):
    frame = as_frame(LIBRARIES[name](pa.table({"emb": lists(EMB)})), "X")
    (strip,) = frame[10:].numbers(frame.schema.columns)
    assert np.shares_memory(strip, EMB)


def test_a_term_names_a_list_or_its_items(library):
    rows = library(pa.table({"g": CODES, "emb": lists(EMB)}))
    assert_same_fit(eqk.fit(rows, Y, basis=Linear("emb")), eqk.fit(EMB, Y))
    post = eqk.fit(rows, Y, basis=Linear(["emb[2]", "g", "emb[0]"]))
    assert_same_fit(post, eqk.fit(np.c_[EMB[:, 2], CODES, EMB[:, 0]], Y))
    with pytest.raises(ValueError, match=r"'emb' is a list of 3.*'emb\[0\]'"):
        eqk.fit(rows, Y, basis=Spline("emb"))


def test_a_null_list_or_item_is_missing(library):
    items = pa.array(EMB.ravel(), mask=np.arange(3 * N) == 3 * 20 + 1)
    emb = pa.FixedSizeListArray.from_arrays(items, 3, mask=pa.array(np.arange(N) == 30))
    rows, kept = library(pa.table({"emb": emb})), ~np.isin(np.arange(N), [20, 30])
    with pytest.raises(ValueError, match=r"row 20, column 'emb\[1\]'"):
        eqk.fit(rows, Y)
    assert_same_fit(eqk.fit(rows, Y, missing="drop"), eqk.fit(EMB[kept], Y[kept]))


def test_sources_are_asked_for_the_stored_list(tmp_path):
    table, path = pl.DataFrame({"emb": EMB, "y": Y}), tmp_path / "rows.parquet"
    table.write_parquet(path)
    for rows in (path, pl.scan_parquet(path), lambda: table.iter_slices(25)):
        post = eqk.fit(rows, "y")
        assert_same_fit(post, eqk.fit(EMB, Y))
        assert post.kernel(rows).shape == (N, N)


@pytest.mark.parametrize("value", [["a", "b"], {"a": 1.0}], ids=["list", "struct"])
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_other_nested_types_are_refused_only_if_read(table, value):
    rows = table({"nested": [value] * N, "x": EMB[:, 0]})
    for basis in (None, Categorical("nested")):
        with pytest.raises(TypeError, match="'nested' of X has the type"):
            eqk.fit(rows, Y, basis=basis)
    post = eqk.fit(lambda: [(rows, Y)], basis=Linear("x"))
    assert_same_fit(post, eqk.fit(EMB[:, 0], Y))
    kernel = post.kernel(lambda: [rows])
    assert kernel.shape == (N, N)
    assert_close(kernel[[9, 2]], post.kernel(rows)[[9, 2]])


@pytest.mark.parametrize("null_encoding", ["mask", "encode"])
def test_a_null_in_a_dictionary_is_missing(library, null_encoding):
    column = pa.array([10, None, 30, 20] * 3).dictionary_encode(null_encoding)
    rows = library(pa.table({"x": column}))
    post = eqk.fit([10, 20, 30], [1, 2, 4], alpha=1, missing="drop")
    np.testing.assert_allclose(post.predict(rows), post.predict([10, np.nan, 30, 20] * 3))


RARE = {
    "uuid": lambda: pa.array([uuid.UUID(int=i).bytes for i in range(3)], pa.uuid()).take(CODES),
    "decimal32": lambda: pa.array(map(decimal.Decimal, CODES.tolist()), pa.decimal32(4, 1)),
    "string_view": lambda: pa.array(map(str, CODES), pa.string_view()),
    "float16": lambda: pa.array(CODES.astype(np.float16)),
    "runs": lambda: pa.RunEndEncodedArray.from_arrays(np.arange(N) + 1, CODES),
}


@pytest.mark.skipif(not hasattr(pa, "decimal32"), reason="needs PyArrow 19")
@pytest.mark.parametrize("name", RARE)
def test_rare_arrow_types_are_levels_in_any_rows(name):
    rows = in_chunks(pa.table({"g": RARE[name]()}))
    post, expected = (eqk.fit(X, Y, basis=Categorical(0)) for X in (rows, CODES))
    assert_same_fit(post, expected)
    assert_close(post.kernel(rows)[[40, 2, 9]], expected.kernel(CODES)[[40, 2, 9]])


def test_sides_may_be_integer_labels():
    weights = 1 + CODES
    rows = pd.DataFrame(np.c_[Y, EMB, weights])
    post = eqk.fit(rows, 0, weights=4)
    assert_same_fit(post, eqk.fit(EMB, Y, weights=weights))
    assert post.kernel(rows).sum_by(4)[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("wrap", [np.array, pl.Series, lambda ids: ids.tolist()])
def test_large_group_labels_stay_exact(wrap):
    ids = np.array([5, 2**63 + 1, 2**63 + 2], dtype=np.uint64)
    labels, _ = eqk.fit(EMB, Y).kernel(EMB).sum_by(wrap(ids[CODES]))
    assert labels.tolist() == ids.tolist()


def with_null(array):
    valid = pa.py_buffer(np.packbits(np.arange(len(array)) > 0, bitorder="little"))
    return pa.Array.from_buffers(array.type, len(array), [valid, array.buffers()[1]])


def coded(codes, values):
    return pa.table({"x": pa.DictionaryArray.from_arrays(codes, values)})


SHARING = {
    "arrow": lambda b: pa.table({"x": b}),
    "arrow nulls": lambda b: pa.table({"x": with_null(pa.array(b))}),
    "arrow chunks": lambda b: pa.table({"x": pa.chunked_array([b[:4], b[4:]])}),
    "arrow times": lambda b: pa.table({"x": b.view("M8[us]")}),
    "arrow codes": lambda b: coded(b, list("abcdefghijkl")),
    "arrow dictionary": lambda b: coded(np.arange(12), b),
    "arrow lists": lambda b: pa.table({"x": lists(b.reshape(6, 2), pa.array([True, False] * 3))}),
    "polars": lambda b: pl.DataFrame({"x": b}),
    "polars nulls": lambda b: pl.from_arrow(pa.table({"x": with_null(pa.array(b))})),
    "polars chunks": lambda b: pl.concat([pl.DataFrame({"x": b})] * 2, rechunk=False),
    "polars lists": lambda b: pl.DataFrame({"x": b.reshape(6, 2)}),
    "pandas matrix": lambda b: pd.DataFrame(b.reshape(6, 2), copy=False),
    "pandas nullable": lambda b: pd.Series(pd.arrays.IntegerArray(b, b == 3), copy=False),
    "pandas on arrow": lambda b: pd.Series(pd.arrays.ArrowExtensionArray(with_null(pa.array(b)))),
    "masked": lambda b: np.ma.MaskedArray(b, b == 3),
}


@pytest.mark.parametrize("name", SHARING)
def test_a_detached_batch_outlives_the_buffer_that_it_wrapped(name):
    buffer = np.arange(12)
    frame = as_frame(SHARING[name](buffer), "X")

    def contents(frame):
        return [frame.keys(column).tolist() for column in frame.schema.columns]

    expected, detached = contents(frame), frame.detached(None)
    buffer[:] = 0
    assert contents(detached) == expected
