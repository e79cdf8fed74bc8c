"""A posterior as text."""

import math
from collections.abc import Sequence

import numpy as np

from eqk._block import Array
from eqk._solve.solution import Solution
from eqk._solve.solve import Settings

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


def summarise(
    solution: Solution,
    settings: Settings,
    n_rows: int,
    intercept: tuple[float, float],
    stds: Array,
    given: bool,
) -> Summary:
    """Describe the fit, each term, and the coefficients that mean something on their own."""
    design = solution.design
    route = (
        "stable (double-double moments and QR)" if solution.stable else "fast (normal equations)"
    )
    digits = min(15, max(0, math.floor(-math.log10(solution.error or 1e-16))))
    lines = [
        f"Bayesian linear regression of {n_rows:,} rows on {design.width:,} features",
        f"noise std: {solution.betas[0] ** -0.5:.6g} (beta {solution.betas[0]:.6g}, "
        f"{'learnt' if settings.beta is None else 'given'})",
        f"degrees of freedom: {solution.dof:.6g}",
        f"log evidence: {solution.log_evidence[0]:.10g}",
        f"route: {route}",
        f"condition estimate: {solution.condition:.3g} (about {digits} digits kept)",
        "",
    ]
    terms, coefficients = [], []
    if solution.intercept:
        coefficients.append(_coefficient("intercept", *intercept))
    for part in design.parts:
        j, span = part.place, part.span
        how = "learnt" if settings.alphas[j] is None else "given"
        numbers = f"{solution.alphas[j, 0]:.6g}", how, f"{solution.term_dofs[j]:.6g}"
        terms.append([part.title, f"{part.size:,}", *numbers])
        if not part.is_smooth:
            listed = zip(
                part.names(), solution.mean[span, 0], np.append(0, stds)[span], strict=True
            )
            coefficients += [_coefficient(*row) for row in list(listed)[:_MOST_LISTED]]
            if part.size > _MOST_LISTED:
                coefficients.append([f"… {part.size - _MOST_LISTED:,} more", "", "", "", ""])
    lines += _table(["term", "features", "alpha", "", "dof"], terms)
    if coefficients:
        lines += ["", *_table(["coefficient", "mean", "std", "2.5%", "97.5%"], coefficients)]
    if given:
        lines.append("The stds come from the covariance given; the intercept's is the model's.")
    return Summary("\n".join(lines))
