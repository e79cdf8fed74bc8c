"""Basis functions. Join terms with `+`; each has a prior precision α of its own.

A column is a position, or a name in a table.
"""

from eqk.basis._basis import Basis, Term
from eqk.basis._categorical import Categorical
from eqk.basis._plain import Constant, Custom, Linear, Polynomial
from eqk.basis._smooth import Fourier, Gaussian, RandomFourier, Sigmoid
from eqk.basis._spline import Spline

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
