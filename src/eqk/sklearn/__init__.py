"""scikit-learn estimators around `eqk.fit`. Needs the extra ``sklearn``."""

from eqk._support import errors as _errors

_errors.require("sklearn", extra="sklearn")

from eqk.sklearn._classifier import BayesianClassifier  # noqa: E402
from eqk.sklearn._regressor import BayesianRegressor  # noqa: E402

__all__ = ["BayesianClassifier", "BayesianRegressor"]
