"""From `y ~ x | firm | d ~ z` to one fit of the targets y and d on x, the effects and z."""

from typing import Any, NamedTuple

from eqk._design.design import Design
from eqk._fit.fitted import solved
from eqk._fit.preparing import Request, prepare, read_request, settings_for
from eqk._forms.attempts import attempts
from eqk._forms.solution import Solution
from eqk._formula import is_formula
from eqk._posterior.model import Model
from eqk._rows.derived import recipe
from eqk._rows.grammar import read
from eqk._sources import Rows, open_rows
from eqk._support.errors import listing
from eqk.basis import Basis
from eqk.basis._basis import unbound

_SHAPE = (
    'The formula reads "y ~ x | d ~ z", or "y ~ x | firm | d ~ z" with fixed effects, where z is '
    "an instrument for d. For no x, write 1."
)
_FIRST_STAGE = "In the first stage, whose targets are the endogenous columns:"
_ONLY = "After the last ~, list only what the model leaves out."


class ReducedForm(NamedTuple):
    """The fit, whose last terms are the instruments."""

    model: Model
    rows: Rows
    names: list[str]  # of the target, and then of the endogenous columns
    n_exogenous: int  # terms


def _halves(formula: Any, rows: Rows) -> tuple[str, str]:
    """Return `y ~ x | firm` and `d ~ z`."""
    if not is_formula(formula, rows):
        raise ValueError(f"formula must be text with a ~, not {formula!r:.80}. {_SHAPE}")
    tree = read(formula)
    if tree.function != "~" or len(tree.operands) != 3:
        raise tree.mistake(_SHAPE)
    _, middle, last = tree.operands
    if middle.function != "|" or len(middle.operands) > 3 or last.function == "|":
        raise tree.mistake(_SHAPE)
    return formula[: middle.operands[-2].stop], formula[middle.operands[-1].start :]


def _requests(X: Any, halves: tuple[str, str], weights: Any) -> tuple[Request, Request]:
    outer = read_request(X, halves[0], weights, None, None)
    try:
        return outer, read_request(X, halves[1], weights, None, None)
    except ValueError as error:
        raise ValueError(f"{_FIRST_STAGE}\n{error}") from None


def _design(request: Request) -> Design:
    assert request.basis is not None
    return unbound(request.basis)


def _check_targets(outer: Request, inner: Request) -> None:
    if outer.rows.targets.count > 1:
        raise ValueError("two_stage takes one target. Call it once for each.")
    if outer.rows.has("offset") or inner.rows.has("offset"):
        raise ValueError(
            "two_stage takes no offset(). Subtract it from the target, as in I(y - a)."
        )
    if inner.intercept is not None:
        raise ValueError(f"A 1 or a 0 goes with x, and not with the instruments. {_SHAPE}")
    (target,), endogenous = outer.rows.targets.labels, inner.rows.targets.labels
    if target in endogenous:
        raise ValueError(f"{target!r} is the target, so it cannot be endogenous too.")
    for part in (*_design(outer).parts, *_design(inner).parts):
        if both := {target, *endogenous}.intersection(part.columns):
            raise ValueError(
                f"{min(both)!r} is the target or is endogenous, so it cannot be in {part.title}. "
                "A product with it is endogenous too, as in y ~ x | d + I(d * x) ~ z + z:x."
            )


def _check_terms(exogenous: Design, instruments: Design) -> None:
    for design in (exogenous, instruments):
        for part in design.parts:
            if any(alpha != 0 for alpha in design.alphas[part.penalties]):
                raise ValueError(
                    f"two_stage is least squares, and takes no prior, but {part.title} has one. "
                    "Write a fixed effect for a random one, and poly(x, 3) or s(x, alpha=0) for a "
                    "smooth."
                )
    for part in instruments.parts:
        if any(part.factors == other.factors for other in exogenous.parts):
            raise ValueError(f"The instrument {part.label!r} is already in the model. {_ONLY}")


def _check_margins(solution: Solution, n_exogenous: int) -> None:
    """A product yields a margin that another term has, and would so become another model."""
    exogenous, context = solution.design.parts[:n_exogenous], solution.context
    for part in (own for own in exogenous if len(own.factors) > 1):
        alone = part.prior(context._replace(parts=exogenous))
        if alone.penalties.shape != part.prior(context).penalties.shape:
            raise ValueError(
                f"Part of an instrument is already in the model, in {part.title}. {_ONLY} Or "
                "write that product with its margins, as a * b."
            )


def _as_operand(name: str, rows: Rows) -> str:
    """Return text that computes a column, or a derived one, inside an expression."""
    found = recipe(name, rows.source.schema.names)
    if found is not None and found.source:
        return name
    column = name if found is None else found.columns[0]
    if column.isidentifier() and read(column).columns:
        return name
    quoted = "`" + column.replace("\\", "\\\\").replace("`", "``") + "`"
    return quoted if found is None else name.replace(f"({column}", f"({quoted}", 1)


def _missing_together(names: list[str], rows: Rows) -> list[str]:
    """Return targets of the same values, which are all missing wherever one is."""
    texts = [_as_operand(name, rows) for name in names]
    return [
        f"I(({own}){''.join(f' + 0 * ({other})' for other in texts if other != own)})"
        for own in texts
    ]


def reduced_form(X: Any, formula: Any, weights: Any, drop: bool) -> ReducedForm:
    """Fit it, and keep its doubts for the caller to give."""
    rows = open_rows(X)
    if not rows.source.replayable:
        raise ValueError(
            "two_stage reads the rows twice, and X can be read only once: pass a function that "
            "returns a fresh iterator."
        )
    outer, inner = _requests(X, _halves(formula, rows), weights)
    _check_targets(outer, inner)
    exogenous, instruments = _design(outer), _design(inner)
    _check_terms(exogenous, instruments)
    names = [*outer.rows.targets.labels, *inner.rows.targets.labels]
    if not instruments.parts:
        raise ValueError(f"There is no instrument for {listing(names[1:])}. {_SHAPE}")
    assert outer.basis is not None and inner.basis is not None
    rows = outer.rows.beside(y=_missing_together(names, rows) if drop else names)
    basis = Basis([*outer.basis.terms, *inner.basis.terms])
    training = prepare(basis, rows, drop, may_hold=False)
    settings = settings_for(training.design, None, None, outer.intercept is not False)
    model = solved(attempts(training), settings)
    _check_margins(model.solution, len(exogenous.parts))
    return ReducedForm(model, rows, names, len(exogenous.parts))
