"""Which rows made a prediction."""

import dataclasses
from typing import Any

import numpy as np

from eqk._forms.row_model import RowModel
from eqk._influence.given_leverage import checked_measures, with_leverage
from eqk._influence.undeletable import remainder, warn_of_undetermined
from eqk._matrix.product import Product
from eqk._matrix.ranking import TopK, top_k
from eqk._numerics.block import Array, Block
from eqk._numerics.threads import one_blas_thread
from eqk._posterior.posterior import Posterior, model_of
from eqk._posterior.queries import as_question
from eqk._posterior.rounding import for_smoother
from eqk._rows import Chunk
from eqk._support.errors import one_of, whole


def _weighted(values: Array, block: Block) -> Array:
    with np.errstate(all="ignore"):  # the kernel reports what is not finite
        return values if block.weights is None else np.multiply(values, block.weights, dtype=float)


def _contribution(chunk: Chunk, block: Block) -> Array:
    assert block.y is not None
    return _weighted(block.y, block)


def explain(
    post: Posterior,
    Xq: Any,
    X: Any,
    y: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    k: int = 10,
    by: str = "weight",
    leverage: Any = None,
) -> TopK:
    """Return the `k` training rows that matter most to each prediction, exactly.

    At large N they may hold a tiny `share` of the whole. Then ask by group, with
    `post.smoother(Xq, X).sum_by(groups)`.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    Xq : rows or query
        The rows to predict at, or a query from `Posterior.contrast` or `Posterior.term`.
    X, y, weights, offset
        The training rows, in any order. `y` is not needed for "weight".
    k : int
        How many rows to return for each prediction.
    by : {"weight", "contribution", "deletion"}
        Rank by the magnitude of the smoother's entry (whose target does the prediction listen
        to?), of that times the target less any offset (what are its largest terms?), or of the
        prediction less the prediction without the row (whose removal would move it most?).
    leverage : Diagnostics or array, optional
        For "deletion": what `diagnose` gave for these rows in this order, or its `leverage`, to
        spare their cost. A sample of the rows is checked.

    Returns
    -------
    TopK
    """
    k, by = whole("k", k), one_of("by", by, ("weight", "contribution", "deletion"))
    if leverage is not None and by != "deletion":
        raise ValueError(f"leverage serves only by='deletion', not by={by!r}. Leave it out.")
    model = model_of(post)
    if by != "weight":
        model.require_one_target(f"explain(by={by!r})")
    solution, rows = model.solution, model.rows(X, y, weights, offset, wants_y=by != "weight")
    if by != "weight" and not rows.has("y"):
        raise ValueError(f"y is required for by={by!r}.")
    if leverage is not None:
        rows = with_leverage(rows, leverage)
    question, factor = as_question(Xq, solution), model.factor(rows)
    recipe = factor.recipe
    if by == "contribution":
        recipe = dataclasses.replace(recipe, scale=_contribution)
    elif by == "deletion":
        row_model, unscaled, is_given = RowModel.of(solution), recipe, leverage is not None

        def deletion(chunk: Chunk, block: Block) -> Array:
            if is_given:
                h, residual = checked_measures(row_model, unscaled, chunk, block)
            else:
                h, residual = np.empty((2, chunk.n))
                row_model.measure(chunk, block.plain(), h, residual)
            return _weighted(residual / remainder(h), block)

        recipe = dataclasses.replace(recipe, scale=deletion, temporaries=4)
    right = dataclasses.replace(factor, recipe=recipe)
    with one_blas_thread:
        queries = for_smoother(solution, question.factor(solution, question.rows, recipe.drop))
        found = top_k(Product(queries, right), k, "abs")
    warn_of_undetermined(right.hidden, "row", "Such a row is not ranked.")
    return found
