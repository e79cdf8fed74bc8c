"""The distribution of a target about its mean, and the link from the features to that mean."""

from eqk.family._binomial import Binomial
from eqk.family._family import Family
from eqk.family._gamma import Gamma
from eqk.family._gaussian import Gaussian
from eqk.family._negative_binomial import NegativeBinomial
from eqk.family._poisson import Poisson

__all__ = ["Binomial", "Family", "Gamma", "Gaussian", "NegativeBinomial", "Poisson"]
