"""A posterior as text and as HTML."""

import numpy as np

from eqk._block import Array
from eqk._moments.held import HeldRows
from eqk._moments.summed import EPSILON
from eqk._posterior.goodness import r_squared
from eqk._posterior.model import Model
from eqk._solve.doubts import correct_digits
from eqk._solve.solution import Solution
from eqk._tables import MOST_ROWS, Section, Table, as_html, as_text, figures, more
from eqk.basis._linear import differ_in_units, is_default, is_standardized
from eqk.basis._part import Part

_MOST_DIGITS = 15  # of a float64
_REACH = 1.959963984540054  # stds from a Gaussian's mean to its 97.5% point


class Summary(str):
    """Text that shows as itself at a prompt, and as tables in a notebook."""

    _html: str | None = None

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str | None:
        return self._html


def _coefficient(name: str, mean: float, std: float) -> list[str]:
    reach = _REACH * std
    return [name, *figures(mean, std, mean - reach, mean + reach)]


def _how(given: float | None) -> str:
    return "learnt" if given is None else "given"


def _header(model: Model) -> list[str]:
    solution, sums, settings = model
    lines = [
        f"Bayesian linear regression of {sums.gram.count:,} rows on "
        f"{solution.design.width:,} features"
    ]
    if sums.gram.is_discounted:
        lines.append(f"effective rows, after discounts: {sums.gram.effective:,.6g}")
    if solution.n_targets == 1:
        beta = solution.betas[0]
        lines.append(f"noise std: {beta**-0.5:.6g} (beta {beta:.6g}, {_how(settings.beta)})")
        lines.append(f"R²: {r_squared(solution, sums.gram)[0]:.6g}")
    route = "fast (normal equations)"
    if solution.stable:
        route = "stable (double-double moments and QR)"
    if isinstance(sums.gram, HeldRows):
        route = "dual (N×N); the model and its file hold the training rows"
    digits = min(_MOST_DIGITS, correct_digits(solution.error or EPSILON))
    return [
        *lines,
        f"degrees of freedom: {solution.dof:.6g}",
        f"log evidence: {solution.log_evidence.sum():.10g}",
        f"route: {route}",
        f"condition estimate: {solution.condition:.3g} (about {digits} digits kept)",
    ]


def _why(model: Model, part: Part) -> str:
    """Say why a linear term has the prior that it has, if there was a choice."""
    is_open = is_default(part.term) and None in model.settings.alphas[part.penalties]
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
        dof = f"{solution.term_dofs[part.place]:.6g}"
        rows.append([part.title, f"{part.size:,}", alphas, how, dof])
        if is_standardized(part.term):
            notes.append(
                f"The prior of {part.title} is on standardized columns{_why(model, part)}."
            )
        elif why := _why(model, part):
            notes.append(f"The prior of {part.title} is on the raw columns{why}.")
        is_random_effect = part.categories and len(part.factors) == 1 and values[part.penalties][0]
        if is_random_effect and not is_shared:
            std = values[part.penalties][0] ** -0.5
            notes.append(f"The effects of {part.title} have a prior std of {std:.6g}.")
    header = ["term", "features", "alpha/beta" if is_shared else "alpha", "", "dof"]
    return [Table(header, rows), *notes]


def _targets(model: Model) -> Section:
    solution, names = model.solution, model.sums.targets.labels
    listed = zip(names[:MOST_ROWS], solution.betas, solution.log_evidence, strict=False)
    rows = [[name, f"{beta**-0.5:.6g}", f"{evidence:.10g}"] for name, beta, evidence in listed]
    table = Table(["target", "noise std", "log evidence"], rows + more(len(names) - MOST_ROWS))
    return [table, "For a target's coefficients, see post.target(j).summary()."]


def _coefficients(solution: Solution, given: Array | None) -> Section:
    design, rows, notes = solution.design, [], []
    stds = solution.stds()[:, 0] if given is None else np.append(0, given)
    if given is not None:
        notes.append("The stds come from the covariance given.")
    if solution.intercept:
        intercept = solution.intercepts()[0]
        if given is None:
            rows.append(_coefficient("intercept", intercept, solution.intercept_stds()[0]))
        else:
            rows.append(["intercept", *figures(intercept), "", "", ""])
            notes.append("It lacks the intercept, whose robust error eqk.infer gives.")
    for part in design.parts:
        if not (part.is_smooth or part.is_absorbed):
            for j in range(part.span.start, part.span.stop)[:MOST_ROWS]:
                rows.append(_coefficient(design.name_of(j), solution.mean[j, 0], stds[j]))
            rows += more(part.size - MOST_ROWS)
    return [Table(["coefficient", "mean", "std", "2.5%", "97.5%"], rows), *notes] if rows else []


def summarise(model: Model, stds: Array | None) -> Summary:
    """Describe the fit, each term, and the targets or the coefficients that mean something."""
    is_one = model.solution.n_targets == 1
    last = _coefficients(model.solution, stds) if is_one else _targets(model)
    sections = [_header(model), _terms(model), last]
    summary = Summary(as_text(sections))
    summary._html = as_html(sections)  # noqa: SLF001
    return summary
