"""A table with a column of any Arrow or Polars type gives a sound result, or a plain refusal."""

import datetime as dt
import warnings
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import eqk

pa = pytest.importorskip("pyarrow")
pl = pytest.importorskip("polars")

N = 12
COUNTS = [i * i % 7 for i in range(N)]
WORDS = [f"w{i}" for i in COUNTS]
BYTES = [word.encode() for word in WORDS]
DECIMALS = [Decimal(i) for i in COUNTS]
DATES = [dt.date(2020, 1, 1 + i) for i in COUNTS]
TIMES = [dt.time(i) for i in COUNTS]


def arrow_leaves():
    integers = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    counts, words = pa.array(COUNTS), pa.array(WORDS)
    tags = pa.array([i % 2 for i in range(N)], pa.int8())
    return [
        pa.nulls(N),
        *(pa.array(np.array(COUNTS, dtype)) for dtype in ["?", "f2", "f4", "f8", *integers]),
        *(pa.array(WORDS, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
        *(pa.array(BYTES, kind) for kind in (pa.binary(), pa.binary(2), pa.large_binary())),
        pa.array(BYTES, pa.binary_view()),
        *(pa.array(DECIMALS, kind) for kind in (pa.decimal128(9, 2), pa.decimal256(40, 2))),
        *(pa.array(DATES, kind) for kind in (pa.date32(), pa.date64())),
        *(pa.array(TIMES, kind) for kind in (pa.time32("s"), pa.time64("ns"))),
        *(pa.array(COUNTS, pa.timestamp("us", zone)) for zone in (None, "UTC")),
        pa.array(COUNTS, pa.duration("ms")),
        pa.array([(i, 0, 0) for i in COUNTS], pa.month_day_nano_interval()),
        words.dictionary_encode(),
        counts.dictionary_encode(),
        pa.RunEndEncodedArray.from_arrays([5, N], [1.0, 2.0]),
        pa.UnionArray.from_sparse(tags, [counts, words]),
        pa.UnionArray.from_dense(tags, pa.array(np.arange(N) // 2, pa.int32()), [counts, words]),
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((N, 2, 3))),
    ]


def polars_leaves():
    integers = [getattr(pl, f"{sign}Int{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64)]
    numeric = [*integers, pl.Int128, pl.Boolean, pl.Float32, pl.Float64, pl.Decimal(9, 2)]
    temporal = [pl.Date, pl.Time, pl.Datetime("ms"), pl.Datetime("ns", "UTC"), pl.Duration("us")]
    textual = [pl.String, pl.Binary, pl.Categorical, pl.Enum(sorted(set(WORDS)))]
    return [
        pl.Series([None] * N),
        pl.Series([object()] * N, dtype=pl.Object),
        *(pl.Series(COUNTS).cast(kind) for kind in numeric + temporal),
        *(pl.Series(WORDS).cast(kind) for kind in textual),
    ]


def nest_arrow(column, nesting, width):
    flat = pa.concat_arrays([column] * width)
    starts = pa.array(np.arange(N + 1) * width, pa.int32())
    return {
        "array": lambda: pa.FixedSizeListArray.from_arrays(flat, width),
        "list": lambda: pa.ListArray.from_arrays(starts, flat),
        "large list": lambda: pa.LargeListArray.from_arrays(starts, flat),
        "list view": lambda: pa.ListViewArray.from_arrays(starts[:-1], [width] * N, flat),
        "map": lambda: pa.MapArray.from_arrays(starts, pa.array(range(len(flat))), flat),
        "struct": lambda: pa.StructArray.from_arrays(
            [column] * width, list(map(str, range(width)))
        ),
    }[nesting]()


def nest_polars(column, nesting, width):
    if column.dtype == pl.Object:  # Polars cannot nest these
        return column
    if nesting == "struct":
        return pl.DataFrame({str(i): column for i in range(width)}).to_struct()
    rows = column.gather(np.arange(N * width) % N).to_frame("x")
    rows = rows.group_by(pl.int_range(N * width).alias("row") // width).agg("x").sort("row")["x"]
    return rows.list.to_array(width) if nesting == "array" else rows


def nestings(*names):
    return st.lists(st.tuples(st.sampled_from(names), st.sampled_from([1, 3, 40])), max_size=2)


def use_in_every_role(make_table, column):
    """Let a column be an input, a basis's input, the target and the weights, and predict for it."""
    x = np.linspace(0, 1, N)
    plain, odd = (make_table({"x": x, "c": c, "y": np.sin(5 * x)}) for c in (x * x, column))
    model = eqk.fit(plain, "y")
    uses = [
        lambda: model.predict(odd),
        lambda: eqk.fit(odd, "y", missing="drop").predict(plain),
        lambda: eqk.fit(odd, "c").predict(odd),
        lambda: eqk.fit(odd, "y", weights="c").predict(odd),
        lambda: eqk.fit(odd, "y", basis=eqk.basis.Spline("c")).predict(odd),
        lambda: eqk.fit(odd, "y", basis=eqk.basis.Categorical("c")).predict(odd),
    ]
    for use in uses:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", eqk.EqkWarning)
            try:
                assert len(use()) == N
            except (TypeError, ValueError) as error:
                assert "kernel was called wrongly" not in str(error)


@pytest.mark.parametrize("leaf", arrow_leaves(), ids=lambda leaf: str(leaf.type))
@settings(max_examples=4)
@given(layers=nestings("array", "list", "large list", "list view", "map", "struct"))
def test_arrow_columns(leaf, layers):
    for nesting, width in layers:
        leaf = nest_arrow(leaf, nesting, width)
    use_in_every_role(pa.table, leaf)


@pytest.mark.parametrize("leaf", polars_leaves(), ids=lambda leaf: str(leaf.dtype))
@settings(max_examples=4)
@given(layers=nestings("array", "list", "struct"))
def test_polars_columns(leaf, layers):
    for nesting, width in layers:
        leaf = nest_polars(leaf, nesting, width)
    use_in_every_role(pl.DataFrame, leaf)
