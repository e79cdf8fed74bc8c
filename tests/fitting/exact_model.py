"""The linear model in 60-digit arithmetic, for inputs on which a float64 oracle would fail too."""

import mpmath
import numpy as np

mp = mpmath.mp.clone()
mp.dps = 60


class ExactModel:
    """A flat intercept, and the columns of `features` under one prior precision."""

    def __init__(self, features, y):
        self.design = mp.matrix([[1, *row] for row in np.asarray(features).tolist()])
        self.y = mp.matrix(y.tolist())
        self.gram, self.cross = self.design.T * self.design, self.design.T * self.y
        self.total = mp.fdot(self.y, self.y)

    def _precision(self, ratio):
        return self.gram + mp.diag([0] + [ratio] * (self.gram.rows - 1))

    def fitted_and_leverage(self, ratio):
        """Both at alpha / beta = `ratio`, as object arrays of 60-digit numbers."""
        inverse = mp.inverse(self._precision(ratio))
        fitted = self.design * (inverse * self.cross)
        rows = zip((self.design * inverse).tolist(), self.design.tolist(), strict=True)
        return np.array(list(fitted)), np.array([mp.fdot(a, b) for a, b in rows])

    def log_evidence(self, ratio, beta=None):
        """At alpha / beta = `ratio`, with the best beta for that ratio unless one is given."""
        precision, free = self._precision(ratio), self.y.rows - 1
        misfit = self.total - mp.fdot(self.cross, mp.lu_solve(precision, self.cross))
        beta = free / misfit if beta is None else beta
        occam = (self.gram.rows - 1) * mp.log(ratio) - mp.log(mp.det(precision))
        return float(occam + free * mp.log(beta / (2 * mp.pi)) - beta * misfit) / 2
