"""The shapes and indices that NumPy would otherwise broadcast or wrap around without a word.

The compiled twins of these checks also refuse dtypes and strides that only NumPy can follow.
"""

import math

import numpy as np
from scipy import sparse

from eqk._numerics.block import Array, Block, Kind, Likelihood, Link, Op
from eqk._numerics.csr import checked_csr

SPLINE_HEADER = 2
PIECE_LENGTH = 20
PIECE_FIRST_COLUMN = 3


def require(holds: bool | np.bool_, rule: str) -> None:
    """Raise unless a rule holds."""
    if not holds:
        raise ValueError(f"A kernel was called wrongly: {rule}.")


def check_shape(shape: tuple[int, ...], **arrays: Array | None) -> None:
    """Check that each array which is given has this shape."""
    for name, array in arrays.items():
        if array is not None and array.shape != shape:
            require(False, f"{name} must have the shape {shape}, not {array.shape}")


def count_columns(matrix: Array) -> int:
    """Return the width of what must be a matrix."""
    require(matrix.ndim == 2, "a matrix must have 2 dimensions")
    return matrix.shape[1]


def padded_size(op: Op) -> int:
    """Return the length of a row of an op's parameters: its size, up to a multiple of 8."""
    return (op.size + 7) // 8 * 8


def check_gram(hi: Array, **others: Array | None) -> int:
    """Check the parts of a Gram matrix, and return its number of inputs."""
    require(2 <= count_columns(hi) <= len(hi), "a Gram matrix has a constant and a target")
    check_shape(hi.shape, **others)
    return hi.shape[1] - 1


def check_block(block: Block) -> None:
    """Check all but the level codes and CSR indices, which are checked as they are read."""
    width = len(block.shift)
    require(block.n >= 0, "a block's n must be a count of rows")
    require(block.stop is None or len(block.stop) == 1, "stop must be one byte")
    check_shape((width,), shift=block.shift)
    check_shape((block.n,), y=block.y, weights=block.weights, scale=block.scale)
    offset = 1
    for op in block.ops:
        _check_op(op, block.n)
        require(op.offset == offset, "each op must start where the last ends")
        offset += op.size
    require(offset == width - 1, "the ops must fill z from the constant to the target")
    if block.link is not None:
        _check_link(block.link, block)


def _check_link(link: Link, block: Block) -> None:
    require(link.likelihood in list(Likelihood), "a link must be of a known likelihood")
    require(0 <= link.excess < np.inf, "a link's excess must be finite and not negative")
    require(block.y is not None or not link.observed, "the observed information needs y")
    order = len(block.shift) - 1
    check_shape((order,), origin=link.origin, coefficients=link.coefficients, step=link.step)
    check_shape((block.n,), offset=link.offset)


def _check_op(op: Op, n: int) -> None:
    require(Kind.COPY <= op.kind <= Kind.PRODUCT, "an op must be of a known kind")
    require(op.size >= 0, "an op's size must be a count of columns")
    require(op.kind == Kind.PRODUCT or not op.factors, "only a product has factors")
    n_params = 1 if op.kind == Kind.CYCLIC else 0
    if op.kind == Kind.INDICATOR:
        require(len(op.inputs) == 1, "an indicator takes one array of codes")
        check_shape((n,), codes=op.inputs[0])
    elif op.kind == Kind.CSR:
        _check_csr(op, n)
    elif op.kind == Kind.PRODUCT:
        _check_factors(op, n)
    else:
        columns = _count_inputs(op, n)
        if Kind.GAUSSIAN <= op.kind <= Kind.COSINES:
            table_rows = columns + 1 if op.kind == Kind.COSINES else columns
            n_params = 1 + table_rows * padded_size(op)
    if op.kind == Kind.SPLINE:
        _check_pieces(op)
    else:
        check_shape((n_params,), params=op.params)
    if op.kind == Kind.CYCLIC:
        require(op.size >= 4, "a cyclic spline has at least four columns")
        require(0 < op.params[0] < np.inf, "a period must be positive and finite")


def _check_factors(op: Op, n: int) -> None:
    require(len(op.factors) >= 2 and not op.inputs, "a product takes two or more factors alone")
    for factor in op.factors:
        require(factor.kind not in (Kind.CSR, Kind.PRODUCT), "a factor may not be CSR or a product")
        _check_op(factor, n)
    size = math.prod(factor.size for factor in op.factors)
    require(op.size == size, "a product's size must be the product of its factors' sizes")


def _count_inputs(op: Op, n: int) -> int:
    columns = 0
    for strip in op.inputs:
        require(strip.ndim in (1, 2) and len(strip) == n, "an op's input must have n rows")
        columns += strip.shape[1] if strip.ndim == 2 else 1
    if op.kind == Kind.COPY:
        require(columns == op.size, "a copy must have as many columns as its input")
    elif op.kind not in (Kind.GAUSSIAN, Kind.COSINES):
        require(columns == 1, "an op of this kind takes one column")
    return columns


def _check_csr(op: Op, n: int) -> None:
    require(len(op.inputs) == 3, "a CSR op takes indptr, indices and data")
    indptr, indices, data = op.inputs
    check_shape((n + 1,), indptr=indptr)
    check_shape((len(indices),), indices=indices, data=data)
    rises = indptr[0] >= 0 and indptr[-1] <= len(indices) and (indptr[:-1] <= indptr[1:]).all()
    require(rises, "indptr must rise, and stay within the entries")


def _check_pieces(op: Op) -> None:
    pieces, rest = divmod(len(op.params) - SPLINE_HEADER, PIECE_LENGTH)
    whole = op.params.ndim == 1 and pieces > 0 and rest == 0
    require(whole, "a spline's params must be whole pieces")
    columns = op.params[SPLINE_HEADER + PIECE_FIRST_COLUMN :: PIECE_LENGTH]
    inside = (columns >= 0) & (columns <= op.size - 4)
    require(inside.all(), "a spline's pieces must lie within its columns")


def csr_input(starts: Array, columns: Array, values: Array | None, width: int) -> sparse.csr_array:
    """Check CSR rows, and return them as a matrix. Without values they are a pattern, of ones."""
    check_shape((len(starts),), starts=starts)
    check_shape((len(columns),), columns=columns, values=values)
    require(len(starts) > 0, "starts must rise, and stay within the entries")
    return checked_csr(np.ones(len(columns)) if values is None else values, columns, starts, width)
