"""A query that stands for a single number."""

from typing import Any

import numpy as np

from eqk._block import Array
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.queries import as_question


def whitened_query(post: Posterior, query: Any) -> tuple[Array, Any]:
    """Return the whitened features of a query of one row, and the query as `predict` takes it."""
    if isinstance(query, str):
        query = post.contrast(coef=query)
    solution = model_of(post).solution
    question = as_question(query, solution, "query")
    if (count := question.rows.count()) != 1:
        raise ValueError(
            f"query has {count:,} rows, but one is needed. Give one row, a coefficient's name, or "
            "post.contrast(rows) for their mean."
        )
    return np.array(question.factor(solution, question.rows, False).held()[0]), query
