"""How often each kind of test and interval misses the truth of a study."""

import warnings
import zlib

import numpy as np
from instrument_studies import INSTRUMENTED
from studies import CLUSTERED, INTERVALS, STUDIES, TESTS, drawn_rows

import eqk

MOST_REJECTED, MOST_MISSED = 0.09, 0.10  # by a 5% test, and by a 95% interval


def part_of(table, rows):
    return {name: column[rows] for name, column in table.items()}


def misses(bounds, truth):
    low, high = np.ravel(bounds)
    return np.nan if np.isnan(low) else float(not low <= truth <= high)


def is_random(column, study):
    return any(text in study.formula for text in (f"re({column})", f"| {column})"))


class Draw:
    """One data set, and its fit."""

    def __init__(self, study, size, rng):
        table = drawn_rows(rng, *study.sizes[size])
        self.truth, table["y"] = study.drawn(rng, table)
        self.study, self.table, self.rows = study, table, part_of(table, slice(-2))
        self.post, self.weights = study.fitted(self.rows)

    def rejects(self, kind):
        """Return NaN where the test does not apply."""
        study, options = self.study, {}
        if (kind in CLUSTERED and not study.clusters) or (kind == "HAC" and study.lags is None):
            return np.nan
        if kind == "CR2" and is_random(study.clusters, study):
            return np.nan
        if kind != "model":
            options = {"X": self.rows, "weights": self.weights, "errors": kind}
        if kind in CLUSTERED:
            options["groups"] = study.clusters
        if kind == "HAC":
            options.update(time="t", lags=study.lags)
        if kind == "two-way":
            options.update(errors="CR1", groups=[study.clusters, "t"])
        p = eqk.infer(self.post, of=study.of, **options).wald().p
        return np.nan if np.isnan(p) else float(p < 0.05)

    def misses(self, kind):
        """Return NaN where the interval is refused."""
        post, place = self.post, -1 if kind == "new level" else -2
        row, target = part_of(self.table, [place]), self.table["y"][place]
        if kind == "new level" and not is_random("g", self.study):
            return np.nan
        if kind in ("conformal", "jackknife+") and (self.study.forgets or self.study.law):
            return np.nan
        if kind == "mean":
            return misses(post.predictive(row).interval(latent=True), self.truth[place])
        if kind == "contrast":
            contrast = post.contrast(row, part_of(self.table, [0]))
            return misses(post.predictive(contrast).interval(), self.truth[place] - self.truth[0])
        if kind == "conformal":
            return misses(eqk.calibrate(post, self.rows).interval(row, 0.95), target)
        if kind == "jackknife+":
            return misses(eqk.jackknife_plus(post, row, self.rows, level=0.95), target)
        return misses(post.predictive(row).interval(), target)


def outcomes(name, size, draws, kinds=(*TESTS, *INTERVALS)):
    """Return, for each kind, whether each draw was wrong; NaN if it got no answer."""
    rng, found = np.random.default_rng(zlib.crc32(f"{name}/{size}".encode())), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", eqk.RankWarning)  # which goes with a NaN
        for _ in range(draws):
            if name in INSTRUMENTED:
                found.append(INSTRUMENTED[name].wrong(rng, size, kinds))
                continue
            draw = Draw(STUDIES[name], size, rng)
            found.append([draw.rejects(k) if k in TESTS else draw.misses(k) for k in kinds])
    return dict(zip(kinds, np.transpose(found), strict=True))
