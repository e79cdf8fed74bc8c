"""What the estimators share: their parameters, and the way from their arguments to a fit."""

import re
from typing import Any, Self

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

import eqk
from eqk._design.features import Category, column_name
from eqk._numerics.csr import require_sound
from eqk._posterior.posterior import Posterior, model_of
from eqk._sources import open_rows
from eqk._sources.order import check_indexes, index_of
from eqk._support.errors import drops_missing
from eqk.basis import Basis
from eqk.basis._basis import factors_of
from eqk.basis._options import options_of, with_options

_NESTED = "basis__"


class Estimator(BaseEstimator):
    """A formula, or a basis with nested parameters; and the checks of rows."""

    basis: Any
    formula: str | None
    alpha: float | None
    fit_intercept: bool
    missing: str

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
        tags.input_tags.sparse = self.formula is None
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags

    def _rows(self, X: Any, *, reset: bool, min_rows: int = 1) -> Any:
        """Check X as scikit-learn does, but leave a table its names, and text as it is."""
        terms = factors_of(self.basis) if isinstance(self.basis, Basis) else ()
        has_labels = any(isinstance(factor, Category) for term in terms for factor in term)
        has_labels = has_labels or (self.formula is not None and _holds_text(X))
        if has_labels and isinstance(X, list | tuple):
            X = np.array(X, dtype=object)  # or its numbers would become text too
        require_sound(X, "X")  # scikit-learn converts it unchecked
        X = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_into_dataframe(X),
            accept_sparse="csr" if self.formula is None else False,
            dtype=None if has_labels else "numeric",
            ensure_min_samples=min_rows,
            ensure_all_finite="allow-nan" if drops_missing(self.missing) else True,
        )
        if self.formula is None or (is_into_dataframe(X) and hasattr(self, "feature_names_in_")):
            return X
        X = np.asarray(X)
        names = getattr(self, "feature_names_in_", map(column_name, range(X.shape[1])))
        return dict(zip(names, X.T, strict=True))

    def _fitted(self, X: Any, y: Any, **options: Any) -> Posterior:
        """Fit rows that have been checked."""
        if self.formula is not None:
            if self.basis is not None:
                raise ValueError("Give either formula or basis, not both.")
            X, y = _with_targets(X, y, self.formula)
        options |= {"alpha": self.alpha, "intercept": self.fit_intercept, "missing": self.missing}
        return eqk.fit(X, y, basis=self.basis, **options)

    def _are_missing(self, post: Posterior, X: Any) -> NDArray[np.bool_]:
        """Return which rows lack a value that a model reads."""
        model, X = model_of(post), self._rows(X, reset=False)
        design = model.solution.design
        rows = design.match(model.response.with_offset(open_rows(X)))
        return np.concatenate([design.missing(chunk) for chunk in rows.chunks()])

    def _complete(self, post: Posterior, X: Any, *arrays: Any) -> list[Any]:
        """Return some arrays, less the entries of the rows that are dropped."""
        if not drops_missing(self.missing):
            return list(arrays)
        is_kept = ~self._are_missing(post, X)
        return [own if own is None else np.asarray(own)[is_kept] for own in arrays]


def _holds_text(X: Any) -> bool:
    if not isinstance(X, list | tuple | np.ndarray):
        return False
    values = np.asarray(X)
    return values.dtype.kind in "OUT" and any(isinstance(value, str) for value in values.flat)


def _with_targets(X: Any, y: Any, right_side: Any) -> tuple[Any, str]:
    """Return a table that holds the targets too, and the whole formula."""
    if not isinstance(right_side, str):
        raise TypeError(f"formula must be text, not {type(right_side).__name__}.")
    if right_side.split("~")[0].strip().isidentifier() and "~" in right_side:
        raise ValueError('formula is only the right side, as in "s(age) + re(g)". Give y to fit.')
    values = np.asarray(y, dtype=np.float64).reshape(len(y), -1)
    table = X if isinstance(X, dict) else nw.from_native(X, eager_only=True)
    taken = set(map(str, table if isinstance(table, dict) else table.columns))
    names = ["y"] if values.shape[1] == 1 else [f"y{j}" for j in range(values.shape[1])]
    while any(name in taken or re.search(rf"\b{name}\b", right_side) for name in names):
        names = [f"{name}_" for name in names]
    targets = dict(zip(names, values.T, strict=True))
    formula = f"{' + '.join(names)} ~ {right_side.lstrip().removeprefix('~')}"
    if isinstance(table, dict):
        return table | targets, formula
    columns = (nw.new_series(*own, backend=table.implementation) for own in targets.items())
    return table.with_columns(*columns).to_native(), formula


class _Blank(RegressorMixin, BaseEstimator):
    """It requires y."""


def checked_targets(
    X: Any, y: Any, sample_weight: ArrayLike | None, **checks: bool
) -> NDArray[Any]:
    """Return y as an array."""
    check_indexes({"X": index_of(X), "y": index_of(y), "sample_weight": index_of(sample_weight)})
    # On a blank estimator, since y alone would pass for an X that has lost its feature names.
    return validate_data(_Blank(), y=y, **checks)


def checked_weights(
    sample_weight: ArrayLike | None, count: int, *, is_whole: bool
) -> NDArray[Any] | None:
    """Return a weight for each row, if any were given."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    if is_whole and not weights.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to fit.")
    return weights if weights.ndim else np.full(count, weights)
