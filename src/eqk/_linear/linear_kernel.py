"""The linear kernel v·x₁ᵀx₂, and its Gaussian process."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eqk._fit.fitting import fit
from eqk._linear.points import open_pair, plain_factor, plain_factors
from eqk._matrix.factor import Factor
from eqk._matrix.lazy import LazyMatrix
from eqk._matrix.norms import lengths, sparse_lengths
from eqk._matrix.product import Product
from eqk._numerics.backend import kernels
from eqk._numerics.block import Array, Block, Kind
from eqk._numerics.sparse_rows import given_rows
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.posterior import Posterior, model_of
from eqk._rows import Chunk
from eqk._sources import Rows, open_rows
from eqk._support.errors import positive, whole
from eqk._support.machine import require_memory
from eqk.basis import Linear


@dataclass(frozen=True)
class LinearKernel:
    """k(x₁, x₂) = v·x₁ᵀx₂.

    `kern(X, Y=None)` is the lazy Gram matrix v·X·Yᵀ, where by default Y is X. In the kernel's own
    evaluations a 1-D array is one point, and two points give a float.

    With `λ, U = kern(X).eigh()`, the columns of XᵀU·√(v/λ) are the directions of greatest variance
    if X is centred, and only then.

    Parameters
    ----------
    variance : float
        v, positive and finite.
    """

    variance: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "variance", positive("variance", self.variance))

    def __call__(self, X: Any, Y: Any = None) -> Any:
        """Return v·X·Yᵀ."""
        return _gram("linear kernel", X, Y, self.variance)

    def grad_variance(self, X: Any, Y: Any = None) -> Any:
        """Return the derivative by v: X·Yᵀ."""
        return _gram("linear kernel's gradient", X, Y, 1.0)

    def normalized(self, X: Any, Y: Any = None) -> Any:
        """Return the kernel of the rows scaled to length 1: v·(1 − ½‖x̂₁ − x̂₂‖²)."""
        return _gram("normalized linear kernel", X, Y, self.variance, normalize=True)

    def grad_x1(self, x1: Any, x2: Any) -> Array:
        """Return the derivative by x₁, v·x₂, for two points or for paired rows."""
        return self.variance * _paired(x1, x2)[1]

    def grad_x2(self, x1: Any, x2: Any) -> Array:
        """Return the derivative by x₂, v·x₁, for two points or for paired rows."""
        return self.variance * _paired(x1, x2)[0]

    def vjp(self, X: Any, Y: Any, G: Any) -> tuple[Array, Array | None, float]:
        """Return the derivatives (dX, dY, dv) of Σ Gᵢⱼ·Kᵢⱼ.

        Parameters
        ----------
        X, Y : rows
            `Y=None` means that Y is X: dX then has both parts, and dY is None.
        G : array, shape (rows of X, rows of Y)
            The derivative of some scalar by each of the kernel's entries.
        """
        left, right, (x_is_point, y_is_point) = open_pair(X, Y)
        first, second = plain_factors(left, right)
        G = np.asarray(G)
        shape = (left.count(), right.count())
        if G.shape != shape and not (1 in shape and G.ndim < 2 and G.size == shape[0] * shape[1]):
            raise ValueError(f"G must have the kernel's shape, {shape}, not {G.shape}.")
        G = G.reshape(shape)
        if G.dtype.kind not in "biuf":
            raise TypeError(f"G must hold real numbers, not {G.dtype}.")
        if not np.isfinite(G.sum(dtype=np.float64)) and not np.isfinite(G).all():
            row, column = np.argwhere(~np.isfinite(G))[0]
            raise ValueError(f"G has a value that is not finite in row {row:,}, column {column}.")

        def times(operand: Array, factor: Factor) -> Array:
            return factor.lowered(factor.beside(V=operand).weighted_sums(operand.shape[1]))

        by_x, by_y = times(G.T, second), times(G, first)
        by_variance = float(np.einsum("ij,ij->", by_x, first.held()))
        dX = self.variance * (by_x + by_y if Y is None else by_x)
        dY = None if Y is None else self.variance * (by_y[0] if y_is_point else by_y)
        return dX[0] if x_is_point else dX, dY, by_variance

    def sample_prior(self, X: Any, n: int = 1, *, seed: Any = None) -> Array:
        """Draw `n` functions from the Gaussian process and evaluate them at X; shape (n, rows).

        Parameters
        ----------
        X : rows
            Where to evaluate them.
        n : int
            How many functions to draw.
        seed : optional
            Anything that `numpy.random.default_rng` takes.
        """
        n, factor = whole("n", n), plain_factor(open_rows(X))
        require_memory(24 * n * factor.rank, f"{n:,} draws", "Ask for fewer.")
        white = np.random.default_rng(seed).standard_normal((factor.rank, n))
        return factor.project(factor.lifted(self.variance**0.5 * white)).T

    def condition(self, X: Any, y: Any, *, noise_variance: float) -> Posterior:
        """Return the process given targets: regression with α = 1/v, β = 1/σ², no intercept.

        Parameters
        ----------
        X, y
            The training rows and their targets, as for `fit`.
        noise_variance : float
            σ², positive and finite.
        """
        beta = 1 / positive("noise_variance", noise_variance)
        return fit(X, y, basis=Linear(), alpha=1 / self.variance, beta=beta, intercept=False)

    def log_marginal_likelihood(
        self, X: Any, y: Any, *, noise_variance: float
    ) -> tuple[float, Array]:
        """Return log N(y; 0, v·X·Xᵀ + σ²·I) and its gradient by (v, σ²).

        The arguments are those of `condition`.
        """
        post = self.condition(X, y, noise_variance=noise_variance)
        post = _only_target(post, "log_marginal_likelihood")
        with one_blas_thread:
            size = float(post.coef @ post.coef) / self.variance
        by_variance = (size - post.dof) / (2 * self.variance)
        residual_squares = model_of(post).solution.misfit[0] - size  # times β
        by_noise = (residual_squares - post.n_rows + post.dof) * post.beta / 2
        return post.log_evidence, np.array([by_variance, by_noise])

    @classmethod
    def learn(cls, X: Any, y: Any) -> tuple["LinearKernel", float]:
        """Return the kernel and the noise variance of greatest marginal likelihood."""
        post = _only_target(fit(X, y, basis=Linear(), intercept=False), "learn")
        return cls(1 / post.alpha), 1 / post.beta


def _only_target(post: Posterior, call: str) -> Posterior:
    if (count := len(post.target_names)) > 1:
        raise ValueError(f"{call} takes one target, not {count:,}. Use eqk.fit for several.")
    return post.target(0) if np.ndim(post.beta) else post


def _gram(kind: str, X: Any, Y: Any, scale: float, *, normalize: bool = False) -> Any:
    def build(left: Rows, right: Rows) -> Product:
        first, second = plain_factors(left, right, _inverse_lengths if normalize else None)
        return Product(first, second, scale, alike=True)

    left, right, are_points = open_pair(X, Y)
    if left.in_memory and right.in_memory:
        build(left, right)  # checks the columns now
    matrix = LazyMatrix(kind, build, left, right)
    return matrix[0, 0] if all(are_points) else matrix


def _lengths(block: Block) -> Array | None:
    """Return each row's norm, or None if the rows have a fault."""
    if any(op.kind == Kind.CSR for op in block.ops):
        given = given_rows(block)
        return None if given is None else sparse_lengths(given)
    rows = np.zeros((block.n, len(block.shift) - 2))
    return None if kernels().features(block, rows).status else lengths(rows)


@np.errstate(all="ignore")
def _inverse_lengths(chunk: Chunk, block: Block) -> Array:
    found = _lengths(block)
    if found is None:
        return np.ones(chunk.n)  # the kernel that follows meets the same fault, and reports it
    if not found.all():
        place = chunk.place(int(np.argmin(found)))
        raise ValueError(f"{chunk.name} is all zero in {place}, so that row has no direction.")
    return 1 / found


def _paired(x1: Any, x2: Any) -> tuple[Array, Array]:
    left, right, are_points = open_pair(x1, x2, ("x1", "x2"))
    a, b = (factor.held() for factor in plain_factors(left, right))
    if len(a) != len(b) and not any(are_points):
        raise ValueError(f"x1 has {len(a):,} rows and x2 has {len(b):,}, so they do not pair up.")
    a, b = np.broadcast_arrays(a, b)
    return (a[0], b[0]) if all(are_points) else (a, b)
