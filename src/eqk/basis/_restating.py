"""Whether terms that are written out again are those that a model has settled."""

from collections.abc import Sequence
from typing import Any

from eqk._design.features import Features
from eqk._design.products import Factors
from eqk._rows import Schema
from eqk._rows.derived import recipe
from eqk._rows.expression import COLUMN, CROSS, Expr
from eqk.basis._basis import Basis, factors_of

_NEVER_LEARNT = ("alpha", "period", "reference")


def _factors(term: Factors, schema: Schema) -> dict[Any, Features]:
    """Key each factor by what it reads, however that is spelt. `re(a:b)` is `re(a):re(b)`."""
    found: dict[Any, Features] = {}
    for factor in term:
        columns = schema.expanded(factor.columns)
        read = [recipe(column, schema.names) or Expr(COLUMN, value=column) for column in columns]
        if read and read[0].function == CROSS:
            found.update({(factor.kind, part): factor for part in read[0].operands})
        else:
            found[factor.kind, *read] = factor
    return found


def _has_options_of(settled: Features, written: Features) -> bool:
    """Settling fills in the options that were left out, and turns counts into arrays."""
    own = settled.arguments()
    if getattr(settled, "spacing", None) == "quantile":  # ties may have taken some of its pieces
        own["size"] = None
    for name, value in written.arguments().items():
        are_numbers = isinstance(value, int | float) and isinstance(own.get(name), int | float)
        if (are_numbers or name in _NEVER_LEARNT) and value != own.get(name):
            return False
    return True


def restates(written: Basis, settled: Sequence[Factors], schema: Schema) -> bool:
    """Return whether some terms are a model's own, in any order."""
    left = [_factors(term, schema) for term in settled]
    for factors in (_factors(term, schema) for term in factors_of(written)):
        for place, own in enumerate(left):
            if own.keys() == factors.keys() and all(
                _has_options_of(own[key], factors[key]) for key in own
            ):
                del left[place]
                break
        else:
            return False
    return not left
