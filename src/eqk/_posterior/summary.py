"""A posterior as text."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from eqk._block import Array
from eqk._posterior.goodness import r_squared
from eqk._posterior.model import Model
from eqk._solve.solution import Solution

_MOST_LISTED = 100  # coefficients of one term


class Summary(str):
    """Text that shows as itself at a prompt."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in (header, *rows)
    ]


def _coefficient(name: str, mean: float, std: float) -> list[str]:
    reach = 1.959963984540054 * std
    return [name, *(f"{value:.6g}" for value in (mean, std, mean - reach, mean + reach))]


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
    digits = min(15, max(0, math.floor(-math.log10(solution.error or 1e-16))))
    return [
        *lines,
        f"degrees of freedom: {solution.dof:.6g}",
        f"log evidence: {solution.log_evidence.sum():.10g}",
        f"route: {route}",
        f"condition estimate: {solution.condition:.3g} (about {digits} digits kept)",
    ]


def _terms(model: Model) -> list[str]:
    solution, rows = model.solution, []
    is_shared = solution.n_targets > 1  # α then differs between the targets, and α/β does not
    values = solution.ratios if is_shared else solution.alphas[:, 0]
    for part in solution.design.parts:
        alphas = ", ".join(f"{value:.6g}" for value in values[part.penalties])
        how = ", ".join(dict.fromkeys(map(_how, model.settings.alphas[part.penalties])))
        dof = f"{solution.term_dofs[part.place]:.6g}"
        rows.append([part.title, f"{part.size:,}", alphas, how, dof])
    return _table(["term", "features", "alpha/beta" if is_shared else "alpha", "", "dof"], rows)


def _targets(model: Model) -> list[str]:
    solution = model.solution
    listed = zip(model.sums.targets.labels, solution.betas, solution.log_evidence, strict=True)
    rows = [[name, f"{beta**-0.5:.6g}", f"{evidence:.10g}"] for name, beta, evidence in listed]
    if len(rows) > _MOST_LISTED:
        rows[_MOST_LISTED:] = [[f"… {len(rows) - _MOST_LISTED:,} more", "", ""]]
    table = _table(["target", "noise std", "log evidence"], rows)
    return [*table, "For a target's coefficients, see post.target(j).summary()."]


def _coefficients(solution: Solution, given: Array | None) -> list[str]:
    stds = solution.stds()[:, 0] if given is None else np.append(0, given)
    rows = []
    if solution.intercept:
        rows.append(
            _coefficient("intercept", solution.intercepts()[0], solution.intercept_stds()[0])
        )
    for part in solution.design.parts:
        if not part.is_smooth:
            listed = zip(part.names(), solution.mean[part.span, 0], stds[part.span], strict=True)
            rows += [_coefficient(*row) for row in itertools.islice(listed, _MOST_LISTED)]
            if part.size > _MOST_LISTED:
                rows.append([f"… {part.size - _MOST_LISTED:,} more", "", "", "", ""])
    lines = _table(["coefficient", "mean", "std", "2.5%", "97.5%"], rows) if rows else []
    if given is not None:
        lines.append("The stds come from the covariance given; the intercept's is the model's.")
    return lines


def summarise(model: Model, stds: Array | None) -> Summary:
    """Describe the fit, each term, and the targets or the coefficients that mean something."""
    is_one = model.solution.n_targets == 1
    last = _coefficients(model.solution, stds) if is_one else _targets(model)
    return Summary(
        "\n\n".join("\n".join(lines) for lines in (_header(model), _terms(model), last) if lines)
    )
