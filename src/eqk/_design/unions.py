"""Two designs of the same terms, made from different rows, brought together."""

from eqk._design.design import Design
from eqk._design.levels import Levels
from eqk._design.part import Part
from eqk._design.products import repr_of
from eqk._rows.kind_changes import change_error, changes, refuse_other_clocks
from eqk._support.errors import listing


def _agree(a: Design, b: Design) -> bool:
    """Return whether they have the same terms, but for their levels."""
    return len(a.terms) == len(b.terms) and all(map(Part.agrees, a.parts, b.parts))


def are_alike(a: Design, b: Design) -> bool:
    """Return whether they differ only in levels, all of one type, that look like no others."""
    if not (_agree(a, b) and a.kinds == b.kinds and a.derived == b.derived):
        return False
    return all(map(Levels.mixes_with, a.categories, b.categories))


def union(a: Design, b: Design) -> Design:
    """Return a design with the levels and the walks of both, which must agree in all else."""
    if b is a:
        return a
    if not _agree(a, b):
        first, second = (" + ".join(map(repr_of, design.terms)) for design in (a, b))
        raise ValueError(
            f"The bases differ: {first} and {second}. Settle one basis, with basis.settle(X), "
            "and use it for every part."
        )
    if differing := sorted(a.derived ^ b.derived):
        raise ValueError(
            f"{listing(differing)} is derived in one part, and a column of that very name in "
            "another. Settle one basis, with basis.settle(X), and use it for every part."
        )
    refuse_other_clocks(a.kinds, b.kinds, a.cyclic)
    pairs = zip(a.categories, b.categories, strict=True)
    both = a.with_categories(mine.joined(theirs) for mine, theirs in pairs)
    if any(part.walks for part in b.parts):
        parts = zip(both.parts, b.parts, strict=True)
        both = both.with_terms(mine.with_walks(theirs.walks) for mine, theirs in parts)
    kinds = a.kinds.filled_from(b.kinds)
    return both if kinds is a.kinds else Design(both.terms, a.columns, a.sparse, kinds)


def spelled_as(design: Design, known: Design, name: str) -> Design:
    """Return a design of rows from elsewhere, with its levels as another knows them."""
    if not _agree(design, known):
        return design  # `union` refuses it
    if design.kinds != known.kinds:
        for change in changes(known.kinds, design.kinds, design.columns):
            raise change_error(name, *change)
    return design.with_categories(
        own.spelled_as(other, name, known.kinds[own.column], design.kinds[own.column])
        for own, other in zip(design.categories, known.categories, strict=True)
    )
