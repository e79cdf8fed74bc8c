"""One formula, fitted in each of the forms."""

import numpy as np

import eqk
from eqk._posterior.posterior import model_of


class Form:
    """For wide rows, a table gains many columns whose prior leaves them no effect."""

    def __init__(self, name):
        self.name = name

    def rows(self, table):
        if self.name != "dual":
            return table
        count = len(next(iter(table.values())))
        return {**table, "wide": np.random.default_rng(count).normal(size=(count, 700))}

    def formula(self, text):
        return text.replace("~", "~ Linear(wide, alpha=1e18) +") if self.name == "dual" else text

    def fit(self, table, text, **options):
        post = eqk.fit(self.rows(table), self.formula(text), **options)
        assert model_of(post).solution.covariance.form == self.name
        return post


def dummies(codes):
    return 1.0 * (codes[:, None] == np.unique(codes))


def term_dofs(post):
    """Return those of the categories and the smooths."""
    solution = model_of(post).solution
    return [
        solution.term_dofs[p.place] for p in solution.design.parts if p.categories or p.is_smooth
    ]
