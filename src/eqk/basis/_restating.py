"""Whether terms that are written out again are those that a model has settled."""

from collections.abc import Sequence
from typing import Any

from eqk._rows import Schema
from eqk._rows.derived import recipe
from eqk._rows.expression import COLUMN, CROSS, Expr
from eqk.basis._term import Term

_NEVER_LEARNT = ("alpha", "period", "reference")


def _factors(term: Term, schema: Schema) -> dict[Any, Term]:
    """Key each factor by what it reads, however that is spelt. `re(a:b)` is `re(a):re(b)`."""
    found: dict[Any, Term] = {}
    for factor in term._factors:
        columns = schema.expanded(factor._inputs)
        read = [recipe(column, schema.names) or Expr(COLUMN, value=column) for column in columns]
        if read and read[0].function == CROSS:
            found.update({(type(factor), part): factor for part in read[0].operands})
        else:
            found[type(factor), *read] = factor
    return found


def _has_options_of(settled: Term, written: Term) -> bool:
    """Settling fills in the options that were left out, and turns counts into arrays."""
    own = settled._arguments()
    if own.get("spacing") == "quantile":  # ties may have taken some of its pieces
        own["size"] = None
    for name, value in written._arguments().items():
        are_numbers = isinstance(value, int | float) and isinstance(own.get(name), int | float)
        if (are_numbers or name in _NEVER_LEARNT) and value != own.get(name):
            return False
    return True


def restates(written: Sequence[Term], settled: Sequence[Term], schema: Schema) -> bool:
    """Return whether some terms are a model's own, in any order."""
    left = [_factors(term, schema) for term in settled]
    for factors in (_factors(term, schema) for term in written):
        for place, own in enumerate(left):
            if own.keys() == factors.keys() and all(
                _has_options_of(own[key], factors[key]) for key in own
            ):
                del left[place]
                break
        else:
            return False
    return not left
