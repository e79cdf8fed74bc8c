"""The feature 1."""

import numpy as np

from eqk._design.prior import Context, Prior
from eqk._numerics.block import Kind, Op
from eqk._rows import Chunk
from eqk.basis._term import Term


class Constant(Term):
    """The feature 1, under the prior. It takes the place of the intercept, whose prior is flat.

    Parameters
    ----------
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    _sums_to_one = True
    _is_ridge = True
    _size = 1

    def __init__(self, *, alpha: float | None = None) -> None:
        super().__init__((), alpha)

    def _names(self) -> list[str]:
        return ["constant"]

    def _op(self, chunk: Chunk, offset: int) -> Op:
        return Op(Kind.COPY, offset, 1, (np.broadcast_to(1.0, chunk.n),))

    def _prior(self, context: Context) -> Prior:
        if context.intercept:
            raise ValueError("Constant() repeats the intercept. Pass intercept=False with it.")
        return super()._prior(context)
