"""The feature 1."""

from eqk._design.features import Features, Traits
from eqk._design.prior import Context, Prior
from eqk._design.products import op_of
from eqk._numerics.block import Op
from eqk._rows import Chunk
from eqk.basis._basis import Term


class Constant(Term):
    """The feature 1, under the prior. It takes the place of the intercept, whose prior is flat.

    Parameters
    ----------
    alpha : float, optional
        The term's prior precision; 0 is a flat prior. By default that of `fit`.
    """

    def __init__(self, *, alpha: float | None = None) -> None:
        super().__init__(_One(()), alpha)


class _One(Features):
    traits = Traits(sums_to_one=True)
    is_ridge = True
    size = 1

    def names(self) -> list[str]:
        return ["constant"]

    def op(self, chunk: Chunk, offset: int) -> Op:
        return op_of((), chunk, offset)

    def prior(self, context: Context) -> Prior:
        if context.intercept:
            raise ValueError("Constant() repeats the intercept. Pass intercept=False with it.")
        return super().prior(context)
