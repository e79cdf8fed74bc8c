"""A well-formed call of each kernel, and ways to reach and replace its parts."""

import numpy as np
from kernel_blocks import make_case

from eqk._numerics.block import Kind, Likelihood, Link, Op

ROWS = 9
MIXED_TERMS = "dense:3 spline:5 levels:3 csr:20 dense:2*dense:2 levels:2*spline:4"

# The positions of the arguments that each kernel writes.
OUTPUTS = {
    "add_rows": [2],
    "add_scores": [5],
    "cholesky": [0],
    "code_integers": [1, 3, 6],
    "conjugate_step": [0, 3, 4, 5, 6, 7],
    "count_codes": [1],
    "crossed_sums": [1, 2, 3, 4, 5],
    "sparse_product": [6],
    "eliminate": [1],
    "entries": [1, 2, 3],
    "factor_rounds": [8, 9, 10, 11],
    "features": [1],
    "file_entries": [3, 4, 5],
    "fill_round": [4, 5],
    "gram_tiles": [3, 4],
    "group_sums": [3],
    "hash_text": [1],
    "join_entries": [0, 1, 2],
    "level_sums": [3, 4, 5, 6, 7],
    "merge": [0, 1],
    "mirror_links": [4, 5, 6],
    "moments": [1, 2, 3, 4],
    "norms": [4, 5],
    "pack_text": [1],
    "panel_product": [9],
    "pattern_forms": [7],
    "pick_round": [3],
    "precise_product": [3],
    "precise_ridge": [3, 4, 5, 6, 7],
    "precise_root": [3, 4],
    "project": [2],
    "rotate_levels": [4, 5, 6, 7],
    "same_text": [2],
    "search_ratio": [],
    "select": [4, 5, 6],
    "select_inverse": [5, 6],
    "solve_triangular": [1],
    "substitute": [4],
    "subtract_precisely": [5, 6],
    "text_words": [1],
    "weighted_sums": [2],
    "working": [1, 2, 3],
}


def every_kind_of_op(n=ROWS):
    """Return a block that has an op of each kind, and every optional field."""
    block = make_case(n, MIXED_TERMS, untidy=True).block
    x, ops, offset = np.linspace(0, 1, n), list(block.ops), len(block.shift) - 1
    for kind, inputs, n_params in [
        (Kind.POWERS, (x,), 0),
        (Kind.GAUSSIAN, (x, x), 17),
        (Kind.SIGMOID, (x,), 9),
        (Kind.FOURIER, (x,), 9),
        (Kind.COSINES, (x, x), 25),
    ]:
        ops.append(Op(kind, offset, 2, inputs, np.ones(n_params)))
        offset += 2
    cyclic = Op(Kind.CYCLIC, offset, 4, (x,), np.ones(1))
    ops += [cyclic, Op(Kind.PRODUCT, offset + 4, 8, (), factors=(cyclic, ops[-1]))]
    width = offset + 13
    return block._replace(ops=tuple(ops), shift=np.zeros(width), audited=True, stop=bytearray(1))


def sound_call(name, n=ROWS):
    """Return fresh arguments for a kernel."""
    block = every_kind_of_op(n)
    width = len(block.shift)
    ones, zeros, eye = np.ones, np.zeros, np.eye
    a, b = ones((4, 3)), ones((5, 3))
    rows, codes = np.arange(n), np.arange(n, dtype=np.int32) % 2
    text = (np.arange(n + 9, dtype=np.uint8), rows, rows + 9)
    table = (zeros(16, np.int32), None, zeros(8, np.int64), 0)
    plain = make_case(n, "dense:3 spline:5 levels:3", untidy=True).block
    room = n * width
    vectors = (zeros(width - 1), ones(width - 1) / 64, ones(width - 1))
    link = Link(Likelihood.COUNT, 0.5, True, *vectors, -9.0, 9.0, ones(n))
    # A path through five nodes, and its factor, whose first two columns are eliminated.
    path = np.array([0, 1, 3, 5, 7, 8]), np.array([1, 0, 2, 1, 3, 2, 4, 3], np.int32)
    pattern = np.array([0, 1, 2, 3, 4, 4]), np.arange(1, 5, dtype=np.int32)
    factor, nodes = (*pattern, ones(4)), np.arange(5, dtype=np.int32)
    panels = [ones((5, 4)) for _ in range(3)]
    pairs = *zeros((2, room), np.int32), zeros((2, room))
    return {
        "conjugate_step": (ones((10, 8)), ones(5), ones(5), *panels, ones(4), zeros(4)),
        "crossed_sums": (plain, zeros((12, 5)), zeros((12, 5)), *pairs),
        "factor_rounds": (
            *(*path, ones(8), nodes, *pattern, 2, 1e-13),
            *(3 * ones(5), zeros(4), zeros(2), ones((5, 4))),
        ),
        "fill_round": (*path, nodes - 1, True, zeros(5, np.int64), zeros(9, np.int32)),
        "mirror_links": (*factor, nodes - 1, zeros(5, np.int64), zeros(9, np.int32), zeros(9)),
        "panel_product": (*factor, 0, *path, ones(8), -1.0, panels[0], zeros((5, 8))),
        "pattern_forms": (*path, ones(8), *factor, ones(5), zeros(5)),
        "pick_round": (*path, nodes, zeros(5, bool)),
        "select_inverse": (*factor, ones(2), eye(3), zeros(4), zeros(5)),
        "substitute": (*factor, ones(2), ones((5, 3)), False),
        "subtract_precisely": (*factor, zeros(4), *panels, True),
        "sparse_product": (
            *(np.array([0, 1, 3]), np.array([2, 0, 1], np.int32), np.ones(3)),
            *(np.array([0, 1, 2, 4]), np.array([0, 1, 2, 3], np.int32), np.ones(4)),
            zeros((4, 2)),
        ),
        "count_codes": (codes, zeros(2, np.int64)),
        "entries": (block, zeros(n + 1, np.int64), zeros(room, np.int32), zeros(room)),
        "file_entries": (
            codes,
            codes + 1,
            ones((2, n)),
            np.array([0, n - n // 2]),
            codes + 2,
            zeros((2, n)),
        ),
        "join_entries": (np.array([0, n // 2, n]), codes, ones((2, n)), 2, True),
        "level_sums": (
            plain,
            codes,
            2,
            zeros((4, 4)),
            zeros((4, 4)),
            zeros(room, np.int32),
            zeros(room, np.int32),
            zeros((4, room)),
        ),
        "add_rows": (codes, ones((n, 3)), zeros((2, 3))),
        "add_scores": (codes, ones((n, 2)), ones((n, 3)), ones(n), ones(n), zeros((2, 9))),
        "cholesky": (eye(4),),
        "rotate_levels": (
            *(ones((2, 2, 3)), ones((2, 3)), ones((2, 3)), ones((2, 3), bool)),
            *(zeros((2, 2, 3)) for _ in range(4)),
        ),
        "code_integers": (rows % 5, *table, True, codes),
        "hash_text": (text, zeros(n, np.uint64)),
        "pack_text": (text, zeros(9 * n, np.uint8)),
        "same_text": (text, text, zeros(n, bool)),
        "text_words": (text, zeros(n, np.uint64)),
        "eliminate": (ones((3, 5)), ones((5, 2))),
        "features": (block, zeros((n, width - 2))),
        "gram_tiles": (a, b, -2.0, zeros((4, 5)), zeros((5, 4)), False, a + 1, b + 1),
        "group_sums": (block, np.arange(n, dtype=np.int32) % 2, ones(n), zeros((2, width))),
        "merge": (eye(6, 4), zeros((6, 4)), zeros(6), eye(6, 4), zeros((6, 4)), ones(6)),
        "moments": (
            block._replace(y=np.column_stack([block.y, ones(n), np.arange(n)])),
            zeros(width + 2),
            zeros((width + 2, width)),
            zeros((width + 2, width)),
            zeros(width + 2),
        ),
        "norms": (block, eye(width - 1), eye(width - 1), ones(width), zeros(n), zeros(n)),
        "precise_product": (eye(6, 4), zeros((6, 4)), ones((3, 3)), zeros((3, 3))),
        "precise_ridge": (
            eye(6, 4),
            zeros((6, 4)),
            ones(3),
            *map(zeros, [(3, 6), 3, (3, 3), (3, 3), 3]),
        ),
        "precise_root": (eye(6, 4), zeros((6, 4)), ones(3) / 8, zeros((3, 6)), zeros(3)),
        "project": (block, ones((width - 1, 3)), zeros((n, 3)), 0.0),
        "search_ratio": (ones(3), ones((3, 2)), ones(2), 9.0, 0.0, 0.0),
        "select": (
            block,
            ones((2, width - 1)),
            True,
            zeros(2),
            zeros((2, 3)),
            np.full((2, 3), -1),
            zeros(2),
        ),
        "solve_triangular": (eye(4), ones((4, 3)), False),
        "weighted_sums": (block, ones((n, 6)), zeros((6, width))),
        "working": (
            block._replace(y=abs(block.y), link=link),
            zeros((4, n)),
            zeros(width),
            zeros(width),
        ),
    }[name]


def parts(value, path=()):
    """Yield each tuple and leaf inside nested tuples, with the positions that lead to it."""
    if path:
        yield path, value
    if isinstance(value, tuple):
        for i, item in enumerate(value):
            yield from parts(item, (*path, i))


def arrays(call):
    return [(path, part) for path, part in parts(call) if isinstance(part, np.ndarray)]


def replaced(value, path, new):
    """Return nested tuples with one part replaced."""
    if not path:
        return new
    items = list(value)
    items[path[0]] = replaced(items[path[0]], path[1:], new)
    return value._make(items) if hasattr(value, "_make") else tuple(items)


def resized(array, axis, change):
    shape = list(array.shape)
    shape[axis] = max(0, shape[axis] + change)
    return np.resize(array, shape)


def unaligned(array):
    """Return a copy that starts at an odd address."""
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def read_only(array):
    copy = array.copy()
    copy.flags.writeable = False
    return copy
