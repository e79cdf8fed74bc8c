"""A posterior as text and as HTML."""

from eqk._design.part import Part
from eqk._forms.doubts import correct_digits
from eqk._forms.working import Mode
from eqk._numerics.block import Array
from eqk._numerics.moments.summed import EPSILON
from eqk._numerics.threads import one_blas_thread
from eqk._posterior import findings
from eqk._posterior.estimates.freedom import Variances
from eqk._posterior.goodness import r_squared
from eqk._posterior.model import Model
from eqk._support.printing import MOST_ROWS, Section, Table, as_html, as_text, more
from eqk.basis._linear import differ_in_units, is_default, is_standardized
from eqk.family._binomial import Binomial
from eqk.family._negative_binomial import NegativeBinomial

_MOST_DIGITS = 15  # of a float64


class Summary(str):
    """Text that shows as itself at a prompt, and as tables in a notebook."""

    _html: str | None = None

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return self._html


def _how(given: float | None) -> str:
    return "learnt" if given is None else "given"


def _of_family(model: Model, mode: Mode) -> list[str]:
    family, response = mode.working.family, model.response
    lines = []
    if mode.n_separated:
        lines.append(f"separated rows, fitted only in the limit: {mode.n_separated:,}")
    lines.append(f"link: {family.link}")
    if isinstance(family, Binomial):
        zero, one = response.outcomes or (False, True)
        lines.append(f"1 is {one!r}, and 0 is {zero!r}")
    if isinstance(family, NegativeBinomial):
        lines.append(f"theta: {family.theta:.6g}")
    if family.has_dispersion:
        lines.append(f"dispersion: {1 / model.solution.betas[0]:.6g} ({_how(model.settings.beta)})")
    return [*lines, f"deviance: {mode.deviance:.8g}"]


def _header(model: Model) -> list[str]:
    solution, sums, settings = model
    targets, rows = sums.targets, f"rows: {sums.gram.count:,} used"
    if sums.n_dropped is not None:
        rows += f", {sums.n_dropped:,} dropped"
    subject = targets.labels[0] if targets.count == 1 else f"{targets.count:,} targets"
    kind = "linear" if model.mode is None else model.mode.working.family.name.replace("_", " ")
    lines = [f"Bayesian {kind} regression of {subject}", rows]
    if sums.response.has_offset:
        lines.append(f"offset: {sums.response.offset_column or 'given'}")
    if sums.gram.is_discounted:
        lines.append(f"effective rows, after discounts: {sums.gram.effective:,.6g}")
    if model.mode is not None:
        lines += _of_family(model, model.mode)
    elif solution.n_targets == 1:
        beta = solution.betas[0]
        lines.append(f"noise std: {beta**-0.5:.6g} (beta {beta:.6g}, {_how(settings.beta)})")
        lines.append(f"R²: {r_squared(model)[0]:.6g}")
    return lines


def _computation(model: Model) -> list[str]:
    solution = model.solution
    digits = min(_MOST_DIGITS, correct_digits(solution.error or EPSILON))
    iterates = solution.covariance.is_iterative
    how = " (an estimate, from random probes)" * iterates
    return [
        f"features: {solution.design.width:,}",
        f"degrees of freedom: {solution.dof:.6g}{how * bool(solution.ratios.any())}",
        f"log evidence: {solution.log_evidence.sum():.10g}{how}",
        f"route: {model.sums.route(solution.stable)}",
        *["solver: conjugate gradients"] * iterates,
        f"condition estimate: {solution.condition:.3g} (about {digits} digits kept)",
    ]


def _why(model: Model, part: Part) -> str:
    """Say why a linear term has the prior that it has, if there was a choice."""
    is_open = is_default(part.factors) and None in model.settings.alphas[part.penalties]
    if is_open and differ_in_units(model.solution.spread.of(part.span)):
        return ", which the evidence favours"
    return ""


def _terms(model: Model) -> Section:
    solution, rows, notes = model.solution, [], []
    is_shared = solution.n_targets > 1  # α then differs between the targets, and α/β does not
    values = solution.ratios if is_shared else solution.alphas[:, 0]
    for part in solution.design.parts:
        alphas = ", ".join(f"{value:.6g}" for value in values[part.penalties])
        how = ", ".join(dict.fromkeys(map(_how, model.settings.alphas[part.penalties])))
        if any(part.penalties.start <= own < part.penalties.stop for own in solution.floored):
            how += ", at its floor"
        dof = f"{solution.term_dofs[part.place]:.6g}"
        rows.append([part.title, f"{part.size:,}", alphas, how, dof])
        if is_standardized(part.factors):
            notes.append(
                f"The prior of {part.title} is on standardized columns{_why(model, part)}."
            )
        elif why := _why(model, part):
            notes.append(f"The prior of {part.title} is on the raw columns{why}.")
    header = ["term", "features", "alpha/beta" if is_shared else "alpha", "", "dof"]
    return [Table(header, rows), *notes]


def _targets(model: Model) -> Section:
    solution, names = model.solution, model.sums.targets.labels
    listed = zip(names[:MOST_ROWS], solution.betas, solution.log_evidence, strict=False)
    rows = [[name, f"{beta**-0.5:.6g}", f"{evidence:.10g}"] for name, beta, evidence in listed]
    table = Table(["target", "noise std", "log evidence"], rows + more(len(names) - MOST_ROWS))
    return [table, "For a target's coefficients, see post.target(j).summary()."]


def summarise(variances: Variances, stds: Array | None) -> Summary:
    """Describe the fit: what it found, its terms, how it was computed, and last the long lists."""
    model = variances.model
    if model.solution.n_targets > 1:
        leading, last = [_targets(model)], []
    else:
        with one_blas_thread:
            smooths = findings.smooths(variances) if stds is None else []
            leading = [findings.estimates(variances, stds), smooths, findings.random_effects(model)]
        last = [findings.effects(model, stds)]
    sections = [_header(model), *leading, _terms(model), _computation(model), *last]
    summary = Summary(as_text(sections))
    summary._html = as_html(sections)  # noqa: SLF001
    return summary
