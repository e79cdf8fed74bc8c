"""A kernel refuses what would lead it outside its arrays. `make sanitize` sees what it misses."""

import contextlib
import copy
import random

import numpy as np
import pytest
from kernel_blocks import make_case, plain_block
from kernel_calls import (
    OUTPUTS,
    ROWS,
    arrays,
    every_kind_of_op,
    parts,
    read_only,
    replaced,
    resized,
    sound_call,
    unaligned,
)

from eqk import _core
from eqk._numerics import twins
from eqk._numerics.block import UNSEEN_CODE, Block, Kind, Link, Op, Status

every_kernel = pytest.mark.parametrize("name", twins.__all__)
both_back_ends = pytest.mark.parametrize("module", [_core, twins], ids=["compiled", "numpy"])

# (kernel, argument, axis): the lengths that nothing else in the call fixes.
FREE_LENGTHS = {
    ("add_rows", 2, 0),
    ("add_scores", 5, 0),
    ("code_integers", 3, 0),
    ("count_codes", 0, 0),
    ("count_codes", 1, 0),
    ("file_entries", 3, 0),
    ("fill_round", 1, 0),
    ("fill_round", 5, 0),
    ("factor_rounds", 10, 0),
    ("panel_product", 0, 0),
    ("panel_product", 4, 0),
    ("pick_round", 1, 0),
    ("pick_round", 2, 0),
    ("substitute", 3, 0),
    ("substitute", 4, 1),
    ("join_entries", 0, 0),
    ("join_entries", 2, 0),
    ("hash_text", 0, 0, 0),
    ("pack_text", 0, 0, 0),
    ("same_text", 0, 0, 0),
    ("same_text", 1, 0, 0),
    ("text_words", 0, 0, 0),
    ("eliminate", 0, 0),
    ("eliminate", 1, 1),
    ("group_sums", 3, 0),
    ("norms", 1, 1),
    ("solve_triangular", 1, 1),
    ("sparse_product", 3, 0),
    ("sparse_product", 6, 0),
}


def features(module, block):
    return module.features(block, np.zeros((max(block.n, 0), len(block.shift) - 2)))


def outputs(name):
    """Return the paths of the arrays that a kernel writes."""
    return [(i,) for i in OUTPUTS[name]]


@both_back_ends
@every_kernel
def test_an_array_of_the_wrong_shape_is_refused(module, name):
    kernel, call = getattr(module, name), sound_call(name)
    kernel(*sound_call(name))
    for path, array in arrays(call):
        wrong = [array[..., None, None]]
        for axis in range(array.ndim):
            if (name, *path, axis) not in FREE_LENGTHS:
                changes = [1, -1, 1 - array.shape[axis]] if array.size else [1]
                wrong += [resized(array, axis, change) for change in changes if change]
        for bad in wrong:
            with pytest.raises(ValueError, match=r"called wrongly|number of dimensions"):
                kernel(*replaced(call, path, bad))


@every_kernel
@pytest.mark.parametrize("dtype", [complex, object, "S8", "M8[s]"])
def test_an_array_that_is_not_of_real_numbers_is_refused(name, dtype):
    call = sound_call(name)
    for path, array in arrays(call):
        with pytest.raises((TypeError, ValueError)):
            getattr(_core, name)(*replaced(call, path, np.zeros(array.shape, dtype)))


@every_kernel
@pytest.mark.parametrize("spoil", [read_only, unaligned])
def test_an_output_must_be_writable_and_aligned(name, spoil):
    call = sound_call(name)
    for path in outputs(name):
        if spoil is unaligned and call[path[0]].itemsize == 1:
            continue  # a byte is aligned anywhere
        with pytest.raises(ValueError, match=r"read-only|aligned"):
            getattr(_core, name)(*replaced(call, path, spoil(dict(arrays(call))[path])))


@every_kernel
def test_unaligned_inputs_give_the_same_result(name):
    plain, odd = sound_call(name), sound_call(name)
    for path, array in arrays(odd):
        if path not in outputs(name):
            odd = replaced(odd, path, unaligned(array))
    assert repr(getattr(_core, name)(*odd)) == repr(getattr(_core, name)(*plain))
    for (_, found), (_, expected) in zip(arrays(odd), arrays(plain), strict=True):
        np.testing.assert_array_equal(found, expected)


@both_back_ends
@pytest.mark.parametrize("field", ["offset", "size"])
@pytest.mark.parametrize("change", [-100, -1, 1, 2**40])
def test_ops_must_fill_the_columns_exactly(module, field, change):
    block = every_kind_of_op()
    for i, op in enumerate(block.ops):
        moved = op._replace(**{field: getattr(op, field) + change})
        with pytest.raises(ValueError, match="called wrongly"):
            features(module, block._replace(ops=replaced(block.ops, (i,), moved)))


@both_back_ends
def test_a_column_of_vectors_is_not_taken_for_one_of_numbers(module):
    block = Block(50, (Op(Kind.COPY, 1, 1, (np.ones((50, 64)),)),), np.zeros(3))
    with pytest.raises(ValueError, match="as many columns as its input"):
        features(module, block)


@pytest.mark.parametrize(
    ("terms", "array", "place", "value", "rule"),
    [
        ("levels:3", lambda op: op.inputs[0], -1, 3, "level code"),
        ("levels:3", lambda op: op.inputs[0], 0, -3, "level code"),
        ("csr:20", lambda op: op.inputs[1], -1, 20, "CSR index"),
        ("csr:20", lambda op: op.inputs[1], 0, -1, "CSR index"),
        ("csr:20", lambda op: op.inputs[0], 0, -1, "indptr"),
        ("csr:20", lambda op: op.inputs[0], 150, 0, "indptr"),
        ("csr:20", lambda op: op.inputs[0], -1, 10**6, "indptr"),
        ("spline:6", lambda op: op.params, 5, -1, "pieces"),
        ("spline:6", lambda op: op.params, 25, 3, "pieces"),
        ("spline:6", lambda op: op.params, 25, np.nan, "pieces"),
    ],
)
def test_an_index_out_of_range_is_refused(kernels, terms, array, place, value, rule):
    block = make_case(300, terms, shifted=False).block
    width = len(block.shift)
    array(block.ops[0])[place] = value
    with pytest.raises(ValueError, match=rule):
        features(kernels, block)
    with pytest.raises(ValueError, match=rule):
        kernels.moments(block, np.zeros(width), np.zeros((width, width)), None, np.zeros(width))


@both_back_ends
@pytest.mark.parametrize("name", [n for n in twins.__all__ if isinstance(sound_call(n)[0], Block)])
def test_every_kernel_passes_on_the_error_of_its_reader(module, name):
    call = sound_call(name)
    call[0].level_codes()[0][-1] = 99
    with pytest.raises(ValueError, match="level code"):
        getattr(module, name)(*call)


def test_a_group_code_beyond_the_output_is_refused(kernels):
    codes = np.array([0, 1, 2], dtype=np.int32)
    with pytest.raises(ValueError, match="group code"):
        kernels.group_sums(plain_block(np.ones((3, 1))), codes, np.ones(3), np.zeros((2, 3)))


def test_an_indicator_without_levels_reads_no_row_of_the_matrix(kernels):
    op = Op(Kind.INDICATOR, 1, 0, (np.full(3, UNSEEN_CODE, dtype=np.int32),))
    matrix, out = np.array([[2.0, 3.0], [np.nan, np.nan]])[:1], np.zeros((3, 2))
    assert kernels.project(Block(3, (op,), np.zeros(2)), matrix, out, 0.0).status == Status.OK
    assert (out == [2, 3]).all()


DTYPES = ["?", "i1", "u2", "i4", "i8", ">i4", "f2", "f4", "f8", ">f8", "g", "c16", "O", "U2", "V8"]
EXTREMES = [-(2**31), -3, -1, 0, 1, 4, 21, 2**31 - 1]


def with_entry(array, place, value):
    copy = array.copy()
    if copy.size and copy.dtype.kind in "if":
        copy.flat[place % copy.size] = np.array(value).astype(copy.dtype)
    return copy


FLOATS = [np.nan, np.inf, -np.inf, 1e308]
REARRANGEMENTS = [
    read_only,
    unaligned,
    np.asfortranarray,
    np.flip,
    np.ravel,
    np.transpose,
    np.ndarray.tolist,
    lambda a: a[:0],
    lambda a: a[..., None],
    lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    lambda a: np.broadcast_to(a.dtype.type(1), a.shape),
    lambda a: np.array(1.0),
    lambda a: None,
]


def spoilt_array(array, rng):
    if array.ndim == 0 or array.dtype.kind not in "biuf":
        return None
    match rng.choice(["length", "entry", "type", "arrangement"]):
        case "length":
            return resized(array, rng.randrange(array.ndim), rng.randint(-9, 9))
        case "entry":
            values = EXTREMES + (FLOATS if array.dtype == float else [])
            return with_entry(array, rng.randint(0, 200), rng.choice(values))
        case "type":
            return array.astype(rng.choice(DTYPES))
    return rng.choice(REARRANGEMENTS)(array)


def spoilt(part, rng):
    if isinstance(part, np.ndarray):
        return spoilt_array(part, rng)
    if isinstance(part, bool):
        return not part
    if isinstance(part, int):
        return rng.choice([*range(-2, 11), *EXTREMES])
    if isinstance(part, float):
        return rng.choice([0.0, -0.0, 5e-324, -1e308, rng.uniform(-9, 9), *FLOATS])
    if type(part) is tuple:
        return rng.choice([(), part[1:], part[::-1], part + part[-1:]])
    return rng.choice([None, bytearray(), "text"])


@every_kernel
@pytest.mark.parametrize("trials", [60, pytest.param(1000, marks=pytest.mark.slow)])
@np.errstate(all="ignore")
def test_a_spoilt_call_gives_a_result_or_an_exception(name, trials):
    rng = random.Random(name)
    sound = [sound_call(name, n) for n in (ROWS, 0, 1, 260)]
    for _ in range(trials):
        call = copy.deepcopy(rng.choice(sound))  # a kernel writes to its arguments
        for _ in range(rng.randint(1, 2)):
            inner = [pair for pair in parts(call) if not isinstance(pair[1], Block | Link)]
            path, part = rng.choice(inner)
            call = replaced(call, path, spoilt(part, rng))
        # A bounds check, which only the sanitizer's build has, raises IndexError: a failure.
        with contextlib.suppress(TypeError, ValueError):
            getattr(_core, name)(*call)
