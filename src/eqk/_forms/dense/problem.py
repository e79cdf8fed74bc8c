"""The dense form: every coordinate is factored with every other."""

import numpy as np

from eqk._evidence.deviance import Start
from eqk._evidence.learn import Precisions
from eqk._evidence.normal import NormalSystem
from eqk._evidence.orthogonal import OrthogonalSystem
from eqk._evidence.precise import PreciseSystem
from eqk._evidence.stopping import stopped
from eqk._evidence.systems import Factorisation, InaccurateError, System
from eqk._evidence.triangular import Triangular
from eqk._forms.coordinates import Coordinates
from eqk._forms.dense.covariance import DenseCovariance
from eqk._forms.dense.room import require_dense_room
from eqk._forms.dense.sums import DenseSums
from eqk._forms.dependence import Dependence, find_dependence
from eqk._forms.factored import FactoredProblem, resolutions
from eqk._forms.null import N_PROBES
from eqk._forms.problem import Found, Settings
from eqk._numerics.block import Array
from eqk._numerics.moments.gram import Gram, Triangle
from eqk._support.cached import cached_property

_FEW = 40  # inputs; with more, the steps' own arithmetic outweighs their number


def normal_system(
    gram: Gram, coordinates: Coordinates, intercept: bool, unreduced: Array | None = None
) -> NormalSystem:
    """Return the normal equations of a Gram matrix, in coordinates u."""
    depth = gram.depth
    cross = coordinates.unshift_targets(gram.cross.T, gram.sums[:depth])
    return NormalSystem(
        coordinates.reduce(coordinates.reduce(gram.inputs).T).T,
        coordinates.reduce(cross.T).T,
        (gram.diagonal if intercept else gram.raw_squares())[depth:],
        unreduced,
    )


def reduced_triangle(gram: Gram, coordinates: Coordinates) -> Triangle:
    """Return what a QR decomposition of the rows would give, in coordinates u."""
    inputs, projections, rests = gram.triangle()
    projections = coordinates.unshift_targets(projections, inputs[:, 0])
    return Triangle(coordinates.reduce(inputs), projections, rests)


def loss_of(gram: Gram, variances: Array, as_rounded: bool) -> float:
    """Return by how much a Gram matrix's errors are magnified, given its columns' variances."""
    rounded = np.maximum(gram.rounded, gram.diagonal) if as_rounded else gram.rounded
    return float(rounded[: len(variances)] @ variances)


def columns_or_zeros(root: Array) -> Array:
    """Return a root, with a column of zeros if it has none, for the kernels' sake."""
    return root if root.size else np.zeros((len(root), 1))


class DenseProblem(FactoredProblem):
    """The problem of a dense Gram matrix."""

    gram: Gram

    @classmethod
    def require_room(cls, sums: DenseSums, settings: Settings, *, has_rival: bool) -> int:
        # The counts are those of measured peaks.
        count = 9 if not has_rival else 6 if settings.alphas.count(None) > 1 else 4
        require_dense_room(sums.design, n_targets=sums.gram.n_targets, count=count)
        return sums.design.width

    def attempt(self, start: Start | None, *, has_rival: bool) -> Found | None:
        gram, is_plain = self.gram, self.coordinates.is_identity and not self.design.categories
        if is_plain and not has_rival and gram.depth < min(_FEW, gram.count) and gram.is_precise:
            try:
                return self._precise(start)
            except InaccurateError:
                pass
        return super().attempt(start, has_rival=has_rival)

    def _precise(self, start: Start | None) -> Found:
        """Take the stable route without its search for dependence, which is plainly absent."""
        system = PreciseSystem(self.gram, *resolutions(self.gram, self.coordinates))
        best = self._learn(system, start)
        if self.settings.beta is None and stopped(system, best, self.gram.count) is not best:
            raise InaccurateError
        return self._found(system, best, self._stable_error(system, best))._replace(stable=True)

    def normal_system(self) -> System:
        return normal_system(self.gram, self.coordinates, self.settings.intercept)

    @cached_property
    def _reduced(self) -> tuple[Triangle, Array, Array]:
        gram, coordinates = self.gram, self.coordinates
        return reduced_triangle(gram, coordinates), *resolutions(gram, coordinates)

    def dependence(self, n_probes: int = N_PROBES) -> Dependence:
        triangle, resolution, _ = self._reduced
        return find_dependence(
            self.design, self.gram, self.coordinates, triangle.inputs, resolution, n_probes
        )

    def orthogonal_system(self, dropped: Array) -> System:
        (inputs, projections, rests), resolution, target_resolution = self._reduced
        if len(dropped):
            kept = np.delete(np.arange(len(resolution)), dropped)
            inputs, resolution = inputs[:, kept], resolution[kept]
            self.drop(dropped)
        return OrthogonalSystem(inputs, projections, rests, resolution, target_resolution)

    def magnifications(self, system: System, penalty: Array, factor: Factorisation) -> Array:
        return (system.diagonal + penalty) * factor.variances

    def design_loss(self, factor: Factorisation, *, as_rounded: bool) -> float:
        assert isinstance(factor, Triangular)
        return loss_of(self.gram, self.coordinates.squares_on_moments(factor.root()), as_rounded)

    def covariance(self, factor: Factorisation) -> DenseCovariance:
        assert isinstance(factor, Triangular)
        return DenseCovariance(columns_or_zeros(self.coordinates.expand(factor.root())))

    def refine(self, found: Precisions) -> None:
        assert isinstance(found.factor, Triangular)
        mean = found.factor.mean
        gradient = self.gram.gradient(self.coordinates.fit_on_moments(mean))
        found.factor.correct(self.coordinates.reduce(gradient.T).T - found.penalty[:, None] * mean)
