"""Simulated studies of `two_stage`, in which x is endogenous and truly has no effect."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import eqk

SIZES = {"small": (20, 6), "large": (80, 15)}
ERRORS = {
    "model": {"errors": "model"},
    "HC1": {},
    "CR1": {"groups": "g"},
    "two-way": {"groups": ["g", "t"]},
}


def by_row(rng, rows):
    return rng.normal(size=len(rows["g"]))


def by_group(rng, rows):
    return rng.normal(size=rows["g"].max() + 1)[rows["g"]]


def partly_by_group(rng, rows):
    return (by_row(rng, rows) + by_group(rng, rows)) / np.sqrt(2)


def uneven(rng, rows):
    return by_row(rng, rows) * (0.5 + np.abs(rows["z"]))


def by_weight(rng, rows):
    return by_row(rng, rows) / np.sqrt(rows["w"])


class Instrumented(NamedTuple):
    """The noises of x and of y have a correlation of a half."""

    formula: str
    noise: Callable = by_row
    instrument: Callable = by_row
    strength: float = 1.0
    unfit: tuple = ()
    weights: str | None = None
    sizes: dict = SIZES

    def drawn(self, rng, size):
        groups, periods = self.sizes[size]
        g, t = np.divmod(np.arange(groups * periods), periods)
        rows = {"g": g, "t": t, "w": np.exp(rng.normal(size=len(g)) / 2)}
        rows |= {name: self.instrument(rng, rows) for name in ("z", "z2", "z3")}
        shared, of_x, of_y = (self.noise(rng, rows) for _ in range(3))
        effect = by_group(rng, rows) if "| g" in self.formula else 0
        moved = self.strength * (rows["z"] + rows["z2"] * ("z2" in self.formula))
        rows |= {"x": moved + effect + (shared + of_x) / np.sqrt(2), "u": by_row(rng, rows)}
        return rows | {"y": rows["u"] + effect + (shared + of_y) / np.sqrt(2)}

    def wrong(self, rng, size, kinds):
        """Return whether each kind of test rejects in one data set; NaN for any other kind."""
        rows, found = self.drawn(rng, size), dict.fromkeys(kinds, np.nan)
        for kind in ERRORS.keys() & kinds:
            est = eqk.two_stage(rows, self.formula, of="x", weights=self.weights, **ERRORS[kind])
            found[kind] = np.nan if np.isnan(est["x"].p) else float(est["x"].p < 0.05)
        return list(found.values())


ONE = "y ~ u | x ~ z"
INSTRUMENTED = {
    "Two stages": Instrumented(ONE),
    "Two stages, uneven noise": Instrumented(ONE, uneven, unfit=("model",)),
    "Two stages, three instruments and fixed effects": Instrumented(
        "y ~ u | g | x ~ z + z2 + z3", strength=0.7
    ),
    "Two stages, weights": Instrumented(ONE, by_weight, weights="w"),
    "Two stages, an instrument of the groups": Instrumented(
        ONE, partly_by_group, by_group, unfit=("model", "HC1")
    ),
}
