"""The arguments of a basis by path, as scikit-learn names them: "size", or "0__size" in a sum."""

from collections.abc import Mapping, Sequence
from typing import Any

from eqk._design.slopes import slopes_of
from eqk._support.errors import listing
from eqk.basis._basis import Basis, Interaction, Term, term_of
from eqk.basis._categorical import Categorical


def options_of(basis: Basis) -> dict[str, Any]:
    """Return a term's arguments, or each member of a sum or a product and then its own."""
    if isinstance(basis, Term) and not isinstance(basis, Interaction):
        arguments: dict[str, Any] = basis._factors[-1].arguments()
        if isinstance(basis, Categorical):  # whose many levels are not yet Python objects
            slopes = slopes_of(basis._factors)
            arguments.update(levels=basis.levels, slopes=slopes and list(slopes.columns))
        return arguments
    options: dict[str, Any] = {}
    for place, member in enumerate(_members(basis)):
        options[str(place)] = member
        options.update({f"{place}__{path}": value for path, value in options_of(member).items()})
    return options


def with_options(basis: Basis, changes: Mapping[str, Any]) -> Basis:
    """Return a basis that is made again with other arguments, or itself if they are the same."""
    if not changes:
        return basis
    known = options_of(basis)
    for path in changes:
        if path.partition("__")[0] not in known:
            raise ValueError(f"{basis!r} has no option {path!r}. It has {listing(list(known))}.")
    if isinstance(basis, Term) and not isinstance(basis, Interaction):
        if nested := [path for path in changes if path not in known]:
            raise ValueError(f"{basis!r} has no option {nested[0]!r}.")
        rebuilt: Basis = type(basis)(**{**known, **changes})
    else:
        members = [_changed(m, f"{place}", changes) for place, m in enumerate(_members(basis))]
        rebuilt = members[0]
        for member in members[1:]:
            rebuilt = rebuilt * member if isinstance(basis, Interaction) else rebuilt + member
    return basis if rebuilt == basis else rebuilt


def _members(basis: Basis) -> Sequence[Term]:
    if isinstance(basis, Interaction):
        return [term_of((factor,)) for factor in basis._factors]
    return basis.terms


def _changed(member: Basis, place: str, changes: Mapping[str, Any]) -> Basis:
    member, prefix = changes.get(place, member), f"{place}__"
    if not isinstance(member, Basis):
        raise TypeError(f"Place {place} of a basis takes terms of eqk.basis, not {member!r}.")
    own = {path.removeprefix(prefix): v for path, v in changes.items() if path.startswith(prefix)}
    return with_options(member, own)
