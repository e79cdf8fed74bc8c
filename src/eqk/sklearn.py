"""scikit-learn estimators around `eqk.fit`. Needs the extra ``sklearn``."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_into_series
from scipy.special import log_expit, softmax

import eqk
from eqk._design.features import Category
from eqk._fit.preparing import checked_alpha, settings_for
from eqk._numerics.csr import require_sound
from eqk._posterior.posterior import Posterior, model_of
from eqk._sources.order import check_indexes, index_of
from eqk._support.errors import flag, listing, positive, require
from eqk.basis import Basis
from eqk.basis._basis import factors_of
from eqk.basis._options import options_of, with_options

require("sklearn", extra="sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray
    from sklearn.utils import Tags

__all__ = ["BayesianClassifier", "BayesianRegressor"]

_NESTED = "basis__"


class _Estimator(BaseEstimator):
    """What the estimators share: a basis with nested parameters, and the checks of rows."""

    basis: Any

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

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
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


def _targets(X: Any, y: Any, sample_weight: ArrayLike | None, **checks: bool) -> NDArray[Any]:
    check_indexes({"X": index_of(X), "y": index_of(y), "sample_weight": index_of(sample_weight)})
    # On a blank estimator, since y alone would pass for an X that has lost its feature names.
    return validate_data(BayesianRegressor(), y=y, **checks)


def _weights(sample_weight: ArrayLike | None, count: int, *, is_whole: bool) -> NDArray[Any] | None:
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    if is_whole and not weights.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to fit.")
    return weights if weights.ndim else np.full(count, weights)


class BayesianRegressor(RegressorMixin, _Estimator):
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _training_rows(
        self, X: Any, y: Any, sample_weight: ArrayLike | None, *, reset: bool
    ) -> tuple[Any, Any, NDArray[Any] | None]:
        values = _targets(X, y, sample_weight, y_numeric=True, multi_output=True)
        y = y if is_into_dataframe(y) or is_into_series(y) else values  # which keep their names
        needs_residual = reset and self.fit_intercept and self.beta is None
        X = self._rows(X, reset=reset, min_rows=2 if needs_residual else 1)
        check_consistent_length(X, y)
        return X, y, _weights(sample_weight, len(values), is_whole=reset)


class BayesianClassifier(ClassifierMixin, _Estimator):
    """Bayesian logistic regression on any eqk basis, as a scikit-learn estimator.

    With more than two classes, each is fitted against the rest, and the probabilities are
    normalised.

    Parameters
    ----------
    basis : Basis, optional
        As for `BayesianRegressor`.
    alpha : float, optional
        The prior precision of the coefficients, which is 1 / ``C`` of ``LogisticRegression``.
        0 gives maximum likelihood. By default it maximises the evidence, for each class apart.
    fit_intercept : bool, default True
        Whether to add a constant feature with a flat prior.

    Attributes
    ----------
    classes_ : ndarray of shape (K,)
        The labels, sorted.
    posterior_ : Posterior or list of Posterior
        With two classes, the model of ``y == classes_[1]``. With more, that of each class.
    coef_ : ndarray of shape (1, M) or (K, M)
        The coefficients at the mode, one for each feature of the basis.
    intercept_ : ndarray of shape (1,) or (K,)
        The intercepts; 0 without one.
    n_features_in_, feature_names_in_
        As on `BayesianRegressor`.
    """

    def __init__(
        self, *, basis: Any = None, alpha: float | None = None, fit_intercept: bool = True
    ) -> None:
        self.basis = basis
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model, forgetting any earlier rows.

        Parameters
        ----------
        X : array, sparse matrix or table of shape (N, columns)
            The training rows.
        y : array of shape (N,)
            Their labels.
        sample_weight : float or array of shape (N,), optional
            How many times each row counts.

        Returns
        -------
        BayesianClassifier
            The estimator itself.
        """
        labels, X = _targets(X, y, sample_weight), self._rows(X, reset=True)
        check_consistent_length(X, labels)
        check_classification_targets(labels)
        weights = _weights(sample_weight, len(labels), is_whole=True)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {listing(classes.tolist())}, and needs two.")
        if weights is not None and not (totals := np.bincount(codes, weights != 0)).all():
            raise ValueError(
                f"sample_weight is zero for every row of the class "
                f"{listing(classes[totals == 0].tolist())}. Leave those rows out."
            )
        fit = partial(
            eqk.fit, X, basis=self.basis, weights=weights, alpha=self.alpha, family="binomial"
        )
        fitted = [1] if len(classes) == 2 else range(len(classes))
        posteriors = [fit(codes == code, intercept=self.fit_intercept) for code in fitted]
        self.classes_ = classes
        self.posterior_ = posteriors[0] if len(classes) == 2 else posteriors
        return self

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Return the log odds of each model, with the coefficients integrated out.

        They are nearer to 0 than the linear predictor at the mode, the more so where that is in
        doubt. The shape is (rows,) with two classes, and otherwise (rows, K).
        """
        check_is_fitted(self)
        X = self._rows(X, reset=False)
        odds = [_log_odds(post.predictive(X)) for post in self._posteriors]
        return odds[0] if len(odds) == 1 else np.column_stack(odds)

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the probability of each class, with the coefficients integrated out; (rows, K)."""
        return softmax(log_expit(self._odds_by_class(X)), axis=1)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the most probable class of each row."""
        check_is_fitted(self)
        if len(self._posteriors) == 1:  # the sign needs no variance, which may take a solve a row
            link = self._posteriors[0].predict(self._rows(X, reset=False), scale="link")
            odds = np.column_stack([-link, link])
        else:
            odds = self._odds_by_class(X)
        if (are_open := np.isnan(odds).any(axis=1)).any():
            raise ValueError(
                f"The training rows do not determine the class of row {are_open.argmax():,} of X. "
                "Fit with a positive alpha, or leave alpha out."
            )
        return self.classes_[odds.argmax(axis=1)]

    @property
    def coef_(self) -> NDArray[np.float64]:
        return np.array([post.coef for post in self._posteriors])

    @property
    def intercept_(self) -> NDArray[np.float64]:
        return np.array([post.intercept for post in self._posteriors])

    @property
    def _posteriors(self) -> list[Posterior]:
        return self.posterior_ if isinstance(self.posterior_, list) else [self.posterior_]

    def _odds_by_class(self, X: Any) -> NDArray[np.float64]:
        odds = self.decision_function(X)
        return np.column_stack([-odds, odds]) if odds.ndim == 1 else odds


def _log_odds(outcome: eqk.Predictive) -> NDArray[np.float64]:
    """A trial's variance is p·(1 − p), which keeps the digits that 1 − p would lose."""
    likelier = np.maximum(outcome.mean, 1 - outcome.mean)
    with np.errstate(divide="ignore"):
        return 2 * np.sign(outcome.link) * np.abs(np.log(likelier) - np.log(outcome.std))
