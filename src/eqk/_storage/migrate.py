"""Files of format 1, brought up to format 2.

A step turns one file's header and arrays into the next format's. It makes none of eqk's objects,
so it stays as it is while they change. The present format's reader checks the result.
"""

import numpy as np

from eqk._forms.saved import Arrays, Json
from eqk._numerics.block import Array
from eqk._support.errors import whole

_KINDS_1 = (
    "Categorical",
    "Constant",
    "Custom",
    "Fourier",
    "Gaussian",
    "Linear",
    "Polynomial",
    "RandomFourier",
    "Sigmoid",
    "Spline",
)


def from_1(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    """Return a file of format 1 as format 2 would hold it."""
    settings, moments, posterior = header["settings"], header["moments"], header["posterior"]
    migrated = {
        "format": header["format"],
        "version": 2,
        "basis": _basis(header["basis"]),
        "settings": {name: settings[name] for name in ("alpha", "beta", "intercept")},
        "sums": {
            "form": "dense",
            "targets": {"count": 1, "has_axis": False, "names": None, "by_name": False},
            "drop": settings["drop"],
            "lacks_targets": moments["lacks_targets"],
            "n_incomplete": 0,
            "weights_column": None,  # not recorded
            "count": moments["count"],
            "effective": moments["count"],
            "is_discounted": False,
            "log_weight": moments["log_weight"],
            "has_lo": True,
        },
        "posterior": {
            "covariance": {"form": "dense"},
            **{name: posterior[name] for name in ("stable", "dof", "nu", "condition", "error")},
        },
    }
    return migrated, Arrays(_arrays(posterior, arrays).__getitem__)


def _basis(old: Json) -> Json:
    terms: list[Json] = []
    functions: list[str] = []
    for term in old["terms"]:
        kind, options = term["kind"], dict(term["options"])
        if kind not in _KINDS_1:
            raise ValueError(f"format 1 has no term of the kind {kind!r}")
        if kind == "Categorical":
            options["levels"] = {
                "form": "json",
                "values": options["levels"],
                "listed": term["listed"],
            }
        if kind == "Custom":
            options["function"] = len(functions)
            functions.append(term["function"])
        terms.append({"kind": kind, "columns": term["columns"], "options": options})
    return {
        "columns": old["columns"],
        "sparse": old["sparse"],
        "kinds": {"usual": "unknown", "others": []},  # not recorded
        "terms": terms,
        "functions": functions,
    }


def _arrays(posterior: Json, old: Arrays) -> dict[str, Array]:
    shift = old.floats("shift", None)  # the target's is last
    depth = len(shift) - 1
    dependent = [whole("dependent", j, least=0) for j in posterior["dependent"]]
    return {
        "shift": shift[:depth],
        "target_shift": shift[depth:],
        "mean": old.floats("mean", depth)[:, None],
        "covariance_root": old.floats("root", depth, whole("rank", posterior["rank"])),
        "alphas": old.floats("alphas", None)[:, None],
        "betas": np.array([posterior["beta"]]),
        "term_dofs": old.floats("term_dofs", None),
        "log_evidence": np.array([posterior["log_evidence"]]),
        "misfit": np.array([posterior["misfit"]]),
        "dependent": np.array(dependent, dtype=np.int64),
        "sums_shift": old.floats("moments_shift", None),
        "sums_hi": old.floats("moments_hi", None, None),
        "sums_lo": old.floats("moments_lo", None, None),
        "sums_rounded": old.floats("moments_noise", None),
        "sums_extent": old.floats("moments_extent", None),
    }
