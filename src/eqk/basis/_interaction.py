"""The product of terms."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import linalg

from eqk._design.codec import Decoder, Encoder, Json
from eqk._design.levels import Levels
from eqk._design.prior import Context, Prior, Spread
from eqk._numerics.block import Array, Kind, Op
from eqk._rows import Chunk, Column
from eqk._support.machine import require_memory
from eqk.basis._marginality import is_held, repeated_cells
from eqk.basis._term import Term


class Interaction(Term):
    """All products of one feature from each factor, the last factor's varying fastest.

    Each factor brings its own penalty and α, but one with α = 0 brings none, and those whose
    penalty is the identity share one.
    """

    _options = ("factors",)

    def __init__(self, factors: Sequence[Term]) -> None:
        super().__init__((), None)
        self._parts = tuple(factors)
        for factor in factors:
            if factor._arguments().get("standardize") and factor._alpha != 0:
                raise ValueError(
                    f"{factor!r} cannot be a factor, since a product's moments do not hold its "
                    "columns' variances. Scale the columns yourself."
                )
        ridges = [i for i, f in enumerate(factors) if f._alpha != 0 and f._is_ridge]
        shaped = [[i] for i, f in enumerate(factors) if f._alpha != 0 and not f._is_ridge]
        self._penalised = sorted([*shaped, ridges] if ridges else shaped)  # each penalty's factors

    @property
    def alpha(self) -> Any:
        """The α of its penalty, or a tuple of them if it has several."""
        return self._alphas[0] if len(self._alphas) == 1 else self._alphas

    @property
    def _factors(self) -> tuple[Term, ...]:
        return self._parts

    def _with_factors(self, factors: Iterator[Term]) -> Term:
        return self._with(parts=tuple(itertools.islice(factors, len(self._parts))))

    # Features.

    @property
    def _shape(self) -> list[int]:
        return [factor._size for factor in self._parts]

    @property
    def _size(self) -> int:
        return math.prod(self._shape)

    def _names(self) -> list[str]:
        return list(map(":".join, itertools.product(*(f._names() for f in self._parts))))

    def _name_of(self, feature: int) -> str:
        places = zip(self._parts, np.unravel_index(feature, self._shape), strict=True)
        return ":".join(factor._name_of(int(place)) for factor, place in places)

    def _features_named(self, name: str) -> list[int]:
        pieces, found = name.split(":"), []
        # A factor's own names may hold colons, so every way to cut the name is tried.
        for cuts in itertools.combinations(range(1, len(pieces)), len(self._parts) - 1):
            spans = zip(self._parts, itertools.pairwise((0, *cuts, len(pieces))), strict=True)
            places = [factor._features_named(":".join(pieces[a:b])) for factor, (a, b) in spans]
            for cell in itertools.product(*places):
                found.append(int(np.ravel_multi_index(cell, self._shape)))
        return sorted(found)

    def _op(self, chunk: Chunk, offset: int) -> Op:
        factors = tuple(factor._op(chunk, 0) for factor in self._parts)
        return Op(Kind.PRODUCT, offset, self._size, (), factors=factors)

    def _nonzeros(self, sparse_rows: bool) -> int | None:
        counts = [factor._nonzeros(False) for factor in self._parts]
        if not any(counts):
            return None
        return math.prod(count or size for count, size in zip(counts, self._shape, strict=True))

    @property
    def _temporaries(self) -> int:
        return sum(factor._temporaries for factor in self._parts)

    @property
    def _sums_to_one(self) -> bool:
        return all(factor._sums_to_one for factor in self._parts)

    @property
    def _is_smooth(self) -> bool:
        return any(factor._is_smooth for factor in self._parts)

    def _margin(self, values: Array, axis: int) -> Array:
        """Sum values, one for each feature, over every factor but one."""
        others = tuple(i for i in range(len(self._parts)) if i != axis)
        return values.reshape(self._shape).sum(axis=others)

    # The prior.

    @property
    def _alphas(self) -> tuple[float | None, ...]:
        given = [[self._parts[i]._alpha or 0 for i in group] for group in self._penalised]
        return tuple(sum(alphas) or None for alphas in given) or (0.0,)

    def _factor_alphas(self, alphas: Sequence[float | None]) -> Sequence[float | None]:
        found: list[float | None] = [0.0] * len(self._parts)
        for group, alpha in zip(self._penalised, alphas, strict=False):
            for i in group:
                found[i] = alpha
        return found

    @property
    def _floored(self) -> tuple[int, ...]:
        groups = [[self._parts[i] for i in group] for group in self._penalised]
        random = [[factor for factor in group if factor._categories] for group in groups]
        return tuple(i for i, own in enumerate(random) if own and all(f._floored for f in own))

    def _own_sums(self, axis: int, context: Context) -> Array | None:
        """Return the sums of one factor's features, if the product's own sums hold them."""
        if all(factor._sums_to_one for i, factor in enumerate(self._parts) if i != axis):
            return self._margin(context.spread.sums, axis)
        return None

    def _factor_context(self, axis: int, context: Context, is_constrained: bool) -> Context:
        """A factor is constrained as it would be alone beside an intercept."""
        factor, sums = self._parts[axis], self._own_sums(axis, context)
        if sums is None and is_constrained:
            alone = (theirs.spread.sums for other, theirs in context.others() if other == factor)
            sums = next(alone, None)
        ones = np.ones(factor._size)
        spread = Spread(ones if sums is None else sums, np.zeros_like(ones), ones)
        return Context([self._factor_alphas(context.alphas)[axis]], is_constrained, spread)

    def _prior(self, context: Context) -> Prior:
        alphas, priors, free = self._factor_alphas(context.alphas), [], []
        for axis, factor in enumerate(self._parts):
            rest = self._parts[:axis] + self._parts[axis + 1 :]
            is_constrained = factor._sums_to_one and is_held(rest, self, context)
            priors.append(factor._prior(self._factor_context(axis, context, is_constrained)))
            if not is_constrained and factor._has_flat_constant([alphas[axis]]):
                free.append(axis)
        prior = self._kronecker(priors)
        if prior.rotation is None and all(alpha == 0 for alpha in alphas):
            repeated = repeated_cells(
                self, [i for i in free if self._parts[i]._categories], context
            )
            if repeated.any():
                kept = np.arange(self._size) if prior.kept is None else prior.kept
                return Prior(prior.penalties[:, ~repeated[kept]], kept=kept[~repeated[kept]])
        if context.intercept and len(free) == len(self._parts):
            return _centred(prior, context)
        return prior

    def _kronecker(self, priors: list[Prior]) -> Prior:
        """Return the prior in the product of the factors' coordinates."""
        counts = [prior.penalties.shape[1] for prior in priors]
        penalties = np.ones((len(self._alphas), math.prod(counts)))
        for penalty, (axis, *_) in zip(penalties, self._penalised, strict=False):
            along = np.moveaxis(penalty.reshape(counts), axis, -1)
            along *= priors[axis].penalties[0]
        kept, rotation = None, None
        if any(prior.kept is not None for prior in priors):
            kept = self._cells([prior.kept for prior in priors], self._shape)
        if any(prior.rotation is not None for prior in priors):
            rotations = [
                np.eye(count) if prior.rotation is None else prior.rotation
                for prior, count in zip(priors, counts, strict=True)
            ]
            size = math.prod(map(len, rotations)) * math.prod(counts)
            require_memory(16 * size, f"The prior of {self._title}", "Use fewer levels or rows.")
            rotation = functools.reduce(np.kron, rotations)
        return Prior(penalties, rotation, kept)

    @staticmethod
    def _cells(chosen: Sequence[Array | None], shape: list[int]) -> Array:
        """Return the places of the products of each factor's chosen features; None is all."""
        axes = [
            np.arange(size) if own is None else own for own, size in zip(chosen, shape, strict=True)
        ]
        places = axes[0]
        for axis, size in zip(axes[1:], shape[1:], strict=True):
            places = np.add.outer(places * size, axis).ravel()
        return places

    def _doubt(self, context: Context) -> None:
        for axis, factor in enumerate(self._parts):
            if self._own_sums(axis, context) is not None:
                own = self._factor_context(axis, context, False)
                # Exact beside categories, and within a factor of about 2 beside a spline.
                spread = own.spread._replace(
                    mean_squares=self._margin(context.spread.mean_squares, axis)
                )
                factor._doubt(own._replace(spread=spread, n_rows=context.n_rows))

    # Columns and levels.

    @property
    def _inputs(self) -> Sequence[Column]:
        return tuple(dict.fromkeys(column for factor in self._parts for column in factor._inputs))

    @property
    def _numeric(self) -> Sequence[Column]:
        return tuple(dict.fromkeys(column for factor in self._parts for column in factor._numeric))

    @property
    def _is_settled(self) -> bool:
        return all(factor._is_settled for factor in self._parts)

    @property
    def _categories(self) -> tuple[Levels, ...]:
        return tuple(levels for factor in self._parts for levels in factor._categories)

    def _with_categories(self, categories: Iterator[Levels]) -> Self:
        return self._with(parts=tuple(f._with_categories(categories) for f in self._parts))

    def _are_flat(self, alphas: Sequence[float | None]) -> tuple[bool, ...]:
        pairs = zip(self._parts, self._factor_alphas(alphas), strict=True)
        return tuple(alpha == 0 for factor, alpha in pairs if factor._categories)

    def _used_levels(self, used: Array) -> tuple[Array, ...]:
        return tuple(self._margin(used, i) > 0 for i, f in enumerate(self._parts) if f._categories)

    def _places_in(self, wider: Self) -> Array:
        pairs = zip(self._parts, wider._parts, strict=True)
        return self._cells([own._places_in(other) for own, other in pairs], wider._shape)

    # As text and as values.

    def _agrees(self, other: Term) -> bool:
        pairs = zip(self._parts, other._factors, strict=False)
        return len(self._parts) == len(other._factors) and all(a._agrees(b) for a, b in pairs)

    def _arguments(self) -> dict[str, Any]:
        return {"factors": self._parts}

    @property
    def _label(self) -> str:
        return ":".join(factor._label for factor in self._parts)

    @property
    def _title(self) -> str:
        return " * ".join(factor._title for factor in self._parts)

    def __repr__(self) -> str:
        return " * ".join(map(repr, self._parts))

    def _to_json(self, codec: Encoder) -> dict[str, Json]:
        return {"factors": codec.value(self._parts)}

    @classmethod
    def _from_json(
        cls, options: dict[str, Json], columns: Sequence[Column], codec: Decoder
    ) -> Self:
        factors = codec.value(options["factors"])
        if len(factors) < 2 or any(len(factor._factors) != 1 for factor in factors):
            raise ValueError("a product does not have two plain factors or more")
        return cls(factors)


def _centred(prior: Prior, context: Context) -> Prior:
    """Make every function of a product sum to zero, where its constant is flat.

    To subtract a constant changes no penalty, so they stay diagonal. The flat directions are kept
    orthonormal, which is all that the evidence asks of the coordinates.
    """
    sums = context.spread.sums
    rotation = np.eye(len(sums)) if prior.rotation is None else prior.rotation
    in_force = [alpha != 0 for alpha in context.alphas]
    is_flat = ~prior.penalties[in_force].any(axis=0)
    means = sums @ rotation / (sums.sum() or 1)
    # A cell without rows is left alone, so that it can be named as undetermined.
    mixed = np.flatnonzero(is_flat & ((means != 0) | (prior.rotation is not None)))
    if not len(mixed):  # there are no rows
        return prior
    centred = np.where(is_flat, rotation, rotation - means)
    centred[:, mixed] = rotation[:, mixed] @ linalg.qr(means[mixed, None], check_finite=False)[0]
    return Prior(np.delete(prior.penalties, mixed[0], axis=1), np.delete(centred, mixed[0], axis=1))
