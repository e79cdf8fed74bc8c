"""The regressor."""

from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

import eqk
from eqk._fit.preparing import checked_alpha, settings_for
from eqk._posterior.posterior import Posterior, model_of
from eqk._support.errors import flag, positive
from eqk.sklearn._shared import Estimator, checked_targets, checked_weights


class BayesianRegressor(RegressorMixin, Estimator):
    """Bayesian linear regression on any eqk basis, as a scikit-learn estimator.

    Parameters
    ----------
    basis : Basis, optional
        Terms from `eqk.basis`. By default numeric columns are linear and a table's text columns
        are categorical. A term's arguments are nested parameters: ``basis__lengthscale``, or
        ``basis__0__size`` for the first term of a sum or the first factor of a product.
    formula : str, optional
        In place of `basis`, a formula's right side, such as ``"s(age) + re(g)"``. An array's
        columns are x0, x1 and so on. Bare columns have a flat prior, whatever `alpha` is.
    alpha : float, optional
        The prior precision of the coefficients, which ``BayesianRidge`` calls ``lambda_``.
        0 gives least squares. By default it maximises the evidence.
    beta : float, optional
        The noise precision, which ``BayesianRidge`` calls ``alpha_``. By default it maximises
        the evidence.
    fit_intercept : bool, default True
        Whether to add a constant feature with a flat prior.
    missing : {"raise", "drop"}
        With "drop", a row of X that lacks a value which the model reads is left out of the fit
        and of `score`, and its prediction is NaN. y must be complete.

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
        formula: str | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        fit_intercept: bool = True,
        missing: str = "raise",
    ) -> None:
        self.basis = basis
        self.formula = formula
        self.alpha = alpha
        self.beta = beta
        self.fit_intercept = fit_intercept
        self.missing = missing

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
        self.posterior_ = self._fitted(X, y, weights=weights, beta=self.beta)
        self._fitted_with = self._lasting()
        return self

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Add rows to the model, with the result of one fit to all the rows so far.

        The first batch settles the basis (a spline's knots, a Gaussian's centres), so let it span
        the data, or pass a basis that is already settled. `alpha`, `beta` and `fit_intercept` may
        be changed between batches, and then hold for all the rows. Beside a formula,
        `fit_intercept` may not.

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
        for name, value in self._lasting().items():
            if value != self._fitted_with.get(name):
                raise ValueError(f"{name} has changed, and the earlier rows are gone. Call fit.")
        X, y, weights = self._training_rows(X, y, sample_weight, reset=False)
        if weights is None:  # scikit-learn's meaning, whatever the earlier batches had
            weights = np.ones(np.shape(y)[0])
        model = model_of(self.posterior_)
        alpha, intercept = checked_alpha(self.alpha), flag("fit_intercept", self.fit_intercept)
        if self.formula is not None:  # which may have taken the intercept away
            y, intercept = np.asarray(y), model.settings.intercept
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

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R², over the rows that are not dropped."""
        means = self.predict(X)
        y, means, weights = self._complete(self.posterior_, X, y, means, sample_weight)
        return float(r2_score(y, means, sample_weight=weights))

    @property
    def coef_(self) -> NDArray[np.float64]:
        return self.posterior_.coef.T

    @property
    def intercept_(self) -> Any:
        return self.posterior_.intercept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _lasting(self) -> dict[str, Any]:
        """Return the parameters that cannot change between batches."""
        lasting = {"basis": self.basis, "formula": self.formula, "missing": self.missing}
        return lasting if self.formula is None else lasting | {"fit_intercept": self.fit_intercept}

    def _training_rows(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, *, reset: bool
    ) -> tuple[Any, Any, NDArray[Any] | None]:
        values = checked_targets(X, y, sample_weight, y_numeric=True, multi_output=True)
        y = y if is_into_dataframe(y) or is_into_series(y) else values  # which keep their names
        needs_residual = reset and self.fit_intercept and self.beta is None
        rows = self._rows(X, reset=reset, min_rows=2 if needs_residual else 1)
        check_consistent_length(X, y)
        return rows, y, checked_weights(sample_weight, len(values), is_whole=reset)
