"""The models in tests/data/format-3, which release 0.2.0 saved.

tools/save_released.py runs this file on the release that wrote them, so it may use only what that
release has. A case must never change.
"""

import format_2_cases as earlier
import numpy as np
from saved_cases import Case
from saved_rows import numbers
from scipy import sparse

from eqk.basis import Categorical, Linear
from eqk.family import Binomial, NegativeBinomial

REPEATED = """
    linear dropped_rows dependent sparse levels_mixed wide wide_sparse targets_named forgetting
    by_level_discounted spline_skewed zoned_cyclic pandas_levels derived_odd_names formula
    formula_levels
"""


def outcomes(start, stop):
    """Return a table with targets for each family. Where `rare` holds, no row has a yes."""
    table, i = earlier.frame(start, stop), np.arange(start, stop)
    chance = (i * i * 17 + i * 5) % 89 / 89
    eta = table["a"] - table["c"] + np.sin(table["firm"])
    yes = chance < 1 / (1 + np.exp(-eta))
    return table.assign(
        yes=yes,
        answer=np.where(yes, "won", "lost"),
        count=np.floor(-table["p"] * np.exp(eta) * np.log1p(-chance)),
        rare=~yes & (i % 6 == 0),
        sloped=table["y"] + 3 * np.sin(table["firm"]) + 4 * np.cos(table["firm"]) * table["a"],
    )


def of_formula(formula, weights=None, count=120, **options):
    def rows(start, stop):
        return outcomes(start, stop), None, weights

    return Case(rows, options, count=count, formula=formula)


def two_ids(start, stop):
    (X, y, _), i = numbers(start, stop), np.arange(start, stop)
    first, second = i % 1100, (i + i // 1100) % 1100 % 1050
    return np.column_stack([X[:, 0], first, second]), y + np.sin(first) + np.cos(second), None


def documents(start, stop):
    i = np.arange(start, stop)
    words = np.column_stack([i % 5, 5 + i * 7 % 3995])
    X = sparse.csr_array(
        (np.ones(words.size), words.ravel(), 2 * np.arange(len(i) + 1)), shape=(len(i), 4000)
    )
    return X, numbers(start, stop)[1] + np.sin(words).sum(axis=1), None


CASES = {
    **{name: earlier.CASES[name] for name in REPEATED.split()},
    # Forms
    "two_ids": Case(
        two_ids,
        {"basis": Linear(0, alpha=0) + Categorical(1) + Categorical(2), "alpha": 2.0, "beta": 0.5},
        count=2400,
    ),
    "documents": Case(documents, {"alpha": 2.0, "beta": 0.5}, count=4000),
    # Formulas
    "computed": of_formula('I(y / p) ~ I(a * b + 1) + I(shop == "north") + poly(c, 3)'),
    "offset": of_formula("y ~ a + s(c, size=6) + offset(log(p))"),
    "correlated_slopes": of_formula("sloped ~ a + (a | firm)"),
    "tensor": of_formula("y ~ te(b, c, k=4)", alpha=0.5),
    # Families
    "logit": of_formula("answer ~ a + s(c, size=6) + re(firm)", family="binomial"),
    "probit": of_formula("yes ~ a + c", "p", family=Binomial(link="probit")),
    "separated": of_formula("yes ~ a + c + rare", family="binomial"),
    "poisson": of_formula("count ~ a + c + offset(log(p)) | firm", family="poisson"),
    "poisson_by_level": of_formula("count ~ a + c + re(unit)", count=1000, family="poisson"),
    "negative_binomial": of_formula("count ~ a + c", family="negative_binomial"),
    "given_theta": of_formula("count ~ a + c", family=NegativeBinomial(theta=2.0)),
    "gamma": of_formula("y ~ a + s(c, size=6)", family="gamma"),
}
