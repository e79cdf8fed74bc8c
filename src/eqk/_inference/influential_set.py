"""The few rows or groups whose deletion overturns an estimate, or its significance."""

import math
import numbers
from typing import Any

from eqk._inference.errors.engine import Engine
from eqk._inference.errors.estimators import KINDS
from eqk._inference.infer import chosen_errors, clusterings_of
from eqk._inference.refit_search import Search
from eqk._influence.influential import InfluentialSet, by_downdates
from eqk._influence.one_estimate import named, one_estimate
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.estimates.estimands import estimands_of
from eqk._posterior.estimates.freedom import Variances
from eqk._posterior.estimates.result import Estimates
from eqk._posterior.estimates.uncertainty import concluded, from_model
from eqk._posterior.model import Model
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.queries import as_question
from eqk._posterior.questions import Contrast
from eqk._sources import Rows
from eqk._support.errors import one_of, probability, whole

_AIMS = ("estimate", "significance", "low", "high")
_FEW = 50  # deletions


def _usual_most(count: int) -> int:
    return max(1, count // 100, min(_FEW, count // 2))


def _require_interval(model: Model, query: Any) -> None:
    """Refuse an estimate whose interval a refit would not give."""
    if model.sums.gram.is_discounted:
        raise ValueError(
            "influential_set cannot aim at the interval of a discounted model, as from "
            "update(forget=...), since no refit gives its errors. Fit the recent rows alone."
        )
    question = as_question(query, model.solution, "query")
    if isinstance(question, Contrast) and question.exactly is not None:
        raise ValueError(
            "influential_set cannot aim at the interval of a contrast on the target's scale, "
            'which holds only for the fit that made it. Make the contrast with scale="link".'
        )


def influential_set(
    post: Posterior,
    query: Any,
    X: Any,
    y: Any = None,
    *,
    groups: Any = None,
    weights: Any = None,
    offset: Any = None,
    crosses: float = 0.0,
    most: int | None = None,
    aim: str = "estimate",
    delete: str | None = None,
    errors: str | None = None,
    level: float = 0.95,
) -> InfluentialSet:
    """Delete rows or groups until an estimate, or an end of its interval, reaches a value.

    Each step deletes what now moves the estimate furthest towards the value, exactly, with α, β
    and the settled basis as they are. For an end of the interval each step is a refit, which
    learns α and β again if the fit did. A smaller set may exist. Nothing is taken that would leave
    the estimate undetermined, and the search ends early if nothing helps.

    Under a family each step is chosen by one of Newton's, and a refit gives the last value. A row
    to predict at then stands for its η.

    Parameters
    ----------
    post : Posterior
        The fitted model, of one target.
    query : str, row or query
        A coefficient's name, one row to predict at, or a query of one row.
    X, y, weights, offset
        The training rows. They are read several times, and must keep their order.
    groups : array, column name or a list of two, optional
        The clusters: what is deleted, and what the errors are clustered by.
    crosses : float
        The value to reach.
    most : int, optional
        The most rows or groups to delete. By default 1% of them, or 50 if that is more, but not
        over half.
    aim : {"estimate", "significance", "low", "high"}
        What is to reach the value. "significance" is the end of the interval that is nearer to it,
        so a significant estimate ceases to be so, and any other becomes so.
    delete : {"rows", "groups"}, optional
        By default the groups, if there are any.
    errors, level
        Those of the interval, as for `infer`: by default "CR1" with groups, and otherwise "HC1".

    Returns
    -------
    InfluentialSet
        `.index`, `.path`, `.reached`, `.groups` and `.estimates`.
    """
    if isinstance(crosses, bool) or not isinstance(crosses, numbers.Real):
        raise TypeError(f"crosses must be a number, not {type(crosses).__name__}.")
    if not math.isfinite(crosses):
        raise ValueError(f"crosses must be finite, not {crosses}.")
    model, level, sides = model_of(post), probability("level", level), clusterings_of(groups)
    model.require_one_target("influential_set")
    has_end = one_of("aim", aim, _AIMS) != "estimate"
    if not has_end and (errors is not None or level != 0.95):
        raise ValueError('errors and level describe an interval. Pass aim="significance" too.')
    deletes_groups = bool(sides)
    if delete is not None:
        deletes_groups = one_of("delete", delete, ("rows", "groups")) == "groups"
    if deletes_groups and len(sides) != 1:
        raise ValueError(
            f"Deleting groups needs one column of groups, not {len(sides)}. To delete single rows, "
            'pass delete="rows".'
        )
    # Groups that are deleted need not be clusters of the errors.
    is_by_row = errors == "model" or any(errors == k.name and not k.ways for k in KINDS.values())
    if errors == "HAC":
        raise ValueError('influential_set cannot aim at an interval with errors="HAC".')
    clusters = None if deletes_groups and is_by_row else groups
    kind, clusterings = chosen_errors(errors, X, clusters, None, None, has_sides=True)
    most = None if most is None else whole("most", most)
    training = model.training(model.rows_with_y(X, y, weights, offset))
    if not training.rows.source.replayable:
        raise ValueError(
            "influential_set reads X several times, but an iterator can be read only once. Pass a "
            "function that returns a new one."
        )
    query = named(post, query)

    def infer(refit: Model, rows: Rows) -> Estimates:
        estimands = estimands_of(refit, query)
        if kind is None:
            found = from_model(refit, estimands)
        else:  # the groups are already beside the rows
            found = kind.of(Engine(refit, estimands, rows, dict.fromkeys(clusterings)))
        return concluded(Variances(refit), estimands, found, level)[0]

    with one_blas_thread:
        if not (has_end or deletes_groups):
            return by_downdates(post, query, training, crosses, most or _usual_most(post.n_rows))
        one_estimate(post, query)  # which checks it
        if has_end:
            _require_interval(model, query)
        rows, figures = training.rows.beside(**sides), infer if has_end else None
        name = "model" if kind is None else kind.name
        search = Search(model, query, rows, deletes_groups, figures, name, bool(clusterings))
        count = search.n_units if deletes_groups else post.n_rows
        return search.run(aim, float(crosses), most or _usual_most(count))
