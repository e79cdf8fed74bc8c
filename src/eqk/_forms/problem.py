"""Sums and settings, as a form solves them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eqk._design.prior import Context
from eqk._evidence.deviance import Start
from eqk._evidence.random_effects import Rules
from eqk._forms.coordinates import Coordinates
from eqk._forms.covariance import Covariance
from eqk._forms.dependence import Dropped
from eqk._forms.null import N_PROBES, NullSpace
from eqk._forms.solution import Solution
from eqk._forms.sums import Sums
from eqk._numerics.block import Array

NO_ROWS = (
    " A row of weight zero does not count, nor does one that is dropped for a missing value. Leave "
    "out or fill any column that is mostly missing."
)


class Settings(NamedTuple):
    """What the user fixed. None is learnt."""

    alphas: Sequence[float | None]  # by penalty
    beta: float | None
    intercept: bool


class Scales(NamedTuple):
    """Traces or quadratic forms in some terms' parts Vᵢ, as `information` defines them."""

    first: Array  # of P·Vᵢ
    second: Array  # of P·Vᵢ·P·Vⱼ

    def with_noise(self, whole: float) -> Array:
        """Add the noise's row and column, which follow since the Vᵢ sum to the inverse of P."""
        edge = self.first - self.second.sum(axis=1)
        corner = whole - self.first.sum() - edge.sum()
        return np.block([[self.second, edge[:, None]], [edge, corner]])


class Found(NamedTuple):
    """What a form finds. `solve` adds what follows from it, and `Solution` describes the rest."""

    alphas: Array
    betas: Array
    mean: Array
    covariance: Covariance
    dofs: Array  # the intercept's, and then each term's
    volume: float  # log det(G + Λ) − Σ log Λₖ
    misfits: Array  # the least penalised sums of squares
    faded: float
    floored: Sequence[int]
    ignored: Sequence[int]
    is_reached: bool  # False if the search stopped while the evidence was still rising
    condition: float
    error: float  # of the factorisation
    summing_error: float = 0.0
    noiseless: Sequence[int] = ()  # the targets whose noise is only rounding
    dropped: Dropped | None = None
    stable: bool = False  # the route


class Problem(ABC):
    """Sums and settings, in coordinates u."""

    def __init__(self, sums: Sums, settings: Settings) -> None:
        self.sums, self.design, self.gram, self.settings = sums, sums.design, sums.gram, settings
        for part in self.design.parts:
            if not all(part.categories):
                raise ValueError(f"{part.title} has no levels, since no row counts.{NO_ROWS}")
        if not self.design.width and not settings.intercept:
            raise ValueError("The model has no features and no intercept.")
        alphas, _, intercept = settings
        parts, count = self.design.parts, self.gram.count
        self.context = Context(alphas, intercept, sums.spread(), parts, n_rows=count)
        self.coordinates = Coordinates(self.design, self.gram.shift, self.context)
        self.n = self.gram.effective  # the N of the evidence
        self._count_flat()

    def _count_flat(self) -> None:
        """Find `rules`, and the degrees of freedom that flat coordinates take from the noise."""
        sums, flat = self.sums, self.coordinates.flat()
        kept = None if sums.shortfall is None else sums.kept_parts(self.coordinates.matrix())
        self.rules = Rules(self.design.floored, kept)
        self.n_flat = len(flat) if kept is None else float(kept[flat].sum())

    @classmethod
    @abstractmethod
    def require_room(cls, sums: Any, settings: Settings, *, has_rival: bool) -> int:
        """Refuse a solve that cannot fit beside its sums, or return the order of its matrices."""

    @abstractmethod
    def attempt(self, start: Start | None, *, has_rival: bool) -> Found | None:
        """Learn the precisions and factor. With a rival, return None rather than lose digits."""

    @abstractmethod
    def scales(self, solution: Solution, spans: list[slice]) -> tuple[Scales, Scales]:
        """Return the traces and the quadratic forms at a solution, for some spans of penalties."""

    def null_space(self, n_probes: int = N_PROBES) -> NullSpace:
        """Find the directions that a solve drops, without solving."""
        return NullSpace.empty(self.gram.depth)
