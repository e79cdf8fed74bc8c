"""`save` and `load`."""

import contextlib
import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from eqk._errors import flag, listing, positive, whole
from eqk._moments.gram import Gram
from eqk._moments.sums import Sums
from eqk._posterior.model import Model
from eqk._posterior.posterior import Posterior, model_of
from eqk._solve.dense import DenseCovariance
from eqk._solve.solution import Solution
from eqk._solve.solve import Settings
from eqk._storage.migrate import migrated
from eqk.basis._design import Design

_FORMAT = "eqk"
_VERSION = 2

_MOMENT_VECTORS = {"shift": "shift", "noise": "rounded", "extent": "extent"}
_POSTERIOR_NUMBERS = ("dof", "condition", "error")
_TARGET_NUMBERS = ("log_evidence", "misfit")


def save(post: Posterior, path: str | os.PathLike[str]) -> None:
    """Write a posterior to a file that this release and every later one can `load`.

    The file holds arrays and a JSON header, and no pickle. If saving fails, a file that was there
    before is left whole.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    path : path
        Used as it is; `.eqk` is the usual suffix.
    """
    from eqk._storage import archive, terms

    solution, moments, settings = model_of(post)
    gram = moments.gram
    header = {
        "format": _FORMAT,
        "version": _VERSION,
        "basis": terms.write_design(solution.design),
        "settings": {
            "alpha": list(settings.alphas),
            "beta": settings.beta,
            "intercept": settings.intercept,
            "drop": moments.drop,
        },
        "moments": {
            "count": int(gram.count),
            "log_weight": float(gram.log_weight),
            "lacks_targets": bool(moments.lacks_targets),
            "weights_column": moments.weights_column,
        },
        "posterior": {
            **{name: float(getattr(solution, name)) for name in _POSTERIOR_NUMBERS},
            **{name: float(getattr(solution, name)[0]) for name in _TARGET_NUMBERS},
            "beta": float(solution.betas[0]),
            "rank": solution.covariance.rank,
            "nu": int(solution.nu),
            "dependent": solution.dependent.tolist(),
            "stable": solution.stable,
        },
    }
    arrays = {
        "shift": solution.block_shift,
        "mean": solution.mean[:, 0],
        "root": solution.covariance.colour(np.eye(solution.covariance.rank)),
        "alphas": solution.alphas[:, 0],
        "term_dofs": solution.term_dofs,
        "moments_hi": gram.hi,
        **{f"moments_{key}": getattr(gram, name) for key, name in _MOMENT_VECTORS.items()},
        "moments_lo": np.zeros_like(gram.hi) if gram.lo is None else gram.lo,
    }
    archive.write(Path(path), header, arrays)


def load(
    path: str | os.PathLike[str], *, functions: Iterable[Callable[..., Any]] = ()
) -> Posterior:
    """Read a posterior that `save` wrote. It predicts bit for bit as before, and can be updated.

    Parameters
    ----------
    path : path
        The file, as it was given to `save`.
    functions : sequence of callable
        Those of the model's `Custom` terms, in order: a file holds no code.

    Returns
    -------
    Posterior

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or comes from a later format.
    """
    from eqk._storage import archive, terms

    if not isinstance(functions, Iterable) or not all(map(callable, given := list(functions))):
        raise TypeError("functions must be a sequence of functions, one for each Custom term.")
    name = os.fspath(path)
    with open(name, "rb") as file:
        with _faults_of(name):
            reader = archive.Reader(file)
            header = reader.header()
            if header["format"] != _FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            version = whole("version", header["version"])
        if version > _VERSION:
            raise ValueError(
                f"{name!r} has format version {version}, which is newer than the {_VERSION} that "
                "this release reads. Upgrade eqk."
            )
        with _faults_of(name):
            header = migrated(header)
            needed = terms.function_names(header["basis"])
        _check_functions(name, needed, list(map(terms.function_name, given)))
        with _faults_of(name):
            return _posterior(header, terms.read_design(header["basis"], given), reader.array)


def _check_functions(name: str, needed: list[str], given: list[str]) -> None:
    """Functions may be renamed, so names can show no more than a wrong order."""
    if not needed and given:
        raise ValueError(f"{name!r} has no Custom term, so it takes no functions.")
    if len(needed) != len(given):
        raise ValueError(
            f"{name!r} has {len(needed)} Custom term{'s' * (len(needed) != 1)}, but functions has "
            f"{len(given)}. Pass {listing(needed)}, in order, as functions=[...]."
        )
    if needed != given and sorted(needed) == sorted(given):
        raise ValueError(f"functions is out of order: {name!r} was saved with {listing(needed)}.")


def _finite(name: str, value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(f"{name} is not finite")
    return float(value)


@contextlib.contextmanager
def _faults_of(name: str) -> Iterator[None]:
    """Damage shows as almost any error in zipfile, json, NumPy or a term's own checks."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{name!r} is damaged, or is not a saved eqk model: {reason}.") from error


def _posterior(header: Any, design: Design, array: Callable[..., Any]) -> Posterior:
    given, sums, fitted = header["settings"], header["moments"], header["posterior"]
    order, count = design.width + 2, len(design.terms)
    settings = Settings(
        tuple(a if a is None else positive("alpha", a, or_zero=True) for a in given["alpha"]),
        None if given["beta"] is None else positive("beta", given["beta"]),
        flag("intercept", given["intercept"]),
    )
    gram = Gram(
        hi=array("moments_hi", order, order),
        lo=array("moments_lo", order, order),
        **{name: array(f"moments_{key}", order) for key, name in _MOMENT_VECTORS.items()},
        count=whole("count", sums["count"], least=0),
        log_weight=_finite("log_weight", sums["log_weight"]),
    )
    dependent = np.array([whole("dependent", j, least=0) for j in fitted["dependent"]], np.int64)
    if len(settings.alphas) != count or dependent.max(initial=0) > design.width:
        raise ValueError("its header does not fit its basis")
    solution = Solution(
        design=design,
        intercept=settings.intercept,
        shift=array("shift", order)[design.layout.inputs],
        target_shift=array("shift", order)[design.layout.targets],
        mean=array("mean", order - 1)[:, None],
        covariance=DenseCovariance(array("root", order - 1, whole("rank", fitted["rank"]))),
        alphas=array("alphas", count)[:, None],
        term_dofs=array("term_dofs", count),
        betas=np.array([positive("beta", fitted["beta"])]),
        log_evidence=np.array([_finite("log_evidence", fitted["log_evidence"])]),
        misfit=np.array([_finite("misfit", fitted["misfit"])]),
        nu=int(fitted["nu"]),
        dependent=dependent,
        stable=flag("stable", fitted["stable"]),
        dof=_finite("dof", fitted["dof"]),
        condition=_finite("condition", fitted["condition"]),
        error=_finite("error", fitted["error"]),
    )
    drop, lacks_targets = flag("drop", given["drop"]), flag("lacks_targets", sums["lacks_targets"])
    weights_column = None if sums["weights_column"] is None else str(sums["weights_column"])
    moments = Sums(design, gram, drop, lacks_targets, weights_column)
    return Posterior(Model(solution, moments, settings))
