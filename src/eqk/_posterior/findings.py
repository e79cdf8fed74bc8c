"""What a summary leads with: the estimates, the tests of smooths, and the random effects."""

import math

import numpy as np

from eqk._design.part import Part
from eqk._numerics.block import Array
from eqk._posterior.estimates.estimands import free_inputs, of_coefficients, usual_inputs
from eqk._posterior.estimates.freedom import Variances
from eqk._posterior.estimates.priors import penalised
from eqk._posterior.estimates.result import (
    Estimates,
    cells,
    chance,
    count,
    hypothesis_of,
    statistic_name,
)
from eqk._posterior.estimates.uncertainty import concluded, from_model
from eqk._posterior.model import Model
from eqk._posterior.variance_table import correlation_cells, spreads_of
from eqk._support.printing import MOST_ROWS, Section, Table, figures, more

_ENTRIES = 1 << 22  # of the inputs of the estimates that are made at one time
_WIDEST_TESTED = 1000  # features of a smooth; the test takes matrices of that order


def _inferred(variances: Variances, chosen: list[int], term: Part | None = None) -> Estimates:
    estimands = of_coefficients(variances.model.solution, chosen, term)
    return concluded(variances, estimands, from_model(variances.model, estimands), 0.95)[0]


def estimates(variances: Variances, given: Array | None) -> Section:
    """Return the usual coefficients with their tests, or with the stds that are `given`."""
    solution, rows, least_df = variances.model.solution, [], math.inf
    step = max(1, _ENTRIES // solution.design.layout.depth)
    usual = usual_inputs(solution)
    shown = [j for inputs in usual for j in inputs[:MOST_ROWS]]
    cut = {own[MOST_ROWS - 1]: len(own) - MOST_ROWS for own in usual if len(own) > MOST_ROWS}
    for start in range(0, len(shown), step):
        chosen = shown[start : start + step]
        est = _inferred(variances, chosen)
        least_df = min(least_df, np.min(est.df))
        columns = est.estimate, est.std, est.t, est.p, est.low, est.high
        values = np.column_stack([*columns, np.broadcast_to(est.df, len(chosen))])
        for j, name, own in zip(chosen, est.names, values, strict=True):
            if given is None:
                rows.append([name, *cells(*own)])
            else:
                rows.append([name, *figures(own[0]), *(figures(given[j - 1]) if j else [""])])
            rows += more(cut.get(j, 0))
    if not rows:
        return []
    if given is not None:
        note = "The stds come from the covariance given. eqk.infer adds the intercept's, and tests."
        return [Table(["coefficient", "estimate", "std"], rows), note]
    name = statistic_name(least_df)
    header = ["coefficient", "estimate", "std", name, "p", "2.5%", "97.5%", "df"]
    width = len(header) - (least_df == math.inf)  # a z test has no df
    table = Table(header[:width], [row[:width] for row in rows])
    note = "A prior shrinks some of these towards 0. For the usual tests, fit with alpha=0."
    is_shrunk = any(part.span.start in shown for part in penalised(solution))
    return [table, note] if is_shrunk else [table]


def smooths(variances: Variances) -> Section:
    """Return the test of each smooth term."""
    solution, rows = variances.model.solution, []
    for part in solution.design.parts:
        if part.is_smooth:
            row = [part.title, f"{solution.term_dofs[part.place]:.4g}", "", "", "too wide to test"]
            if part.size <= _WIDEST_TESTED:
                est = _inferred(variances, free_inputs(solution, part), part)
                statistic, p, rank, _ = hypothesis_of(est).tested()
                row[2:] = f"{statistic[0]:.4g}", count(rank), chance(p[0])
            rows.append(row)
    return [Table(["smooth", "dof", "F", "df", "p"], rows)] if rows else []


def random_effects(model: Model) -> Section:
    """Return the standard deviation of each."""
    solution, rows = model.solution, []
    for part, names, stds, correlation in spreads_of(solution):
        mark = "at its floor" if part.penalties.start in solution.floored else ""
        for i, name in enumerate(names if len(names) > 1 else [part.title]):
            note = f"correlation {correlation_cells(correlation, i)}" if i else mark
            rows.append([name, f"{part.size // len(names):,}", *figures(stds[i]), note])
    return [Table(["random effect", "effects", "std", ""], rows)] if rows else []


def effects(model: Model, given: Array | None) -> Section:
    """Return the first effects of each category that the estimates leave out, unless absorbed."""
    solution, rows = model.solution, []
    shown = {j for inputs in usual_inputs(solution) for j in inputs[:1]}
    for part in solution.design.parts:
        inputs = range(part.span.start, part.span.stop)
        if part.is_smooth or solution.is_absorbed(part) or any(j in inputs for j in shown):
            continue
        first = list(inputs[:MOST_ROWS])
        if given is None:  # not `stds`, which would find every coefficient's
            variances = of_coefficients(solution, first).kernel.diagonal() / solution.betas[0]
            stds = np.where(solution.open_inputs[first], np.nan, np.sqrt(variances))
        else:
            stds = np.append(0, given)[first]
        means = np.where(solution.open_inputs, np.nan, solution.mean[:, 0])
        name_of = solution.design.name_of
        rows += [[name_of(j), *figures(means[j], std)] for j, std in zip(first, stds, strict=True)]
        rows += more(part.size - MOST_ROWS)
    return [Table(["effect", "estimate", "std"], rows)] if rows else []
