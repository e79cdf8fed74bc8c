"""A solution in a file, as it was computed: with its settings, or as its coefficients alone."""

import numpy as np

from eqk._design.design import Design
from eqk._forms.choose import FORMS, form_of
from eqk._forms.null import N_PROBES, NullSpace
from eqk._forms.problem import Settings
from eqk._forms.saved import Arrays, Json, finite
from eqk._forms.solution import Solution
from eqk._forms.solve import problem_of
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._posterior.predictor import Coefficients
from eqk._storage.archive import UnknownError
from eqk._storage.saved_family import read_outlook, write_outlook
from eqk._storage.saved_sums import read_response, write_response
from eqk._support.errors import flag, positive, whole

_NUMBERS = ("dof", "faded", "nu", "condition", "error")
_ARRAYS = (
    "shift",
    "target_shift",
    "mean",
    "alphas",
    "betas",
    "term_dofs",
    "log_evidence",
    "misfit",
    "dependent",
)


def write_settings(settings: Settings) -> Json:
    """Return the settings as JSON."""
    return {"alpha": list(settings.alphas), "beta": settings.beta, "intercept": settings.intercept}


def read_settings(entry: Json, design: Design) -> Settings:
    """Undo `write_settings`."""
    alphas = tuple(a if a is None else positive("alpha", a, or_zero=True) for a in entry["alpha"])
    if len(alphas) != len(design.alphas):
        raise ValueError("its settings do not have one alpha for each penalty")
    beta = None if entry["beta"] is None else positive("beta", entry["beta"])
    return Settings(alphas, beta, flag("intercept", entry["intercept"]))


def write(solution: Solution) -> tuple[Json, dict[str, Array]]:
    """Return a solution's JSON and arrays."""
    entry = {
        "covariance": {"form": solution.covariance.form},
        "stable": bool(solution.stable),
        "floored": list(solution.floored),
        "has_null": not solution.null.is_empty,
        **{name: float(getattr(solution, name)) for name in _NUMBERS},
    }
    arrays = {name: getattr(solution, name) for name in _ARRAYS} | _null_arrays(solution.null)
    for name, array in solution.covariance.arrays().items():
        arrays[f"covariance_{name}"] = array
    return entry, arrays


def _null_arrays(null: NullSpace) -> dict[str, Array]:
    """Return the arrays that a file holds if it `has_null`."""
    if null.is_empty:
        return {}
    return {"null_combinations": null.combinations, "null_gauges": null.gauges}


def _read_null(entry: Json, arrays: Arrays, depth: int) -> NullSpace:
    """Undo `_null_arrays`."""
    if not flag("has_null", entry["has_null"]):
        return NullSpace.empty(depth)
    return NullSpace(
        arrays.floats("null_combinations", depth, N_PROBES),
        arrays.floats("null_gauges", depth, N_PROBES),
    )


def _null_of(entry: Json, arrays: Arrays, sums: Sums, settings: Settings) -> NullSpace:
    depth = sums.design.layout.depth
    if "has_null" in entry:
        return _read_null(entry, arrays, depth)
    if not entry["stable"]:  # it was not recorded, but only the stable route drops anything
        return NullSpace.empty(depth)
    with np.errstate(all="ignore"):
        return problem_of(sums, settings).null_space()


def read(entry: Json, arrays: Arrays, sums: Sums, settings: Settings) -> Solution:
    """Undo `write`."""
    design, n_targets = sums.design, sums.targets.count
    form, depth = entry["covariance"]["form"], design.layout.depth
    if all(known.covariance.form != form for known in FORMS):
        raise UnknownError(f"a covariance in the form {form!r}")
    if (kind := form_of(sums).covariance).form != form:
        raise ValueError(f"its covariance is in the {form} form, but its sums are not")
    betas, dependent = arrays.floats("betas", n_targets), arrays.integers("dependent", None)
    if (betas <= 0).any():
        raise ValueError("betas is not positive")
    if ((dependent < 0) | (dependent >= depth)).any():
        raise ValueError("dependent names an input that the model lacks")
    return Solution(
        design=design,
        intercept=settings.intercept,
        spread=sums.spread(),
        shift=arrays.floats("shift", depth),
        target_shift=arrays.floats("target_shift", n_targets),
        mean=arrays.floats("mean", depth, n_targets),
        covariance=kind.from_arrays(arrays.under("covariance_"), sums, settings.intercept),
        alphas=arrays.floats("alphas", len(design.alphas), n_targets),
        betas=betas,
        term_dofs=arrays.floats("term_dofs", len(design.terms)),
        dof=finite("dof", entry["dof"]),
        log_evidence=arrays.floats("log_evidence", n_targets),
        nu=finite("nu", entry["nu"]),
        misfit=arrays.floats("misfit", n_targets),
        dependent=dependent,
        null=_null_of(entry, arrays, sums, settings),
        stable=flag("stable", entry["stable"]),
        condition=finite("condition", entry["condition"]),
        error=finite("error", entry["error"]),
        faded=finite("faded", entry.get("faded", 0.0)),
        floored=[whole("floored", own, least=0) for own in entry.get("floored", [])],
    )


def write_coefficients(own: Coefficients) -> tuple[Json, dict[str, Array]]:
    """Return the JSON and arrays of a file of `export`."""
    entry = {**write_response(own.response), "drop": own.drop, "has_null": not own.null.is_empty}
    arrays = {"coefficients": own.values, "ratios": own.ratios, **_null_arrays(own.null)}
    if own.outlook is not None:
        entry["family"], of_cone = write_outlook(own.outlook)
        arrays |= of_cone
    return entry, arrays


def read_coefficients(entry: Json, arrays: Arrays, design: Design) -> Coefficients:
    """Undo `write_coefficients`."""
    response, depth = read_response(entry), design.layout.depth
    return Coefficients(
        design=design,
        response=response,
        values=arrays.floats("coefficients", depth, response.targets.count),
        ratios=arrays.floats("ratios", len(design.alphas)),
        null=_read_null(entry, arrays, depth),
        drop=flag("drop", entry["drop"]),
        outlook=read_outlook(entry["family"], arrays, design) if "family" in entry else None,
    )
