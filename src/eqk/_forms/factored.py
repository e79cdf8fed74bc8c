"""The two routes of the forms that factor a Gram matrix: the fast one, and the stable one."""

import math
from abc import abstractmethod

import numpy as np

from eqk._evidence.deviance import Start
from eqk._evidence.learn import NOISELESS, Precisions, learn
from eqk._evidence.stopping import rescaled, stopped
from eqk._evidence.systems import Factorisation, InaccurateError, System
from eqk._forms import doubts
from eqk._forms.coordinates import Coordinates
from eqk._forms.covariance import Covariance
from eqk._forms.dependence import LEAST_DEPARTURE, Dependence, Dropped
from eqk._forms.null import N_PROBES, NullSpace, irregular
from eqk._forms.problem import NO_ROWS, Found, Problem, Scales
from eqk._forms.solution import Solution
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import DESIGN_LOSS, TARGET_LOSS
from eqk._numerics.moments.summed import EPSILON, Summed

_REFINED_ONCE = 1e-12  # with less error in the factorisation, one step leaves only rounding


def resolutions(gram: Summed, coordinates: Coordinates) -> tuple[Array, Array]:
    """Return the norms within which the columns of u, and the targets, are known."""
    # A column is known no better than its values were rounded, nor than the moments hold it.
    errors, layout = gram.floor() + EPSILON**2 * gram.raw_squares(), gram.layout
    of_targets = errors[layout.targets]
    if np.count_nonzero(of_targets) < len(of_targets):
        of_targets[of_targets == 0] = EPSILON**2 * gram.weight
    of_inputs, of_targets = coordinates.reduce_errors(errors[layout.inputs], of_targets)
    return np.sqrt(of_inputs), np.sqrt(of_targets)


class FactoredProblem(Problem):
    """A problem whose form gives a `System` for each route, and says how it magnifies rounding."""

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

    def null_space(self, n_probes: int = N_PROBES) -> NullSpace:
        return self.dependence(n_probes).null

    def attempt(self, start: Start | None, *, has_rival: bool) -> Found | None:
        return self._fast(start) if has_rival else self._stable(start)

    def _advice_on_terms(self) -> str:
        """Name the flat term that takes most of the rows, if one does."""
        for part in self.design.parts:
            if 2 * part.size > self.n > 1 and 0 in self.settings.alphas[part.penalties]:
                return f" Or give a prior to {part.title}, which has {part.size:,} features."
        return ""

    def _learn(self, system: System, start: Start | None) -> Precisions:
        """Find the precisions that were not given, or raise if the rows are too few."""
        (alphas, beta, _), n_flat = self.settings, self.n_flat
        if beta is None and self.n <= max(n_flat, 1):
            rows = "1 row" if self.n == 1 else f"{self.n:,.10g} rows"
            coefficients = f"{n_flat:,.10g} flat coefficient{'' if n_flat == 1 else 's'}"
            hint = self._advice_on_terms() if self.n else NO_ROWS
            raise ValueError(
                f"The noise cannot be estimated from {rows} with {coefficients}. "
                f"Give beta, or more rows.{hint}"
            )
        penalties = self.coordinates.penalties
        return learn(system, penalties, alphas, beta, self.n - n_flat, self.rules, start)

    def _target_loss(self, rounded: Array, found: Precisions, least: Array) -> float:
        """Return by how much the misfits magnify rounding. At least `least` cancels in each."""
        w = self.coordinates.fit_on_moments(found.factor.mean)
        cancelled = np.maximum(rounded[: len(w)] @ w**2 + rounded[len(w) :], least)
        return float((cancelled / np.maximum(found.factor.misfits, self.n / found.betas)).max())

    def drop(self, dropped: Array) -> None:
        """Fix some flat coordinates at 0."""
        if len(dropped):
            self.coordinates.keep(np.delete(np.arange(len(self.coordinates.term)), dropped))
            self._count_flat()

    def _found(self, system: System, best: Precisions, error: float) -> Found:
        penalty, factor, kept = best.penalty, best.factor, self.rules.kept
        shares = factor.shares(penalty)
        dofs = np.bincount(self.coordinates.term + 1, shares, len(self.design.terms) + 1)
        return Found(
            alphas=best.alphas,
            betas=best.betas,
            mean=self.coordinates.expand(factor.mean),
            covariance=self.covariance(factor),
            dofs=np.maximum(dofs, 0),  # a term that has shrunk away is left with ±eps
            volume=factor.log_determinant - float(np.log(penalty[penalty.nonzero()]).sum()),
            misfits=np.maximum(factor.misfits, 0),
            faded=0.0 if kept is None else float((1 - kept) @ shares),
            floored=best.floored,
            ignored=best.ignored,
            is_reached=best.is_reached,
            condition=math.sqrt(self.magnifications(system, penalty, factor).max(initial=1)),
            error=error,
        )

    def _fast(self, start: Start | None) -> Found | None:
        """Solve the normal equations. Return None if they would lose too many digits."""
        dropped = self._drop_empty()
        if self.n <= self.n_flat:
            return None
        system, rounded = self.normal_system(), np.maximum(self.gram.rounded, self.gram.diagonal)

        def loss(penalty: Array, factor: Factorisation) -> float:
            own = self.magnifications(system, penalty, factor).sum()
            worst = max(own, self.design_loss(factor, as_rounded=True))
            if not worst < DESIGN_LOSS:
                raise InaccurateError
            return float(worst)

        try:
            best = self._learn(system, start)
            worst = loss(best.penalty, best.factor)
            # Only the stable route can tell little noise from none.
            if best.ignored or not self._target_loss(rounded, best, system.squares) < TARGET_LOSS:
                return None
            # A higher maximum of the evidence could hide in a direction that rounding has erased.
            could_hide = [
                None in self.settings.alphas[part.penalties] and not part.is_sparse
                for part in self.design.parts
            ]
            if any(could_hide) and not worst * best.inflation < DESIGN_LOSS:
                bare = np.array([*could_hide, False])[self.coordinates.term] & (system.diagonal > 0)
                penalty = np.where(bare, 0, best.penalty)
                loss(penalty, system.factor(penalty))
        except InaccurateError:
            return None
        return self._found(system, best, EPSILON * worst)._replace(dropped=dropped)

    def _drop_empty(self) -> Dropped | None:
        """Take out the absorbed levels that no row counts in, which is plain without any digits."""
        inputs = np.zeros(self.gram.depth, dtype=bool)
        for part in self.design.parts:
            if part.is_absorbed:
                inputs[part.span] = self.gram.diagonal[part.span] == 0
        if not inputs.any():
            return None
        numbers = self.coordinates.places()[inputs]
        if (numbers < 0).any():  # the reference is among them
            return None
        self.drop(numbers)
        combinations = np.zeros((len(inputs), N_PROBES))
        combinations[inputs] = irregular(len(numbers)) / LEAST_DEPARTURE
        return Dropped(np.flatnonzero(inputs), NullSpace(combinations, 0 * combinations))

    def _stable(self, start: Start | None) -> Found:
        """Solve by orthogonal transformations of a triangle that is found in double-double."""
        gram, (alphas, beta, _) = self.gram, self.settings
        if not gram.count and beta is not None and (None in alphas or len(self.coordinates.flat())):
            raise ValueError(
                "There are no rows of weight above zero, so the result would be the prior, which "
                "must then be proper: give a positive alpha, intercept=False and no spline."
            )
        dependence = self.dependence()
        dropped = doubts.described(self.design, self.coordinates, dependence)
        system = self.orthogonal_system(dependence.dropped)
        best, noiseless = self._learn(system, start), []
        if beta is None:
            if (short := stopped(system, best, gram.count)) is best:
                noiseless = self._noiseless(system, best)
            else:
                best, noiseless = short, [j for j in range(gram.n_targets) if j not in best.ignored]
            if None in alphas and len({*noiseless, *best.ignored}) == gram.n_targets:
                is_learnt = np.array([alpha is None for alpha in alphas])
                best = rescaled(system, self.coordinates.penalties, self.rules, is_learnt, best)
        error, summing_error = self._stable_error(system, best), 0.0
        if gram.is_precise:
            for _ in range(2 if error > _REFINED_ONCE else 1):
                self.refine(best)
        else:
            summing_error = EPSILON * max(
                self.design_loss(best.factor, as_rounded=False),
                self._target_loss(gram.rounded, best, np.zeros(gram.n_targets)),
            )
        found = self._found(system, best, error)
        return found._replace(
            summing_error=summing_error, noiseless=noiseless, dropped=dropped, stable=True
        )

    def _stable_error(self, system: System, best: Precisions) -> float:
        return EPSILON * math.sqrt(self.magnifications(system, best.penalty, best.factor).sum())

    def _noiseless(self, system: System, best: Precisions) -> list[int]:
        """Return the targets, of those that had a say, whose noise is only rounding."""
        errors = best.factor.mean * system.resolution[:, None]
        rounding = np.add.reduce(errors * errors) + system.target_resolution**2
        shares, kept = best.factor.shares(best.penalty), self.rules.kept
        spare = self.n - (shares.sum() if kept is None else kept @ shares)
        is_noiseless = spare / best.betas < NOISELESS * rounding
        return [j for j in is_noiseless.nonzero()[0].tolist() if j not in best.ignored]

    def scales(self, solution: Solution, spans: list[slice]) -> tuple[Scales, Scales]:
        if solution.stable:
            system = self.orthogonal_system(self.dependence().dropped)
        else:
            self._drop_empty()
            system = self.normal_system()
        penalty = solution.ratios @ self.coordinates.penalties
        factor = system.factor(penalty)
        masks = np.array([self.coordinates.penalties[span].any(axis=0) for span in spans])
        own, mean = masks * penalty, factor.mean[:, :1] * solution.betas[0] ** 0.5
        counted = masks if (kept := self.rules.kept) is None else masks * kept
        dofs, costs = counted @ factor.shares(penalty), own @ np.square(mean[:, 0])
        traces = factor.curvature(np.sqrt(counted) * penalty, np.zeros_like(mean))
        pulls = (factor.curvature(own, mean) - traces) / 2
        return (
            Scales(dofs, traces + np.diag(2 * dofs - counted.sum(axis=1))),
            Scales(costs, np.diag(costs) - pulls),
        )
