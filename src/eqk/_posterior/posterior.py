"""The result of a fit."""

import math
from functools import partial
from typing import Any

import numpy as np

from eqk._forms.solution import Solution
from eqk._matrix.lazy import LazyMatrix
from eqk._matrix.product import Product
from eqk._matrix.row_pass import Pass, Recipe
from eqk._numerics.block import Array
from eqk._numerics.threads import one_blas_thread
from eqk._posterior import contrasts
from eqk._posterior.estimates.estimands import estimands_of
from eqk._posterior.estimates.freedom import Variances, interval_df
from eqk._posterior.family_predictive import FAMILY_RESULTS, family_predictive
from eqk._posterior.few_rows import RecordReader, are_few, few_rows
from eqk._posterior.goodness import r_squared
from eqk._posterior.keeping import keeping
from eqk._posterior.mean_slopes import mean_slope
from eqk._posterior.model import MODE_BOUND, Model
from eqk._posterior.moments import Moments
from eqk._posterior.outlook import Outlook, on_scale
from eqk._posterior.predictive import RESULTS, Forecaster, Predictive, frozen, means, predictive
from eqk._posterior.queries import Query, as_question, open_points
from eqk._posterior.questions import Contrast, Points, Question, TermCurve, covering, recipe_of
from eqk._posterior.rounding import for_smoother
from eqk._posterior.summary import summarise
from eqk._posterior.undetermined import explaining_nan
from eqk._posterior.variance_table import VarianceTable
from eqk._rows import Chunk
from eqk._sources import Rows
from eqk._support.cached import cached_property
from eqk._support.errors import drops_missing, whole
from eqk._support.machine import require_memory
from eqk.basis import Basis
from eqk.basis._basis import basis_of
from eqk.family import Gaussian
from eqk.family._family import Family


class Posterior:
    """A Gaussian N(m, S) over the coefficients, from `fit`. It is immutable.

    It holds no rows, unless they were wide: fewer than its 400 or more features.

    `Xq` is any rows that `fit` takes, or a query from `contrast`, `slope` or `term`.

    With several targets, whatever differs between them has a last axis for them: coefficients, α,
    β, the evidence, predictions and draws. The kernel and the smoother are common to all.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._solution = model, model.solution
        self._targets = model.sums.targets

    def __reduce__(self) -> tuple[Any, ...]:
        return Posterior, (self._model,)

    def __repr__(self) -> str:
        count, beta = self._targets.count, self._solution.betas[0]
        noise = f"{count:,} targets" if count > 1 else f"noise std {beta**-0.5:.4g}"
        noise = noise if self._model.mode is None else self.family.name
        return f"<Posterior of {self.n_rows:,} rows: {self.basis!r}, {noise}, dof {self.dof:.4g}>"

    def _by_target(self, values: Array) -> Any:
        return frozen(self._targets.shaped(values))

    @property
    def coef(self) -> Array:
        """The mean m, without the intercept. Where `coef_std` is NaN, it is one of many as good."""
        return self._by_target(self._solution.mean[self._solution.design.layout.features])

    @property
    def coef_std(self) -> Array:
        """Each coefficient's standard deviation; NaN for one that the data do not determine."""
        return self._by_target(self._solution.stds()[self._solution.design.layout.features])

    @property
    def coef_covariance(self) -> Array:
        """The covariance S, without the intercept."""
        solution, features = self._solution, self._solution.design.layout.features
        size = 8 * (solution.n_targets + 1) * solution.design.width**2
        advice = "Use coef_std, or eqk.infer(post, of=...) for that of some coefficients."
        if solution.n_targets > 1:
            advice += " post.target(j) has that of one target."
        require_memory(size, "The covariance", advice)
        matrix = solution.root.matrix()
        matrix[solution.open_inputs] = matrix[:, solution.open_inputs] = np.nan
        return self._by_target(matrix[features, features, None] / solution.betas)

    @property
    def feature_names(self) -> list[str]:
        """The name of each coefficient."""
        return self.basis.feature_names

    @property
    def target_names(self) -> list[str]:
        """The name of each target; an array's are y0, y1 and so on."""
        return self._targets.labels

    @property
    def intercept(self) -> Any:
        """The intercept's mean; 0 without one."""
        return self._by_target(self._solution.intercepts())

    @property
    def intercept_std(self) -> Any:
        """The intercept's standard deviation; 0 without one."""
        return self._by_target(self._solution.intercept_stds())

    @property
    def alpha(self) -> Any:
        """The prior precision: a float for one penalty, or else an array with one for each."""
        alphas = self._solution.alphas
        return self._by_target(alphas[0] if len(alphas) == 1 else alphas)

    @property
    def beta(self) -> Any:
        """The noise precision of a row of weight 1."""
        return self._by_target(self._solution.betas)

    @property
    def dof(self) -> float:
        """The effective number of coefficients: the trace of the smoother."""
        return self._solution.dof

    @property
    def r2(self) -> Any:
        """1 − RSS/TSS of the training targets less any offset, weighted; NaN if TSS is 0.

        It is NaN under a family too.
        """
        if self._model.mode is not None:
            return math.nan
        return self._by_target(r_squared(self._model))

    @property
    def family(self) -> Family:
        """The family, with θ if that was learnt."""
        return Gaussian() if self._model.mode is None else self._model.mode.working.family

    @property
    def deviance(self) -> Any:
        """Twice the log likelihood that a perfect fit would gain at β = 1; for a Gaussian, RSS."""
        if self._model.mode is not None:
            return self._model.mode.deviance
        return self._by_target(self._model.residual_squares())

    @property
    def n_separated(self) -> int:
        """The rows that are fitted only in the limit. They are not among `n_rows`."""
        return 0 if self._model.mode is None else self._model.mode.n_separated

    @property
    def log_evidence(self) -> Any:
        """log p(t | α, β). It compares only between models with the same flat directions."""
        return self._by_target(self._solution.log_evidence)

    @property
    def n_rows(self) -> int:
        """The training rows that count: those with a positive weight and no missing value."""
        return self._model.sums.gram.count

    @property
    def effective_rows(self) -> float:
        """Their count after any discounts, as from `update(forget=...)`."""
        return self._model.sums.gram.effective

    @property
    def basis(self) -> Basis:
        """The settled basis."""
        return basis_of(self._model.sums.design)

    @property
    def moments(self) -> Moments:
        """The training rows' moments, from which `fit` can make other posteriors."""
        self._model.require_gaussian("moments", MODE_BOUND)
        return Moments(self._model.sums)

    def summary(self, *, covariance: Any = None) -> str:
        """Describe the fit: its rows, estimates, smooths and random effects, and then its terms.

        The estimates and tests are those of `eqk.infer(post)`.

        Parameters
        ----------
        covariance : ndarray, shape (M, M), optional
            Take the coefficients' errors from this, as from `robust_covariance`. The
            intercept's error and the tests are then left out; `infer` gives them.
        """
        if covariance is None:
            return summarise(self._variances, None)
        self._model.require_one_target("summary(covariance=...)")
        if np.shape(covariance) != (shape := (self._solution.design.width,) * 2):
            raise ValueError(f"covariance must have shape {shape}, not {np.shape(covariance)}.")
        return summarise(self._variances, np.sqrt(np.diagonal(covariance)))

    def variances(self) -> VarianceTable:
        """Return the random effects' standard deviations and correlations, and the noise."""
        return VarianceTable(self._model)

    def target(self, j: int | str) -> "Posterior":
        """Return the posterior of one target, by position or by name, at the shared ratios α/β."""
        return Posterior(self._model.target(j))

    def predict(
        self,
        Xq: Any,
        *,
        offset: Any = None,
        out: Array | None = None,
        missing: str | None = None,
        keep: Any = None,
        scale: str = "target",
    ) -> Any:
        """Return the mean φᵀm of each row; NaN where the training rows do not determine it.

        Parameters
        ----------
        Xq : rows or query
            The rows to predict at, or a `Query`.
        offset : array, column name or number, optional
            The rows' offset, if the fit had one. By default it is in the column that the fit named.
        out : ndarray or memmap, optional
            A float array of the result's shape, to fill and return.
        missing : {"raise", "drop"}, optional
            With "drop", a row with a missing value gets NaN. By default as in the fit.
        keep : list of column names, optional
            Return a table of these columns and `mean`, in place of an array. The rows may then
            come in any order, as those of a join do.
        scale : {"target", "link"}
            Under a family: the mean at the mode, or η. A contrast or a term keeps its own scale.
        """
        outlook = on_scale(Outlook.of(self._model.mode), scale)
        is_plain = offset is None and out is None and missing is None and keep is None
        if is_plain and (chunk := self._few_rows(Xq) or self._record(Xq)):
            return self._targets.shaped(self._projected(chunk, self._predictors))
        solution, question = self._solution, self._asked(Xq, offset)
        rows = keeping(question.rows, keep, out, ["mean"])
        reading = question.answered(solution, rows, self._drops(missing), outlook)
        with explaining_nan(reading.recipe, solution.design, solution.null):
            return means(
                reading, question.predictors(solution, solution.predictors), self._targets, out
            )

    def predictive(
        self,
        Xq: Any,
        *,
        weights: Any = None,
        offset: Any = None,
        out: Any = None,
        missing: str | None = None,
        keep: Any = None,
    ) -> Predictive:
        """Return each row's `.mean`, `.std`, `.latent_std` and `.interval()`.

        Parameters
        ----------
        Xq : rows or query
            The rows to predict at, or a `Query`.
        weights : array or column name, optional
            The new targets' precision weights. By default those in the column that the fit named,
            or without it the geometric mean of the fit's weights.
        offset : optional
            As for `predict`.
        out : path, optional
            A folder, in which the results are written as .npy files and mapped.
        missing : {"raise", "drop"}, optional
            As for `predict`.
        keep : list of column names, optional
            Columns to put first in `.to_frame()`. The rows may then come in any order.
        """
        is_plain = weights is offset is out is missing is keep is None
        if is_plain and (chunk := self._few_rows(Xq)):
            return self._forecaster.inline(chunk)
        model, question, drop = self._model, self._asked(Xq, offset), self._drops(missing)
        has_link = model.mode is not None and question.is_noisy
        rows = keeping(question.rows, keep, out, FAMILY_RESULTS if has_link else RESULTS)
        if weights is not None and not question.is_noisy:
            raise ValueError("A contrast or a term's curve has no noise, so it takes no weights.")
        if question.is_noisy:
            rows = model.response.weighted(
                rows if weights is None else rows.beside(weights=weights)
            )
        df = interval_df(model)
        if isinstance(question, Contrast):
            if self._variances.parts:
                df = float(np.min(self._variances.freedom(estimands_of(model, Xq), np.inf).of()))
            model = model._replace(solution=covering(model.solution, [(question, rows)], drop))
        forecast = family_predictive if has_link else predictive
        return forecast(model, question, rows, out, drop, df)

    def sample(
        self, Xq: Any, n: int = 1, *, seed: Any = None, offset: Any = None, scale: str = "target"
    ) -> Array:
        """Draw `n` latent functions and evaluate them at `Xq`; shape (n, rows).

        Parameters
        ----------
        Xq : rows or query
            The rows to predict at, or a `Query`.
        n : int
            How many functions to draw.
        seed : optional
            Anything that `numpy.random.default_rng` takes.
        offset, scale : optional
            As for `predict`.
        """
        n, solution, count = whole("n", n), self._solution, self._solution.n_targets
        outlook = on_scale(Outlook.of(self._model.mode), scale)
        chunk = self._few_rows(Xq) if offset is None and not solution.may_widen else None
        if chunk and are_few(n * count * chunk.n, solution.design):
            values = self._projected(chunk, _drawn(solution, n, seed))
            return self._targets.shaped(values.reshape(-1, n, count).swapaxes(0, 1))
        question, drop, depth = self._asked(Xq, offset), self._drops(None), solution.root.depth
        require_memory(24 * n * count * depth, f"{n:,} draws", "Ask for fewer.")
        solution = covering(self._solution, [(question, question.rows)], drop)
        with one_blas_thread:
            draws = _drawn(solution, n, seed)
        rows, recipe, _ = question.answered(solution, question.rows, drop, outlook)
        draws = question.predictors(solution, draws)
        with explaining_nan(recipe, solution.design, solution.null):
            points = Pass(rows, recipe)
            if not self._targets.has_axis:
                return points.project(draws).T
            return points.project(draws, lazy=False).reshape(-1, n, count).swapaxes(0, 1)

    def kernel(self, X1: Any, X2: Any = None) -> LazyMatrix:
        """Return the equivalent kernel β·φ(x₁)ᵀS·φ(x₂). By default `X2` is `X1`."""
        return self._between("equivalent kernel", X1, X2, 1.0)

    def covariance(self, X1: Any, X2: Any = None) -> LazyMatrix:
        """Return the latent function's covariance φ(x₁)ᵀS·φ(x₂). By default `X2` is `X1`."""
        self._model.require_one_target("covariance")
        return self._between("covariance", X1, X2, 1 / self._solution.betas[0])

    def smoother(
        self, Xq: Any, X: Any, y: Any = None, *, weights: Any = None, offset: Any = None
    ) -> LazyMatrix:
        """Return the weights k(x, xₙ)·ωₙ, so that `smoother(Xq, X) @ y` is `predict(Xq)`.

        If the fit had an offset, that holds for y and for the prediction, each less its own.

        Parameters
        ----------
        Xq : rows or query
            The rows to predict at, or a `Query`.
        X, y, weights, offset
            The training rows, in any order. Every full pass checks that they are the fit's. `y` is
            needed only if rows were dropped for a missing target, or to name its column. Weights
            that the fit had by name may be left out.
        """
        model, solution, drop = self._model, self._solution, self._drops(None)
        training = model.rows(X, y, weights, offset, wants_y=False)
        question = as_question(Xq, solution) if Xq is not X else Points(training.without_sides())
        if training.in_memory:
            training.matched(solution.design.columns)

        def build(left: Rows, right: Rows) -> Product:
            factor = model.factor(right)
            alike = factor.recipe.scale is None and not drop
            queries = for_smoother(solution, question.factor(solution, left, drop))
            return Product(queries, factor, alike=alike)

        return LazyMatrix("smoother", build, question.rows, training)

    def contrast(
        self,
        Xa: Any = None,
        Xb: Any = None,
        *,
        coef: int | str | None = None,
        weights: Any = None,
        offset: Any = None,
        scale: str = "target",
        name: str | None = None,
    ) -> Query:
        """Return a query of one row, which has no noise.

        Parameters
        ----------
        Xa, Xb : rows, optional
            It is the mean prediction over `Xa` less that over `Xb`; either may be left out.
        coef : int or str, optional
            Or it is one coefficient, by index or name; "intercept"; or a sum, as in "a - 2 * b".
        weights : array or column name, optional
            Each row's weight in both means. By default those in the column that the fit named, if
            the rows have it and it is made of no feature.
        offset : optional
            As for `predict`, in both means.
        scale : {"target", "link"}
            Under a family: whether the means are of μ, with the delta method's errors, or of η.
        name : str, optional
            What `infer` calls it.
        """
        if (coef is None) == (Xa is None and Xb is None):
            raise ValueError("Give either rows (Xa, Xb or both) or coef.")
        outlook = on_scale(Outlook.of(self._model.mode), scale)
        if coef is None:
            query = Query(contrasts.between(self._model, Xa, Xb, weights, offset, outlook))
        elif weights is not None or offset is not None:
            raise ValueError("weights go with rows, not with coef, and so does an offset.")
        else:
            query = Query(contrasts.of_coefficient(self._solution, coef))
        return query if name is None else query.named(name)

    def slope(
        self,
        column: int | str,
        X: Any,
        *,
        weights: Any = None,
        offset: Any = None,
        scale: str = "target",
        name: str | None = None,
    ) -> Query:
        """Return a query of one row: the prediction's mean derivative in a column.

        Parameters
        ----------
        column : str or int
            A column of numbers, or of times, whose unit is a day. Every term and derived column
            that reads it moves with it, and so does an offset that is given by name. A step, such
            as `I(x > 3)`, adds nothing.
        X : rows
            Those to take the mean over.
        weights, offset, scale, name : optional
            As for `contrast`.
        """
        query = Query(mean_slope(self._model, column, X, weights, offset, scale))
        return query if name is None else query.named(name)

    def term(self, term: int | str, Xq: Any) -> Query:
        """Return a query for one term's curve, which has no noise.

        Parameters
        ----------
        term : int or str
            The term's place in the basis, or the name of a column that only it reads, products
            aside. A product goes by its columns, as in "x:g".
        Xq : rows
            They need only that term's columns.
        """
        part = self._solution.design.find(term)
        columns = self._solution.design.columns_for(part)
        question = TermCurve(part, open_points(Xq, "Xq", columns))
        curve = Query(question, partial(Contrast.of, question, self._solution, self._drops(None)))
        as_question(curve, self._solution)  # checks the columns now
        return curve

    @cached_property
    def _needs_pass(self) -> bool:
        """Only a pass looks for undetermined rows, or for an offset or a link."""
        model = self._model
        return bool(not model.solution.null.is_empty or model.response.has_offset or model.mode)

    def _few_rows(self, Xq: Any) -> Chunk | None:
        return None if self._needs_pass else few_rows(Xq, self._solution.design)

    def _record(self, Xq: Any) -> Chunk | None:
        return None if self._needs_pass or type(Xq) is not dict else self._reader.chunk(Xq)

    def _projected(self, chunk: Chunk, columns: Array) -> Array:
        values = np.empty((chunk.n, columns.shape[1]))
        self._recipe.project(chunk, columns, values)
        return values

    @cached_property
    def _reader(self) -> RecordReader:
        return RecordReader(self._solution.design)

    @cached_property
    def _recipe(self) -> Recipe:
        solution = self._solution
        return recipe_of(solution.design, solution.query_shift, solution.ratios, self._drops(None))

    @cached_property
    def _predictors(self) -> Array:
        return self._solution.predictors

    def _asked(self, Xq: Any, offset: Any) -> Question:
        return as_question(Xq, self._solution).with_offset(self._model.response, offset)

    def _drops(self, missing: str | None) -> bool:
        return self._model.sums.drop if missing is None else drops_missing(missing)

    @cached_property
    def _variances(self) -> Variances:
        return Variances(self._model)

    @cached_property
    def _forecaster(self) -> Forecaster:
        """For arrays of plain rows."""
        solution = self._solution
        question = as_question(np.empty((0, len(solution.design.columns))), solution)
        reading = question.read(solution, question.rows, self._drops(None))
        return Forecaster(self._model, question, reading, interval_df(self._model))

    def _between(self, kind: str, X1: Any, X2: Any, scale: float) -> LazyMatrix:
        known, drop = self._solution, self._drops(None)
        first = as_question(X1, known, "X1")
        second = first if X2 is None or X2 is X1 else as_question(X2, known, "X2")

        def build(left: Rows, right: Rows) -> Product:
            sides = [(first, left), (second, right)]
            solution = covering(known, sides[:1] if left is right else sides, drop)
            a, b = (question.factor(solution, rows, drop) for question, rows in sides)
            return Product(a, b, scale, alike=first is second)

        return LazyMatrix(kind, build, first.rows, second.rows)


def _drawn(solution: Solution, n: int, seed: Any) -> Array:
    """Return `n` draws of each target's predictors, as columns."""
    root, count = solution.root, solution.n_targets
    # Drawn by coordinate, so that a seed gives the same functions whatever levels are added.
    white = np.random.default_rng(seed).standard_normal((root.rank, n * count))
    errors = root.colour(white).reshape(-1, n, count) * solution.betas**-0.5
    return np.ascontiguousarray((solution.predictors[:, None] + errors).reshape(-1, n * count))


def model_of(post: Any, name: str = "post") -> Model:
    """Check the argument of that name, and return what lies behind it."""
    if not isinstance(post, Posterior):
        raise TypeError(
            f"{name} must be a Posterior, from eqk.fit or a file of eqk.save, not "
            f"{type(post).__name__}."
        )
    return post._model  # noqa: SLF001


def variances_of(post: Posterior) -> Variances:
    """Return what it knows of its learnt variances, which it keeps from call to call."""
    return post._variances  # noqa: SLF001
