"""Exact Bayesian linear regression at any N, and the weights behind every prediction."""

from eqk import basis, family
from eqk._fit.fitting import accumulate, fit, update
from eqk._inference.infer import infer, robust_covariance
from eqk._inference.influential_set import influential_set
from eqk._inference.instruments.two_stage import two_stage
from eqk._inference.intervals.calibration import calibrate
from eqk._inference.intervals.jackknife_plus import jackknife_plus
from eqk._influence.balance import balance
from eqk._influence.diagnostics import Diagnostics, diagnose, leverage
from eqk._influence.explanations import explain
from eqk._influence.groups import LeaveGroupOut, leave_group_out
from eqk._info import info
from eqk._linear.distances import squared_distances
from eqk._linear.linear_kernel import LinearKernel
from eqk._matrix.lazy import LazyMatrix
from eqk._matrix.ranking import TopK
from eqk._numerics.backend import config
from eqk._posterior.estimates.result import Estimates
from eqk._posterior.moments import Moments
from eqk._posterior.posterior import Posterior
from eqk._posterior.predictive import Predictive
from eqk._posterior.predictor import Predictor
from eqk._posterior.queries import Query
from eqk._storage.saving import export, load, save
from eqk._support.errors import (
    AccuracyWarning,
    BackendWarning,
    DataWarning,
    EqkWarning,
    EvidenceWarning,
    OrderWarning,
    RankWarning,
)

__version__ = "0.2.0"

__all__ = [
    "AccuracyWarning",
    "BackendWarning",
    "DataWarning",
    "Diagnostics",
    "EqkWarning",
    "Estimates",
    "EvidenceWarning",
    "LazyMatrix",
    "LeaveGroupOut",
    "LinearKernel",
    "Moments",
    "OrderWarning",
    "Posterior",
    "Predictive",
    "Predictor",
    "Query",
    "RankWarning",
    "TopK",
    "accumulate",
    "balance",
    "basis",
    "calibrate",
    "config",
    "diagnose",
    "explain",
    "export",
    "family",
    "fit",
    "infer",
    "influential_set",
    "info",
    "jackknife_plus",
    "leave_group_out",
    "leverage",
    "load",
    "robust_covariance",
    "save",
    "squared_distances",
    "two_stage",
    "update",
]
