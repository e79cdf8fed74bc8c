"""The steps of a solve that every form and both routes share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eqk._design.prior import Context, Spread
from eqk._evidence.learn import Precisions, learn
from eqk._evidence.random_effects import Rules
from eqk._evidence.systems import Factorisation, System
from eqk._forms.coordinates import Coordinates
from eqk._forms.covariance import Covariance
from eqk._forms.dependence import Dependence
from eqk._forms.null import N_PROBES, NullSpace
from eqk._forms.solution import Solution
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._numerics.moments.summed import EPSILON, Summed

_NO_ROWS = (
    " A row of weight zero does not count, nor does one that is dropped for a missing value. Leave "
    "out or fill any column that is mostly missing."
)


class Settings(NamedTuple):
    """What the user fixed. None is learnt."""

    alphas: Sequence[float | None]  # by penalty
    beta: float | None
    intercept: bool


def resolutions(gram: Summed, coordinates: Coordinates) -> tuple[Array, Array]:
    """Return the norms within which the columns of u, and the targets, are known."""
    # A column is known no better than its values were rounded, nor than the moments hold it.
    errors, layout = gram.floor() + EPSILON**2 * gram.raw_squares(), gram.layout
    of_targets = errors[layout.targets]
    of_targets[of_targets == 0] = EPSILON**2 * gram.weight
    of_inputs, of_targets = coordinates.reduce_errors(errors[layout.inputs], of_targets)
    return np.sqrt(of_inputs), np.sqrt(of_targets)


def log_evidences(shared: float, nu: float, betas: Array, misfit: Array) -> Array:
    """Return each target's, given Σ log ω + Σ log Λₖ − log det(G + Λ), which they share."""
    return 0.5 * (shared - nu * math.log(2 * math.pi) + nu * np.log(betas) - misfit)


def rules_of(sums: Sums, coordinates: Coordinates) -> Rules:
    """Return what the search must know of the categories."""
    kept = None if sums.shortfall is None else sums.kept_parts(coordinates.matrix())
    return Rules(sums.design.floored, kept)


def flat_dof(rules: Rules, coordinates: Coordinates) -> float:
    """Return the degrees of freedom that the flat coordinates take from the noise."""
    flat = coordinates.flat()
    return len(flat) if rules.kept is None else float(rules.kept[flat].sum())


def require_finite(*results: Array) -> None:
    """Refuse a posterior that float64 cannot hold."""
    if not np.isfinite(np.concatenate(results, axis=None)).all():
        raise ValueError("The posterior overflows float64. Rescale X, y, alpha or beta.")


class Problem(ABC):
    """Sums and settings, in coordinates u. A form says how to factor them."""

    def __init__(self, sums: Sums, settings: Settings) -> None:
        self.design, self.gram, self.settings = sums.design, sums.gram, settings
        self._sums = sums
        for part in self.design.parts:
            if not all(part.categories):
                raise ValueError(f"{part.title} has no levels, since no row counts.{_NO_ROWS}")
        if not self.design.width and not settings.intercept:
            raise ValueError("The model has no features and no intercept.")
        self.context = Context(
            settings.alphas,
            settings.intercept,
            Spread(*self.gram.spread()),
            self.design.parts,
            n_rows=self.gram.count,
        )
        self.coordinates = Coordinates(self.design, self.gram.shift, self.context)
        self.n = self.gram.effective  # the N of the evidence
        depth = self.gram.depth
        self.inputs, self.targets = slice(depth), slice(depth, None)

    @property
    def rules(self) -> Rules:
        """For the coordinates that have not been dropped."""
        return rules_of(self._sums, self.coordinates)

    @abstractmethod
    def normal_system(self) -> System:
        """Return the system of the fast route."""

    @abstractmethod
    def dependence(self, n_probes: int = N_PROBES) -> Dependence:
        """Find the flat coordinates that others explain, on the stable route."""

    @abstractmethod
    def orthogonal_system(self, dropped: Array) -> System:
        """Take some coordinates out, and return the system of the stable route."""

    @abstractmethod
    def magnifications(self, system: System, penalty: Array, factor: Factorisation) -> Array:
        """Return variance inflation factors, by whose sum the factorisation magnifies rounding."""

    @abstractmethod
    def design_loss(self, factor: Factorisation, *, as_rounded: bool) -> float:
        """Return by how much the moments' errors are magnified; `as_rounded` to plain doubles."""

    @abstractmethod
    def covariance(self, factor: Factorisation) -> Covariance:
        """Return β·S, for the inputs of the solution."""

    @abstractmethod
    def refine(self, found: Precisions) -> None:
        """Correct the mean by the residual of the normal equations, if that can be had."""

    def _advice_on_terms(self) -> str:
        """Name the flat term that takes most of the rows, if one does."""
        for part in self.design.parts:
            if 2 * part.size > self.n > 1 and 0 in self.settings.alphas[part.penalties]:
                return f" Or give a prior to {part.title}, which has {part.size:,} features."
        return ""

    def learn(self, system: System) -> Precisions:
        """Find the precisions that were not given, or raise if the rows are too few."""
        (alphas, beta, _), rules = self.settings, self.rules
        n_flat = flat_dof(rules, self.coordinates)
        if beta is None and self.n <= max(n_flat, 1):
            rows = "1 row" if self.n == 1 else f"{self.n:,.10g} rows"
            coefficients = f"{n_flat:,.10g} flat coefficient{'' if n_flat == 1 else 's'}"
            hint = self._advice_on_terms() if self.n else _NO_ROWS
            raise ValueError(
                f"The noise cannot be estimated from {rows} with {coefficients}. "
                f"Give beta, or more rows.{hint}"
            )
        return learn(system, self.coordinates.penalties, alphas, beta, self.n - n_flat, rules)

    def target_loss(self, rounded: Array, found: Precisions, least: Array) -> float:
        """Return by how much the misfits magnify rounding. At least `least` cancels in each."""
        w = self.coordinates.fit_on_moments(found.factor.mean)
        cancelled = np.maximum(rounded[self.inputs] @ w**2 + rounded[self.targets], least)
        return float((cancelled / np.maximum(found.factor.misfits, self.n / found.betas)).max())

    def finish(
        self,
        system: System,
        found: Precisions,
        error: float,
        dependent: Array,
        null: NullSpace,
        *,
        stable: bool,
    ) -> Solution:
        coordinates, penalty, factor = self.coordinates, found.penalty, found.factor
        proper, rules = penalty[penalty != 0], self.rules
        nu = self.n - flat_dof(rules, coordinates)
        misfit = found.betas * np.maximum(factor.misfits, 0)
        shared = float(np.log(proper).sum()) - factor.log_determinant + self.gram.log_weight
        log_evidence = log_evidences(shared, nu, found.betas, misfit)
        shares = factor.shares(penalty)
        dofs = np.bincount(coordinates.term + 1, shares, len(self.design.terms) + 1)
        dofs = np.maximum(dofs, 0)  # a term that has shrunk away is left with ±eps
        require_finite(log_evidence, dofs, found.alphas, factor.mean)
        for part in self.design.parts:
            part.doubt(self.context)
        shift = (
            self.gram.shift.copy() if self.settings.intercept else np.zeros_like(self.gram.shift)
        )
        return Solution(
            design=self.design,
            intercept=self.settings.intercept,
            spread=self.context.spread,
            shift=shift[self.inputs],
            target_shift=shift[self.targets],
            mean=coordinates.expand(factor.mean),
            covariance=self.covariance(factor),
            alphas=found.alphas,
            betas=found.betas,
            term_dofs=dofs[1:],
            dof=sum(dofs.tolist()),
            log_evidence=log_evidence,
            nu=nu,
            misfit=misfit,
            dependent=dependent,
            null=null,
            stable=stable,
            condition=math.sqrt(self.magnifications(system, penalty, factor).max(initial=1)),
            error=error,
            faded=0.0 if rules.kept is None else float((1 - rules.kept) @ shares),
            floored=found.floored,
            ignored=found.ignored,
        )
