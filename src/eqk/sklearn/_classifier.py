"""The classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted

import eqk
from eqk._posterior.posterior import Posterior
from eqk._rows.expression import EXACT_BELOW
from eqk._support.errors import listing
from eqk.sklearn._shared import Estimator, checked_targets, checked_weights


class BayesianClassifier(ClassifierMixin, Estimator):
    """Bayesian logistic regression on any eqk basis, as a scikit-learn estimator.

    With more than two classes, each is fitted against the rest, and the probabilities are
    normalised.

    Parameters
    ----------
    basis, formula : optional
        As for `BayesianRegressor`.
    alpha : float, optional
        The prior precision of the coefficients, which is 1 / ``C`` of ``LogisticRegression``.
        0 gives maximum likelihood. By default it maximises the evidence, for each class apart.
    fit_intercept : bool, default True
        Whether to add a constant feature with a flat prior.
    missing : {"raise", "drop"}
        As for `BayesianRegressor`. A dropped row has NaN for its class and its probabilities.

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
        self,
        *,
        basis: Any = None,
        formula: str | None = None,
        alpha: float | None = None,
        fit_intercept: bool = True,
        missing: str = "raise",
    ) -> None:
        self.basis = basis
        self.formula = formula
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.missing = missing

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
        labels, rows = checked_targets(X, y, sample_weight), self._rows(X, reset=True)
        check_consistent_length(X, labels)
        check_classification_targets(labels)
        weights = checked_weights(sample_weight, len(labels), is_whole=True)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) == 1:
            raise ValueError(f"y has only one class, {listing(classes.tolist())}, and needs two.")
        if weights is not None and not (totals := np.bincount(codes, weights != 0)).all():
            raise ValueError(
                f"sample_weight is zero for every row of the class "
                f"{listing(classes[totals == 0].tolist())}. Leave those rows out."
            )
        fitted = [1] if len(classes) == 2 else range(len(classes))
        posteriors = [
            self._fitted(rows, codes == code, weights=weights, family="binomial") for code in fitted
        ]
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
        are_open = np.isnan(odds).any(axis=1)
        are_missing = self._are_missing(self._posteriors[0], X) if are_open.any() else are_open
        if (are_open := are_open & ~are_missing).any():
            raise ValueError(
                f"The training rows do not determine the class of row {are_open.argmax():,} of X. "
                "Fit with a positive alpha, or leave alpha out."
            )
        classes = self.classes_[odds.argmax(axis=1)]
        if are_missing.any():
            is_small = classes.dtype.kind in "biuf" and np.abs(1.0 * classes).max() < EXACT_BELOW
            classes = classes.astype(float if is_small else object)
            classes[are_missing] = np.nan
        return classes

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy, over the rows that are not dropped."""
        classes = self.predict(X)
        y, classes, weights = self._complete(self._posteriors[0], X, y, classes, sample_weight)
        return float(accuracy_score(y, classes.astype(self.classes_.dtype), sample_weight=weights))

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
