"""Simulated studies whose truth is known. `make calibration` runs them all at length."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from instrument_studies import INSTRUMENTED
from scipy.signal import lfilter
from scipy.special import expit, ndtr

import eqk

SIZES = {"small": (20, 6), "large": (80, 15)}  # groups, and rows in each
FEWEST_CLUSTERS = 15  # in each way, for clustered errors to be held to their level
NIGHTS, FORGET = 5, 0.7

ROBUST = ("HC1", "HC2", "HC3")
CLUSTERED = ("CR1", "CR2", "CR3", "two-way")
TESTS = ("model", *ROBUST, *CLUSTERED, "HAC")
INTERVALS = ("new row", "mean", "new level", "contrast", "conformal", "jackknife+")


def drawn_rows(rng, groups, size):
    """Return a balanced panel, and then a further row in one of its groups and one in a new one."""
    g, t = np.divmod(np.arange(groups * size), size)
    g, t = np.append(g, [rng.integers(groups), groups]), np.append(t, rng.integers(size, size=2))
    x, (u, v) = rng.normal(size=len(g)), rng.random((2, len(g)))
    treated, night = 1.0 * (g % 2), g * NIGHTS // (groups + 1)
    table = {"g": g, "t": t, "x": x, "u": u, "v": v, "treated": treated, "night": night}
    table["z"] = rng.random(groups + 1)[g]
    return table | {"part": 2 * g + t % 2, "w": np.exp(rng.normal(size=len(g)) / 2)}


def effect(rng, codes, std=1.0):
    return std * rng.normal(size=codes.max() + 1)[codes]


def groups(rng, rows):
    return effect(rng, rows["g"])


def crossed(rng, rows):
    return groups(rng, rows) + effect(rng, rows["t"], 0.5)


def nested(rng, rows):
    return groups(rng, rows) + effect(rng, rows["part"], 0.7)


def slopes(rng, rows):
    return groups(rng, rows) + rows["x"] * effect(rng, rows["g"], 0.5)


def correlated(rng, rows):
    return slopes(rng, rows) + effect(rng, rows["g"], 0.5) * (1 + rows["x"])


def wave(rng, rows):
    return np.sin(6 * rows["u"])


def walk(rng, rows, step=0.05):
    """Draw a curve from a spline's prior, and put the further rows a fifth of its range beyond."""
    rows["u"][-2:], grid = 1.2, np.linspace(0, 1.2, 241)
    return np.interp(rows["u"], grid, np.cumsum(np.cumsum(rng.normal(size=len(grid)))) * step)


def faint_walk(rng, rows):
    return walk(rng, rows, 0.005)


def rates(rng, rows):
    rows["g"][[0, -2]] = 0, 4  # so that the contrast is between the first arm and the last
    return 0.04 + 0.01 * rows["g"]


def nothing(rng, rows):
    return np.zeros(len(rows["g"]))


def even(rng, rows):
    return rng.normal(size=len(rows["g"]))


def by_weight(rng, rows):
    return even(rng, rows) / np.sqrt(rows["w"])


def uneven(rng, rows):
    return even(rng, rows) * (0.5 + np.abs(rows["x"]))


def clicks(rng, rows):
    rate = 0.04 + 0.01 * rows["g"]
    return (rng.random(len(rate)) < rate) - rate


def shared(rng, rows):
    return even(rng, rows) + groups(rng, rows)


def persistent(rng, count):
    """Return a series of variance 1, in which neighbours have a correlation of a half."""
    shocks = rng.normal(size=count + 30) * np.sqrt(0.75)
    return lfilter([1], [1, -0.5], shocks)[30:]


def drifting(rng, rows):
    """Give x and the noise each a persistent part, which the rows of a period share."""
    x, noise = (persistent(rng, rows["t"].max() + 1)[rows["t"]] for _ in range(2))
    is_panel = rows["g"][-3] > 0
    rows["x"] = x + is_panel * rows["x"]
    return noise + is_panel * even(rng, rows)


def few_treated(rng, rows):
    rows["treated"] = 1.0 * (rows["g"] < 4)
    return shared(rng, rows)


class Law(NamedTuple):
    """The family that is fitted, the mean at a signal, and a way to draw targets about means."""

    family: object
    mean: Callable
    drawn: Callable


def coins(rng, mean):
    return 1.0 * (rng.random(len(mean)) < mean)


def amounts(rng, mean):
    return rng.gamma(2, mean / 2)


def counts(rng, mean):
    return rng.poisson(mean)


def overdispersed(rng, mean):
    return rng.poisson(amounts(rng, mean))


LOGIT = Law("binomial", expit, coins)
PROBIT = Law(eqk.family.Binomial(link="probit"), ndtr, coins)
POISSON = Law("poisson", np.exp, counts)


def rising(rng, rows):
    return 0.5 + rows["u"]


class Study(NamedTuple):
    """`of` is truly 0. A method that is `unfit` does not have its own assumptions met."""

    formula: str
    of: str
    signal: Callable = nothing
    noise: Callable = even
    unfit: tuple = ()
    clusters: str | None = "g"
    lags: int | None = None  # for HAC errors, which are otherwise not tried
    weights: str | None = None
    forgets: bool = False
    sizes: dict = SIZES
    law: Law | None = None  # in the place of Gaussian noise

    def drawn(self, rng, rows):
        """Return each row's true mean, and its target."""
        signal = self.signal(rng, rows)
        if self.law is None:
            return signal, signal + self.noise(rng, rows)
        return (mean := self.law.mean(signal)), self.law.drawn(rng, mean)

    def fitted(self, rows):
        """Return the posterior, and the weights that its training rows then have."""
        if not self.forgets:
            family = self.law.family if self.law else "gaussian"
            return eqk.fit(rows, self.formula, weights=self.weights, family=family), self.weights
        total = None
        for night in range(NIGHTS):
            batch = {name: column[rows["night"] == night] for name, column in rows.items()}
            new = eqk.accumulate(batch, self.formula)
            total = new if total is None else FORGET * total + new
        return eqk.fit(total), FORGET ** (NIGHTS - 1.0 - rows["night"])


MIXED = "y ~ treated + re(g)"
SMALL = {"small": SIZES["small"]}
OF_THE_MODEL = ("model", "new row", "mean", "contrast")
STUDIES = {
    "No effects": Study("y ~ x", "x"),
    "Eight rows": Study("y ~ x", "x", unfit=ROBUST, sizes={"tiny": (4, 2)}),
    "Uneven noise": Study("y ~ x", "x", noise=uneven, unfit=OF_THE_MODEL),
    "Noise shared in groups": Study(
        "y ~ treated", "treated", noise=shared, unfit=(*OF_THE_MODEL, *ROBUST)
    ),
    "Four treated groups": Study(
        "y ~ treated",
        "treated",
        noise=few_treated,
        unfit=(*OF_THE_MODEL, *ROBUST, "CR1", "two-way"),
        sizes=SMALL,
    ),
    "A persistent series": Study(
        "y ~ x",
        "x",
        noise=drifting,
        unfit=("model", *ROBUST, *INTERVALS),
        clusters=None,
        lags=8,
        sizes={"long": (1, 500)},
    ),
    "Persistent shocks to a panel": Study(
        "y ~ x | g",
        "x",
        groups,
        drifting,
        unfit=("model", *ROBUST, *CLUSTERED, *INTERVALS),
        lags=6,
        sizes={"long": (10, 200)},
    ),
    "Fixed effects": Study("y ~ x | g + t", "x", crossed),
    "Random effects": Study(MIXED, "treated", groups),
    "Random effects of no variance": Study(MIXED, "treated"),
    "Six random effects": Study(MIXED, "treated", groups, sizes={"tiny": (6, 8)}),
    "Five arms": Study(
        "y ~ x + re(g)",
        "x",
        rates,
        clicks,
        unfit=("new row", "mean", "new level"),
        sizes={"tiny": (5, 100)},
    ),
    "Nested": Study(f"{MIXED} + re(part)", "treated", nested),
    "Nested, in the inner clusters": Study(
        f"{MIXED} + re(part)", "treated", nested, clusters="part"
    ),
    "Crossed": Study(f"{MIXED} + re(t)", "treated", crossed),
    "Random slopes": Study("y ~ x + re(g) + x:re(g)", "x", slopes),
    "Correlated slopes": Study("y ~ x + (x | g)", "x", correlated),
    "A slope beside a smooth": Study("y ~ x + s(u)", "x", wave),
    "A smooth": Study("y ~ s(u) + s(v)", "v", wave),
    "A smooth beside random effects": Study("y ~ s(v) + re(g)", "v", groups),
    "A smooth of the groups' own column": Study(
        "y ~ s(z, size=8) + re(g)", "z", groups, unfit=("CR1",), sizes=SMALL
    ),
    "Beyond a smooth's range": Study("y ~ x + s(u)", "x", walk, unfit=("conformal", "jackknife+")),
    "Beyond a curve too faint to learn α from": Study(
        "y ~ x + s(u)", "x", faint_walk, unfit=INTERVALS, sizes=SMALL
    ),
    "Weights": Study("y ~ x | g", "x", groups, by_weight, weights="w"),
    "Weights and random effects": Study(MIXED, "treated", groups, by_weight, weights="w"),
    "Forgetting and fixed effects": Study("y ~ x | g", "x", groups, forgets=True),
    "Forgetting and random effects": Study(MIXED, "treated", groups, forgets=True),
    "Probit and a smooth": Study("y ~ u + s(v)", "v", rising, sizes=SMALL, law=PROBIT),
    "Logit and random effects": Study(MIXED, "treated", groups, sizes=SMALL, law=LOGIT),
    "Poisson and six random effects": Study(
        MIXED, "treated", groups, sizes={"tiny": (6, 8)}, law=POISSON
    ),
    "Poisson and fixed effects": Study("y ~ x | g + t", "x", crossed, sizes=SMALL, law=POISSON),
    "Poisson, overdispersed": Study(
        "y ~ x + u",
        "x",
        rising,
        unfit=OF_THE_MODEL,
        sizes=SMALL,
        law=POISSON._replace(drawn=overdispersed),
    ),
    "Negative binomial": Study(
        "y ~ x + u", "x", rising, sizes=SMALL, law=Law("negative_binomial", np.exp, overdispersed)
    ),
    "Gamma, a slope beside a smooth": Study(
        "y ~ x + s(u)", "x", wave, sizes=SMALL, law=Law("gamma", np.exp, amounts)
    ),
}
STUDIES |= INSTRUMENTED
