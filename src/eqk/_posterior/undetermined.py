"""Rows whose prediction the data do not determine. They get NaN, as a missing row does."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from eqk._design.design import Design
from eqk._forms.doubts import name_inputs
from eqk._forms.null import NullSpace, exceeds_rounding
from eqk._matrix.row_pass import Recipe
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block
from eqk._posterior.outlook import Outlook
from eqk._rows import Chunk
from eqk._support.errors import RankWarning, warn


class Mask:
    """A recipe's scale: NaN for a row that has a part in a dropped direction, and 1 for others."""

    def __init__(self, probes: Array, outlook: Outlook | None) -> None:
        self._probes, self._outlook = probes, outlook
        self.counts: dict[int, int] = {}  # by a chunk's start, since it may be read twice

    def __reduce__(self) -> tuple[Any, ...]:
        return Mask, (self._probes, self._outlook)

    def __call__(self, chunk: Chunk, block: Block) -> Array | None:
        products = np.empty((chunk.n, self._probes.shape[1]))
        if kernels().project(block, self._probes, products, np.nan).status:
            return None  # the pass itself reports the fault
        if not (is_open := exceeds_rounding(products)).any():
            return None
        has_limit = False if self._outlook is None else self._outlook.signs(chunk, is_open) != 0
        self.counts[chunk.start] = int(np.count_nonzero(is_open & ~np.asarray(has_limit)))
        return np.where(is_open, np.nan, 1.0)


def masked(recipe: Recipe, probes: Array, outlook: Outlook | None) -> Recipe:
    """Return a recipe that hides undetermined rows, given the probes that go with its z.

    An outlook then gives those that are separated their limits.
    """
    if outlook is not None:
        recipe = replace(recipe, finish=outlook.finish)
    if not probes.size:
        return recipe
    return replace(recipe, scale=Mask(np.ascontiguousarray(probes), outlook), temporaries=5)


@contextmanager
def explaining_nan(recipe: Recipe, design: Design, null: NullSpace) -> Iterator[None]:
    """Say why, if the passes inside hid any rows. A lazy result has had no pass yet."""
    yield
    if isinstance(recipe.scale, Mask) and (count := sum(recipe.scale.counts.values())):
        features = np.flatnonzero(null.entangled()[1:]) + 1
        warn(
            f"The data do not determine the prediction at {count:,} of the rows, so it is NaN: "
            "under a flat prior the training rows leave open a direction in "
            f"{name_inputs(design, features.tolist())}. Use a positive alpha, or add such rows.",
            RankWarning,
        )
