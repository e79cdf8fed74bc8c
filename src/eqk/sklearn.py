"""A scikit-learn estimator around `eqk.fit`. Needs the extra ``sklearn``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series

import eqk
from eqk._design.features import Category
from eqk._fit.preparing import checked_alpha, settings_for
from eqk._numerics.csr import require_sound
from eqk._posterior.posterior import Posterior, model_of
from eqk._sources.order import check_indexes, index_of
from eqk._support.errors import flag, positive, require
from eqk.basis import Basis
from eqk.basis._basis import factors_of
from eqk.basis._options import options_of, with_options

require("sklearn", extra="sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from sklearn.utils import Tags

__all__ = ["BayesianRegressor"]

_NESTED = "basis__"


class BayesianRegressor(RegressorMixin, BaseEstimator):
    """Bayesian linear regression on any eqk basis, as a scikit-learn estimator.

    Parameters
    ----------
    basis : Basis, optional
        Terms from `eqk.basis`. By default numeric columns are linear and a table's text columns
        are categorical. A term's arguments are nested parameters: ``basis__lengthscale``, or
        ``basis__0__size`` for the first term of a sum or the first factor of a product.
    alpha : float, optional
        The prior precision of the coefficients, which ``BayesianRidge`` calls ``lambda_``.
        0 gives least squares. By default it maximises the evidence.
    beta : float, optional
        The noise precision, which ``BayesianRidge`` calls ``alpha_``. By default it maximises
        the evidence.
    fit_intercept : bool, default True
        Whether to add a constant feature with a flat prior.

    Attributes
    ----------
    posterior_ : Posterior
        The fitted model, for `eqk.explain`, `eqk.diagnose` and the rest of eqk.
    coef_ : ndarray of shape (M,) or (T, M)
        The posterior mean of the coefficients, one for each feature of the basis.
    intercept_ : float or ndarray of shape (T,)
        The posterior mean of the intercept; 0.0 without one.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of str
        Their names, if `fit` was given a table.

    Notes
    -----
    ``sample_weight`` holds precisions, not repeat counts: a row of weight 2 is one observation
    with half the noise variance. The two readings give the same fit when `alpha` and `beta` are
    given, but not when they are learnt. So scikit-learn's two ``check_sample_weight_equivalence``
    checks, which repeat rows, are expected to fail; every other estimator check passes.
    """

    def __init__(
        self,
        *,
        basis: Any = None,
        alpha: float | None = None,
        beta: float | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.beta = beta
        self.fit_intercept = fit_intercept

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and with `deep` the arguments of the basis too."""
        params = super().get_params(deep=deep)
        if deep and isinstance(self.basis, Basis):
            params.update({_NESTED + path: v for path, v in options_of(self.basis).items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Terms are immutable, so one whose arguments change is replaced."""
        own = {name: value for name, value in params.items() if not name.startswith(_NESTED)}
        changes = {name.removeprefix(_NESTED): params[name] for name in params if name not in own}
        if changes:
            basis = own.get("basis", self.basis)
            if not isinstance(basis, Basis):
                raise ValueError(
                    f"{_NESTED}{next(iter(changes))} needs a basis to change, but basis is "
                    f"{basis!r}. Give one, such as Linear()."
                )
            own["basis"] = with_options(basis, changes)
        return super().set_params(**own)

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, forgetting any earlier rows.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (N, columns)
            The training rows.
        y : array of shape (N,) or (N, T)
            The target, or several that share one smoother. Predictions then have T columns.
        sample_weight : float or array of shape (N,), optional
            Precision weights.

        Returns
        -------
        BayesianRegressor
            The estimator itself.
        """
        X, y, weights = self._training_rows(X, y, sample_weight, reset=True)
        self.posterior_ = eqk.fit(
            X,
            y,
            basis=self.basis,
            weights=weights,
            alpha=self.alpha,
            beta=self.beta,
            intercept=self.fit_intercept,
        )
        self._fitted_basis = self.basis
        return self

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows to the model, with the result of one fit to all the rows so far.

        The first batch settles the basis (a spline's knots, a Gaussian's centres), so let it span
        the data, or pass a basis that is already settled. `alpha`, `beta` and `fit_intercept` may
        be changed between batches, and then hold for all the rows.

        Parameters
        ----------
        X, y, sample_weight
            One batch, as for `fit`. Without weights its rows have weight 1.

        Returns
        -------
        BayesianRegressor
            The estimator itself.
        """
        if not hasattr(self, "posterior_"):
            return self.fit(X, y, sample_weight)
        X, y, weights = self._training_rows(X, y, sample_weight, reset=False)
        if self.basis != self._fitted_basis:
            raise ValueError("basis has changed, and the earlier rows are gone. Call fit.")
        if weights is None:  # scikit-learn's meaning, whatever the earlier batches had
            weights = np.ones(np.shape(y)[0])
        model = model_of(self.posterior_)
        alpha, intercept = checked_alpha(self.alpha), flag("fit_intercept", self.fit_intercept)
        beta = None if self.beta is None else positive("beta", self.beta)
        settings = settings_for(model.sums.design, alpha, beta, intercept)
        post = Posterior(model._replace(settings=settings))
        self.posterior_ = eqk.update(post, X, y, weights=weights)
        return self

    def predict(
        self, X: Any, return_std: bool = False
    ) -> NDArray[np.float64] | tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the predictive mean, and on request its standard deviation.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (rows, columns)
            The query rows.
        return_std : bool, default False
            Whether to return the standard deviation too.

        Returns
        -------
        mean : ndarray of shape (rows,)
            The predictions.
        std : ndarray of shape (rows,)
            Only with `return_std`: that of a new target of typical weight, noise included.
        """
        check_is_fitted(self)
        X = self._rows(X, reset=False)
        if not return_std:
            return self.posterior_.predict(X)
        predictive = self.posterior_.predictive(X)
        return predictive.mean, predictive.std

    @property
    def coef_(self) -> NDArray[np.float64]:
        return self.posterior_.coef.T

    @property
    def intercept_(self) -> Any:
        return self.posterior_.intercept

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    def _rows(self, X: Any, *, reset: bool, min_rows: int = 1) -> Any:
        """Check X as scikit-learn does, but leave a table its names, and text as it is."""
        terms = factors_of(self.basis) if isinstance(self.basis, Basis) else ()
        has_labels = any(isinstance(factor, Category) for term in terms for factor in term)
        if has_labels and isinstance(X, list | tuple):
            X = np.array(X, dtype=object)  # or its numbers would become text too
        require_sound(X, "X")  # scikit-learn converts it unchecked
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_into_dataframe(X),
            accept_sparse="csr",
            dtype=None if has_labels else "numeric",
            ensure_min_samples=min_rows,
        )

    def _training_rows(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, *, reset: bool
    ) -> tuple[Any, Any, NDArray[Any] | None]:
        check_indexes(
            {"X": index_of(X), "y": index_of(y), "sample_weight": index_of(sample_weight)}
        )
        # On a blank estimator, since y alone would pass for an X that has lost its feature names.
        values = validate_data(BayesianRegressor(), y=y, y_numeric=True, multi_output=True)
        y = y if is_into_dataframe(y) or is_into_series(y) else values  # which keep their names
        needs_residual = reset and self.fit_intercept and self.beta is None
        X = self._rows(X, reset=reset, min_rows=2 if needs_residual else 1)
        check_consistent_length(X, y)
        weights = None if sample_weight is None else np.asarray(sample_weight)
        if weights is not None and not weights.ndim:
            weights = np.full(len(values), weights)
        if reset and weights is not None and not weights.any():
            raise ValueError("Every sample_weight is zero, so there is nothing to fit.")
        return X, y, weights
