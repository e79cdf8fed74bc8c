"""A query that stands for a single number."""

from typing import Any

import numpy as np

from eqk._numerics.block import Array
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.queries import as_question
from eqk._posterior.rounding import for_smoother


def named(post: Posterior, query: Any) -> Any:
    """Return the query that a coefficient's name stands for, and any other as it is."""
    return post.contrast(coef=query) if isinstance(query, str) else query


def one_estimate(post: Posterior, query: Any) -> tuple[Array, float]:
    """Return β·S·z for a query of one row z, and z·β·S·z."""
    solution = model_of(post).solution
    question = as_question(named(post, query), solution, "query")
    if (count := question.rows.count()) != 1:
        raise ValueError(
            f"query has {count:,} rows, but one is needed. Give one row, a coefficient's name, or "
            "post.contrast(rows) for their mean."
        )
    factor = for_smoother(solution, question.factor(solution, question.rows, False))
    if np.isnan(factor.lopsided().held()).any():
        raise ValueError(
            "The data do not determine this estimate, since columns are dependent under a flat "
            "prior. Remove one of them, or use a positive alpha."
        )
    gains, kernel = solution.root.among(question.inputs(solution, False))
    return np.ascontiguousarray(gains[:, 0]), float(kernel[0, 0])
