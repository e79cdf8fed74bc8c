"""A term as a design holds it: all products of one feature from each of its factors.

The last factor's vary fastest, and a plain term has one factor. In a product, each factor brings
its own penalty and α, but one with α = 0 brings none, and those whose penalty is the identity
share one. A category with `Slopes` has a penalty for each of their axes.
"""

import math
from collections.abc import Sequence

import numpy as np

from eqk._design.features import Features, column_name
from eqk._design.slopes import slopes_of
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk, Column

Factors = tuple[Features, ...]

_CSR_ENTRIES = 32  # a guess at those in a row


def shape_of(term: Factors) -> list[int]:
    return [factor.size for factor in term]


def size_of(term: Factors) -> int:
    return term[0].size if len(term) == 1 else math.prod(shape_of(term))


def title_of(term: Factors) -> str:
    if slopes := slopes_of(term):
        slots = [str(int(slopes.has_constant)), *map(column_name, slopes.columns)]
        return f"({' + '.join(slots)} | {term[1].label})"
    return " * ".join(factor.title for factor in term)


def repr_of(term: Factors) -> str:
    if (slopes := slopes_of(term)) and not slopes.has_constant:  # which only a formula gives
        return title_of(term)
    if slopes:
        return f"{repr(term[1])[:-1]}, slopes={list(slopes.columns)!r})"
    return " * ".join(map(repr, term))


def columns_of(term: Factors) -> Sequence[Column]:
    if len(term) == 1:
        return term[0].columns
    return tuple(dict.fromkeys(column for factor in term for column in factor.columns))


def only_copies(term: Factors) -> bool:
    """Return whether a term's features are its columns."""
    return len(term) == 1 and term[0].traits.only_copies


def op_of(term: Factors, chunk: Chunk, offset: int) -> Op:
    """Return the recipe for a chunk's features. The product of no factors is 1."""
    if len(term) == 1:
        return term[0].op(chunk, offset)
    if not term:
        return Op(Kind.COPY, offset, 1, (np.broadcast_to(1.0, chunk.n),))
    factors = tuple(factor.op(chunk, 0) for factor in term)
    return Op(Kind.PRODUCT, offset, size_of(term), (), factors=factors)


def nonzeros_of(term: Factors, sparse_rows: bool) -> int | None:
    """Return about how many features of a row are not zero, if most are."""
    if sparse_rows and only_copies(term):
        return min(term[0].size, _CSR_ENTRIES)
    if len(term) == 1:
        return term[0].traits.nonzeros
    if not any(factor.traits.nonzeros for factor in term):
        return None
    return math.prod(factor.traits.nonzeros or factor.size for factor in term)


def margin(term: Factors, values: Array, axis: int) -> Array:
    """Sum values, one for each feature, over every factor but one."""
    others = tuple(i for i in range(len(term)) if i != axis)
    return values.reshape(shape_of(term)).sum(axis=others)


def cells(term: Factors, chosen: Sequence[Array | None]) -> Array:
    """Return the places of the products of each factor's chosen features; None is all."""
    shape = shape_of(term)
    axes = [
        np.arange(size) if own is None else own for own, size in zip(chosen, shape, strict=True)
    ]
    places = axes[0]
    for axis, size in zip(axes[1:], shape[1:], strict=True):
        places = np.add.outer(places * size, axis).ravel()
    return places


def penalised(term: Factors) -> list[list[int]]:
    """Return the places of each penalty's factors."""
    if len(term) == 1:
        return [[0]]
    if slopes := slopes_of(term):
        return [[0, 1]] * slopes.size
    ridges = [i for i, f in enumerate(term) if f.alpha != 0 and f.is_ridge]
    shaped = [[i] for i, f in enumerate(term) if f.alpha != 0 and not f.is_ridge]
    return sorted([*shaped, ridges] if ridges else shaped)


def alphas_of(term: Factors) -> tuple[float | None, ...]:
    """Return the α that a term was given, for each of its penalties."""
    if len(term) == 1:
        return term[0].alphas
    given = [[term[i].alpha or 0 for i in group] for group in penalised(term)]
    return tuple(sum(alphas) or None for alphas in given) or (0.0,)


def factor_alphas(term: Factors, alphas: Sequence[float | None]) -> list[float | None]:
    """Turn an α for each penalty into one for each factor."""
    found: list[float | None] = [0.0] * len(term)
    for group, alpha in zip(penalised(term), alphas, strict=False):
        for i in group:
            found[i] = alpha
    return found
