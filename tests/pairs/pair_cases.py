"""One seed's case: what was drawn, the posterior that eqk gives, and the oracle beside it."""

import copy
import itertools

import numpy as np
import pair_models as models
import pair_sources as sources
from pair_draws import FORMS, HOLES, PRIORS, SIZES, TARGETS, WEIGHTS
from pair_histories import STEPS
from pair_oracle import Oracle, features_of, penalties_of
from pair_uncertainty import flat_dof_bounds, unfaded_parts

import eqk
from eqk._posterior.posterior import model_of


class Case:
    """`fit` makes `post` and `oracle`. Calls then draw what else they need."""

    FORMS, TARGETS, STEPS = FORMS, TARGETS, STEPS
    BACK_ENDS = "compiled", "numpy"
    TOLERANCE = 1e-7
    has_z_tests = False

    def __init__(self, draw, folder):
        self.draw, self._folder, self._folders = draw, folder, itertools.count()
        self.refusals = []  # patterns, of which the call under way must raise one
        self.backend = draw("back end", self.BACK_ENDS)
        self.form = draw("form", self.FORMS)
        self.limits = self.form.limits | draw("sizes", SIZES)
        self.own_alpha, alpha, beta = draw("priors", PRIORS)
        intercept = draw("intercept", [True, True, False])
        self.settings = {"alpha": alpha, "beta": beta, "intercept": intercept}
        self.y, self.steps = draw("targets", self.TARGETS), []
        for place in range(draw("steps", [0, 1, 2, 3])):
            self.steps.append(draw(f"step {place + 1}", self.STEPS))
        weights, holes = draw("weights", WEIGHTS), draw("missing", HOLES)
        self.drops, self.is_weighted = bool(holes), weights is not None
        self.is_formula, self.has_offset = False, draw("offset", [False, False, True])
        self.n = 36 if self.form.name == "dual" else 64
        for attempt in itertools.count():
            draw.stage = f"model {attempt}"
            self._draw_rows(weights, holes)
            if self._suits_the_form():
                break
            del draw.made[draw.stage]
        self._draw_spelling()

    def _draw_model(self, rng):
        block = len(models.BLOCK) if self.form.name == "dual" else 4 * self.form.is_sparse
        self.terms = models.drawn_terms(self.draw, block)
        self.table = models.rows(rng, self.n, is_sparse=self.form.is_sparse)

    def _draw_rows(self, weights, holes):
        self._draw_model(rng := self.draw.rng("rows"))
        self.read = {column for term in self.terms for f in term for column in f.columns}
        if self.draw("sorted by level", [False, True]):
            order = np.argsort(-self.table["g"], kind="stable")
            self.table = {column: values[order] for column, values in self.table.items()}
        self.table["w"] = weights(rng, self.n) if weights else np.ones(self.n)
        self.table["o"] = self.has_offset * self.draw.rng("offsets").normal(2, 1, self.n)
        self._draw_targets()
        for columns in holes:
            rows = rng.integers(self.n, size=2)
            for column in columns:
                self.table[column][rows] = np.nan
        self.is_dropped = np.isnan([self.table[c] for c in [*self.read, "y"]]).any(axis=0)
        self.counts = ~self.is_dropped & (self.table["w"] > 0)
        self.batch, self.discounts = np.zeros(self.n, dtype=int), np.ones(self.n)
        for number, step in enumerate(self.steps, 1):
            self.batch[step.wants(self, rng) & (self.batch == 0)] = number
        for number, step in enumerate(self.steps, 1):
            self.discounts[self.batch < number] *= step.forget

    def _draw_targets(self):
        """Those of the table are Gaussian already."""

    @property
    def _ones(self):
        return np.ones(sum(len(penalties_of(term)) for term in self.terms))

    def _suits_the_form(self):
        """Return whether the first batch makes a model that can be fitted in the drawn form."""
        first = self.counts & (self.batch == 0)
        if not self.terms or 4 not in self.table["g"][first]:
            return False
        if self.form.name == "levels" and "g" not in self.read:
            return False
        fits = [self.dense(self._ones, 1.0 * rows) for rows in (first, self.counts)]
        if self.form.name == "dual" and not all(map(self.is_determined, fits)):
            return False
        if self.learns_alpha and fits[0].has_explained_penalty:  # which is refused
            return False
        return fits[0].n_flat + 8 < first.sum()

    def _draw_spelling(self):
        draw = self.draw
        draw.stage = "spelling"
        is_table = draw("tables", [True, True, False]) and not self.form.is_sparse
        is_table = is_table and sources.has("pandas")
        columns = tuple(c for c in models.COLUMNS if c in self.read or c not in models.BLOCK)
        has_text = is_table and draw("text", [False, True])
        self.spelling = sources.Spelling(columns, is_table, has_text)
        self.sources = sources.SPARSE if self.form.is_sparse else sources.ARRAYS
        self.sources = sources.TABLES if is_table else self.sources
        if not draw("Dask", [False, False, False, True]):  # which takes far the longest
            self.sources = {name: own for name, own in self.sources.items() if "Dask" not in name}
        self.names_sides = is_table and draw("sides by name", [True, True, False])
        self.is_formula = (
            self.names_sides
            and draw("formula", [False, True])
            and all(f.kind != "Custom" for term in self.terms for f in term)
        )
        self.has_bar = self.is_formula and self.settings["intercept"] and draw("bar", [False, True])
        if self.is_formula:
            self.terms = [tuple(map(models.as_in_a_formula, term)) for term in self.terms]
        if self.has_bar:
            self.terms.sort(key=models.may_follow_a_bar)

    # What eqk is given.

    def new_folder(self):
        (folder := self._folder / str(next(self._folders))).mkdir()
        return folder

    def rows(self, table, name, sides=None):
        """Return a table as a source that is drawn for it."""
        source = self.draw(f"source of {name}", self.sources)
        return self.spelling.rows(table, source, self.new_folder(), sides or {})

    def side(self, column):
        """Return a column of the training rows as groups are given: by name, or as an array."""
        return column if self.names_sides else self.spelling.labels(column, self.table[column])

    def training(self, rows=None, *, is_later=True):
        """Return X, y and the other sides. By default they are of all the rows, as for a call."""
        is_discounted = rows is None and self.forgets
        table = {c: values if rows is None else values[rows] for c, values in self.table.items()}
        weights = table["w"] * self.discounts if is_discounted else table["w"]
        is_weighted = self.is_weighted or is_discounted
        table.update(self.given_targets(table))
        if not self.names_sides:
            offset = table["o"] if self.has_offset else None
            sides = {"weights": weights if is_weighted else None, "offset": offset}
            return self.rows(table, "X"), self.targets_of(table), sides
        X = self.rows(table, "X", {c: table[c] for c in ("y", "y2", "o")} | {"w": weights})
        is_remembered = is_later and self.draw("sides left out", [False, True])
        names_weights = is_discounted or (self.is_weighted and not is_remembered)
        offset = "o" if self.has_offset and not is_remembered else None
        sides = {"weights": "w" if names_weights else None, "offset": offset}
        return X, None if is_remembered else self.y, sides

    def batch_of(self, rows, *, is_later):
        """Return the same for a fit or an update, which may be able to read its rows only once."""
        X, y, sides = self.training(rows, is_later=is_later)
        if callable(X) and not self.holds_rows and self.draw("read once", [False, True]):
            X = X()
        return X, y, sides

    def given_targets(self, table):
        return {y: table[y] + table["o"] for y in ("y", "y2")}  # the oracle's lack the offset

    def targets_of(self, table):
        return (
            table[self.y]
            if isinstance(self.y, str)
            else np.column_stack([table[y] for y in self.y])
        )

    def basis(self, alpha):
        return models.as_basis(self.terms, alpha, self.spelling)

    @property
    def functions(self):
        return [f.features for term in self.terms for f in term if f.kind == "Custom"]

    def _started(self, function, rows, **settings):
        X, y, sides = self.batch_of(rows, is_later=False)
        options = {**sides, "missing": "drop" if self.drops else "raise", **settings}
        if self.is_formula:
            left = " + ".join(np.atleast_1d(y))
            right = models.as_formula(self.terms, self.own_alpha, self.spelling, self.has_bar)
            if options.pop("offset"):
                right = f"offset(o) + {right}"
            return function(X, f"{left} ~ {right}", **options)
        return function(X, y, basis=self.basis(self.own_alpha), **options)

    def accumulated(self, rows):
        return self._started(eqk.accumulate, rows)

    def fit(self):
        self.draw.stage = "fit"
        post = self._started(eqk.fit, self.batch == 0, **self.settings)
        for number, step in enumerate(self.steps, 1):
            self.draw.stage = f"step {number}"
            post = step.apply(self, post, self.batch == number)
        self.post, self.betas = post, np.atleast_1d(post.beta)
        self.take_frames()
        ratios = np.reshape(post.alpha, (-1, len(self.betas)))[:, 0] / self.betas[0]
        self.oracle = self.dense(ratios, self.counts * self.table["w"] * self.discounts)
        self.unfaded = unfaded_parts(self.oracle, self.discounts)
        # The bounds differ only if eqk may choose which of some faded coordinates to drop.
        least, most = flat_dof_bounds(self.oracle, self.unfaded)
        flat_dof = np.clip(self.effective_rows - model_of(post).solution.nu, least, most)
        self.nu = self.effective_rows - flat_dof
        self.spare = self.nu - self.unfaded @ self.oracle.penalised_dofs

    def take_frames(self):
        for term, own in zip(self.terms, model_of(self.post).solution.design.terms, strict=True):
            if term[0].kind == "Slopes" and own[0].frame is not None:
                term[0].options["frame"] = own[0].frame

    def of_target(self, j):
        """Return the case of one of several targets."""
        one = copy.copy(self)
        one.y, one.post, one.betas = self.y[j], self.post.target(j), self.betas[[j]]
        one.oracle = one.dense(self.oracle.ratios, self.oracle.weights)
        return one

    # What it should answer.

    def expect_refusal(self, pattern):
        self.refusals.append(pattern)

    def mean_at(self, eta):
        return eta

    def prediction(self, query):
        return query.mean(self.oracle)

    def contrast_scale(self, name):
        """Return the options of a contrast, and the mean and its slope as functions of η."""
        return {}, np.asarray, np.ones_like

    def dense(self, ratios, weights):
        targets = self.targets_of(self.table).reshape(self.n, -1)
        return Oracle(self.terms, self.settings["intercept"], ratios, self.table, targets, weights)

    def is_seen(self, oracle):
        """Return which of the oracle's features are eqk's: those of no level that the rows lack."""
        masks = [[True]]
        for term in self.terms:
            masks.append(np.ones(1, dtype=bool))
            for factor in term:
                own = np.nan_to_num(factor.at(self.table))[oracle.counts].any(axis=0)
                masks[-1] = np.kron(masks[-1], own | (factor.kind != "Categorical"))
            if self.is_formula and all(f.kind == "Categorical" and not f.is_flat for f in term):
                masks[-1] = np.nan_to_num(features_of(term, self.table))[oracle.counts].any(axis=0)
        return np.concatenate(masks)

    def is_determined(self, oracle):
        seen = self.is_seen(oracle)
        return oracle.determines(np.eye(len(seen))[seen]).all()

    @property
    def holds_rows(self):
        return self.form.name == "dual"

    @property
    def forgets(self):
        return any(step.forget < 1 for step in self.steps)

    @property
    def learns_alpha(self):
        return self.own_alpha is None and self.settings["alpha"] is None

    @property
    def residual_df(self):
        return self.spare if self.settings["beta"] is None else np.inf

    @property
    def effective_rows(self):
        return self.discounts[self.counts].sum()

    @property
    def log_weight(self):
        return self.discounts[self.counts] @ np.log(self.table["w"][self.counts])

    @property
    def typical_weight(self):
        return np.exp(self.log_weight / self.effective_rows)

    def shaped(self, values):
        """Drop the last axis, which is that of the targets, if there is one target."""
        return values[..., 0] if isinstance(self.y, str) else values

    def assert_close(self, found, expected, scale=1e-3):
        """Assert the same NaNs, and seven digits of the largest entry, or of `scale` if more.

        Where rounding alone would leave fewer, as in a fit that interpolates, they must be five.
        """
        found, expected = np.asarray(found, dtype=float), np.asarray(expected, dtype=float)
        assert found.shape == expected.shape
        tolerance = np.clip(1e-13 * self.oracle.condition, self.TOLERANCE, 1e-5)
        size = np.abs(expected[np.isfinite(expected)]).max(initial=scale)
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * size)
