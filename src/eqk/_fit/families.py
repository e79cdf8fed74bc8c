"""The arguments `family` and `start` of a fit."""

from typing import Any

from eqk._fit.likelihood.beginning import with_outcomes
from eqk._posterior.model import Model
from eqk._sources import Rows
from eqk._support.errors import listing, one_of
from eqk._support.printing import counted
from eqk.basis import Basis
from eqk.basis._basis import basis_of
from eqk.basis._restating import restates
from eqk.family import Binomial, Gamma, Gaussian, NegativeBinomial, Poisson
from eqk.family._family import Generalised

BY_NAME: dict[str, Any] = {
    kind.name: kind for kind in (Gaussian, Binomial, Poisson, Gamma, NegativeBinomial)
}


def as_family(family: Any) -> Generalised | None:
    """Return the family that an argument names, or None for Gaussian noise."""
    if not isinstance(family, Gaussian | Generalised):
        family = BY_NAME[one_of("family", family, tuple(BY_NAME))]()
    return family if isinstance(family, Generalised) else None


def ready_for(family: Generalised, rows: Rows) -> Rows:
    """Refuse rows that a family cannot fit, and find the labels of a yes/no target."""
    if not rows.source.replayable:
        raise ValueError(
            f"A {family.name} fit makes a pass for each step, but {rows.name} is an iterator, "
            "which gives one. Pass a function that returns a fresh iterator."
        )
    if rows.targets.has_axis:
        raise ValueError(
            f"A {family.name} fit takes one target, since its weights depend on it, but y has "
            f"{counted(rows.targets.count, 'column')} in a list or a table. Fit each alone."
        )
    return with_outcomes(rows) if isinstance(family, Binomial) else rows


def noise_under(family: Generalised, beta: float | None) -> float | None:
    """Return β, or None if it is to be learnt."""
    if family.has_dispersion:
        return beta
    if beta not in (None, 1):
        raise ValueError(
            f"The {family.name} family has no noise precision, so leave out beta. For targets that "
            "vary more than it allows, give eqk.infer the rows, for robust errors."
        )
    return 1.0


def basis_from(start: Model, basis: Basis | None, rows: Rows) -> Basis:
    """Return the settled terms of an earlier model, which must be those that are asked for."""
    design = start.solution.design
    if basis is not None and not restates(basis, design.terms, rows.source.schema):
        raise ValueError(
            "start has other terms than this fit: "
            f"{listing([part.title for part in design.parts])}. Leave it out, or fit those terms."
        )
    emptied = (own if own.is_listed else own.emptied() for own in design.categories)
    return basis_of(design.with_categories(emptied))
