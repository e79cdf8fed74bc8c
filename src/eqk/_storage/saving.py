"""`save`, `export` and `load`."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from eqk._posterior.model import Model
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.predictor import Coefficients, Predictor
from eqk._support.errors import listing, whole
from eqk._support.printing import counted

_FORMAT = "eqk"
_VERSION = 3
_STAMP = {"format": _FORMAT, "version": _VERSION}


def save(post: Posterior, path: str | os.PathLike[str]) -> None:
    """Write a posterior to a file that this release and every later one can `load`.

    The file holds arrays and a JSON header, and no pickle. If saving fails, a file that was there
    before is left whole.

    Guard it as you would the rows. It holds sums over them, and the sums of a level that has one
    row are that row; a model of wide rows holds them all. So a new file can be read by its owner
    alone. To hand a model on, use `export`.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    path : path
        Used as it is; `.eqk` is the usual suffix.
    """
    # Imported here, so that `import eqk` does not pay for zipfile and json.
    from eqk._storage import archive, saved_solution, saved_sums, terms

    model = model_of(post)
    basis_entry, basis_arrays = terms.write(model.solution.design)
    sums_entry, sums_arrays = saved_sums.write(model.sums)
    solution_entry, solution_arrays = saved_solution.write(model.solution)
    header = _STAMP | {
        "basis": basis_entry,
        "settings": saved_solution.write_settings(model.settings),
        "sums": sums_entry,
        "posterior": solution_entry,
    }
    sums_arrays = {f"sums_{name}": array for name, array in sums_arrays.items()}
    arrays = basis_arrays | sums_arrays | solution_arrays
    archive.write(Path(path), header, arrays, is_private=True)


def export(post: Posterior, path: str | os.PathLike[str]) -> None:
    """Write a model's terms and coefficients alone, for `load` to give a `Predictor`.

    The file holds no rows, no sums over them and no covariance. It does hold each level's label and
    effect, and any knots and centres.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    path : path
        Used as it is.
    """
    from eqk._storage import archive, saved_solution, terms

    own = Coefficients.of(model_of(post))
    basis_entry, basis_arrays = terms.write(own.design)
    entry, arrays = saved_solution.write_coefficients(own)
    header = _STAMP | {"basis": basis_entry, "coefficients": entry}
    archive.write(Path(path), header, basis_arrays | arrays, is_private=False)


def load(path: str | os.PathLike[str], *, functions: Iterable[Callable[..., Any]] = ()) -> Any:
    """Read a model that `save` or `export` wrote.

    Parameters
    ----------
    path : path
        The file, as it was given to either.
    functions : sequence of callable
        Those of the model's `Custom` terms, in order: a file holds no code.

    Returns
    -------
    Posterior or Predictor
        A saved posterior predicts bit for bit as before, and can be updated. An exported model is
        a `Predictor`.

    Raises
    ------
    ValueError
        If the file is damaged, is no model, or comes from a later format.
    """
    from eqk._forms.saved import Arrays
    from eqk._storage import archive, migrate, saved_solution, saved_sums, terms

    if not isinstance(functions, Iterable) or not all(map(callable, given := list(functions))):
        raise TypeError("functions must be a sequence of functions, one for each Custom term.")
    name = os.fspath(path)
    with open(name, "rb") as file:
        with archive.faults_of(name):
            reader = archive.Reader(file)
            header, arrays = reader.header, Arrays(reader.array)
            if header["format"] != _FORMAT:
                raise ValueError(f"its format is {header['format']!r}")
            version = whole("version", header["version"])
        if version > _VERSION:
            raise ValueError(
                f"{name!r} has format version {version}, which is newer than the {_VERSION} that "
                "this release reads. Upgrade eqk."
            )
        with archive.faults_of(name):
            if version == 1:
                header, arrays = migrate.from_1(header, arrays)
            needed = list(map(str, header["basis"]["functions"]))
        _check_functions(name, needed, list(map(terms.function_name, given)))
        with archive.faults_of(name):
            basis = terms.read(header["basis"], arrays, given)
            if "coefficients" in header:
                own = saved_solution.read_coefficients(header["coefficients"], arrays, basis)
                return Predictor(own)
            settings = saved_solution.read_settings(header["settings"], basis)
            summed = saved_sums.read(header["sums"], arrays.under("sums_"), basis)
            solved = saved_solution.read(header["posterior"], arrays, summed, settings)
            return Posterior(Model(solved, summed, settings))


def _check_functions(name: str, needed: list[str], given: list[str]) -> None:
    """Functions may be renamed, so names can show no more than a wrong order."""
    if not needed and given:
        raise ValueError(f"{name!r} has no Custom term, so it takes no functions.")
    if len(needed) != len(given):
        raise ValueError(
            f"{name!r} has {counted(len(needed), 'Custom term')}, but functions has "
            f"{len(given)}. Pass {listing(needed)}, in order, as functions=[...]."
        )
    if needed != given and sorted(needed) == sorted(given):
        raise ValueError(f"functions is out of order: {name!r} was saved with {listing(needed)}.")
