"""One seed's case under a family. Its oracle is the working model at the mode."""

import numpy as np
from pair_cases import Case
from pair_histories import STEPS, Step, few_levels, some_rows, the_first_level
from pair_laplace import Amounts, Cone, Counts, Mode, Shares

import eqk
from eqk._posterior.posterior import model_of

FAMILIES = {  # the argument, and the law that the targets are drawn from
    "logit": ("binomial", Shares("logit")),
    "probit": (eqk.family.Binomial(link="probit"), Shares("probit")),
    "Poisson": ("poisson", Counts()),
    "gamma": ("gamma", Amounts()),
    "θ learnt": ("negative_binomial", Counts(2.0)),
    "θ given": (eqk.family.NegativeBinomial(theta=3), Counts(3.0)),
}
BOUND_ROWS = {  # whose targets all lie at one bound, so that a flat prior may separate them
    "none": lambda table: False,
    "a level": lambda table: table["g"] == 5,
    "the first level": lambda table: table["g"] == 0,
    "a cell": lambda table: (table["g"] == 2) & (table["h"] == 1),
    "an end": lambda table: table["ever"] == 2,
}


def started(case, post, rows):
    """The fit begins at `post`, which has not seen these rows, nor those of later steps."""
    case.fitted |= rows
    return case.fit_to(case.fitted, start=post)


FAMILY_STEPS = {
    "start": Step(started, some_rows),
    "start at the mode": Step(started),
    "start that lacks cells": Step(started, few_levels),
    "start that lacks the first level": Step(started, the_first_level),
    "save": STEPS["save"],
    "pickle": STEPS["pickle"],
}


class FamilyCase(Case):
    """After the fit, `is_given` holds the rows that were to count, and `counts` those that do."""

    TARGETS, STEPS = ("y",), FAMILY_STEPS
    BACK_ENDS = *["compiled"] * 5, "numpy"  # on which so many passes take long
    TOLERANCE = 2e-6  # a row's last step may be as long, and its working weight is from before it

    def __init__(self, draw, folder):
        self.family, self.law = draw("family", FAMILIES)
        self.has_z_tests = self.law.name != "gamma"
        self.learns_theta = self.family == "negative_binomial"
        is_binomial = self.law.name == "binomial"
        self.outcomes = is_binomial and draw("outcomes", ["numbers", "truth", "text", "shares"])
        self._bound_rows = draw("at a bound", BOUND_ROWS)
        self._bound = draw("bound", [0, 1]) if is_binomial else 0
        super().__init__(draw, folder)
        if self.has_z_tests:
            self.settings["beta"] = 1.0

    def _draw_targets(self):
        table = self.table
        eta = (table["y"] - table["y"].mean()) / table["y"].std() + table["o"] - table["o"].mean()
        if self.outcomes == "shares":
            table["w"], self.is_weighted = np.ceil(3 * table["w"]), True
        if self.learns_theta:  # which is refused if all the rows weigh about as much as one
            table["w"] /= table["w"].mean()
        trials = np.maximum(table["w"], 1).astype(int) if self.outcomes == "shares" else 1
        law, arguments, divisor = self.law.target(0.7 * eta + 0.7 * (not self.outcomes), trials, 3)
        table["y"] = law.rvs(*arguments, random_state=self.draw.rng("targets")) / divisor
        if self.law.name != "gamma":
            table["y"][self._bound_rows(table)] = self._bound

    def _suits_the_form(self):
        """Separation must leave some rows to spare, too."""
        if not super()._suits_the_form():
            return False
        for last in {0, *self.batch}:
            plain = self.dense(self._ones, 1.0 * (self.counts & (self.batch <= last)))
            is_separated = Cone(self.law, plain, self.table["y"]).signs != 0
            if (left := plain.counts & ~is_separated).sum() < 12:
                return False
            if self.learns_alpha and self.dense(self._ones, 1.0 * left).has_explained_penalty:
                return False
        return True

    def given_targets(self, table):
        y = table["y"]
        if self.outcomes == "text":
            return {"y": np.array([{0: "no", 1: "yes"}.get(own) for own in y], object)}
        if self.outcomes == "truth" and not np.isnan(y).any():
            return {"y": y == 1}
        return {}

    def batch_of(self, rows, *, is_later):
        return self.training(rows, is_later=is_later)

    def fit_to(self, rows, **options):
        settings = self.settings | ({"beta": None} if self.has_z_tests else {})
        post = self._started(eqk.fit, rows, **settings | {"family": self.family} | options)
        doubts = model_of(post).solution.doubts
        self.is_unbounded = any("working model's evidence" in words for words, _ in doubts)
        return post

    def fit(self):
        self.draw.stage, self.fitted = "fit", self.batch == 0
        post = self.fit_to(self.fitted)
        for number, step in enumerate(self.steps, 1):
            self.draw.stage = f"step {number}"
            post = step.apply(self, post, self.batch == number)
        self.post, self.betas, self.is_given = post, np.atleast_1d(post.beta), self.counts
        self.take_frames()
        plain = self.dense(np.atleast_1d(post.alpha) / post.beta, self.counts * self.table["w"])
        law = Counts(post.family.theta) if self.learns_theta else self.law
        self.mode = Mode(law, plain, self.table["y"], self.table["o"], post.beta)
        self.oracle, self.counts = self.mode.expected, self.counts & ~self.mode.is_separated
        self.nu = self.effective_rows - self.oracle.n_flat
        self.spare = self.effective_rows - self.oracle.dof

    def is_seen(self, oracle):
        """A level whose rows are all separated has its feature."""
        return super().is_seen(self.mode.plain if hasattr(self, "mode") else oracle)

    def mean_at(self, eta):
        return self.law.mean(eta)

    def link(self, query):
        """Return η. Where it has a limit, NaN will do for a row that is not among the fit's."""
        eta = self.mode.link(query.features, query.offsets)
        if not query.is_noisy:
            return np.where(np.isinf(eta), np.nan, eta)
        if np.isinf(eta).any():
            found = np.asarray(self.post.predict(query.Xq, offset=query.given, scale="link"))
            eta[np.isinf(eta) & np.isnan(found)] = np.nan
        return eta

    def prediction(self, query):
        return (self.mean_at if query.is_noisy else np.asarray)(self.link(query))[:, None]

    def contrast_scale(self, name):
        if self.draw(f"scale of {name}", ["target", "target", "link"]) == "link":
            return {"scale": "link"}, np.asarray, np.ones_like
        return {}, self.law.mean, self.law.slope
