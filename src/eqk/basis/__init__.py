"""Basis functions. Join terms with `+`; each has a prior precision α of its own.

A column is a position, or a name in a table.
"""

# A file for each kind of term: the public class checks its arguments, and its `Features` do the
# work. `_basis` has sums and products, and the ways to a `Design` and back.

from eqk.basis._basis import Basis, Term
from eqk.basis._categorical import Categorical
from eqk.basis._centred import Gaussian, Sigmoid
from eqk.basis._constant import Constant
from eqk.basis._custom import Custom
from eqk.basis._linear import Linear
from eqk.basis._polynomial import Polynomial
from eqk.basis._spline import Spline
from eqk.basis._waves import Fourier, RandomFourier

__all__ = [
    "Basis",
    "Categorical",
    "Constant",
    "Custom",
    "Fourier",
    "Gaussian",
    "Linear",
    "Polynomial",
    "RandomFourier",
    "Sigmoid",
    "Spline",
    "Term",
]
