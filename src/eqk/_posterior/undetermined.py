"""The warning for rows whose prediction the data do not determine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from eqk._backend import kernels
from eqk._block import Array, Block
from eqk._data import Chunk
from eqk._errors import RankWarning, warn
from eqk._matrix.factor import Recipe
from eqk._posterior.questions import Contrast, Question
from eqk._solve.doubts import name_inputs
from eqk._solve.null import exceeds_rounding
from eqk._solve.solution import Solution


def _warn(subject: str, columns: str) -> None:
    warn(
        f"The data do not determine {subject}: under a flat prior the training rows leave open a "
        f"direction in {columns}. The numbers given take a dropped coefficient for exactly 0, so "
        "the mean is arbitrary and the std too small. Use a positive alpha, or add such rows.",
        RankWarning,
    )


class _Watch:
    """Counts undetermined rows as a pass reads them, in the place of a recipe's scale.

    A task that runs after the call has returned, or in another process, warns by itself.
    """

    def __init__(self, probes: Array, columns: str, is_detached: bool) -> None:
        self._probes, self._columns, self._is_detached = probes, columns, is_detached
        self._counts: dict[int, int] = {}  # by a chunk's start, since it may be read twice

    def __reduce__(self) -> tuple[Any, ...]:
        return _Watch, (self._probes, self._columns, True)

    def __call__(self, chunk: Chunk, block: Block) -> None:
        products = np.empty((chunk.n, self._probes.shape[1]))
        if kernels().project(block, self._probes, products, np.nan).status:
            return  # the pass itself reports the fault
        if count := int(np.count_nonzero(exceeds_rounding(products))):
            is_first = not self._counts
            self._counts[chunk.start] = count
            if self._is_detached and is_first:
                _warn(f"the prediction at {count:,} or more of the rows", self._columns)

    def finish(self) -> None:
        self._is_detached = True
        if count := sum(self._counts.values()):
            _warn(f"the prediction at {count:,} of the rows", self._columns)


def _columns(solution: Solution) -> str:
    features = np.flatnonzero(solution.null.entangled()[1:]) + 1
    return name_inputs(solution.design, features.tolist())


@contextmanager
def watching(solution: Solution, question: Question, recipe: Recipe) -> Iterator[Recipe]:
    """Yield a recipe for a question's rows, and warn once if it met any that are undetermined."""
    if solution.null.is_empty:
        yield recipe
    elif isinstance(question, Contrast):
        yield recipe
        if solution.undetermined(question.inputs(solution, False))[0]:
            _warn("this contrast", _columns(solution))
    else:
        watch = _Watch(question.lift(solution, solution.null.probes), _columns(solution), False)
        yield replace(recipe, scale=watch)
        watch.finish()
