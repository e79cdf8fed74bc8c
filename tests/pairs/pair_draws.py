"""The seeded choices, and the tables of those that shape a case."""

import sys
import zlib
from typing import NamedTuple

import numpy as np


class Form(NamedTuple):
    name: str  # of the covariance's form
    limits: dict  # that make a tiny model take it
    is_sparse: bool = False


FAST = {"_numerics.moments.gram._SMALL": 0}
STABLE = {"_forms.factored.FactoredProblem._fast": lambda problem, start: None}
BY_LEVEL = {"_forms.choose.LEAST_ELIMINATED": 5}
WIDE = {"_forms.choose.LEAST_WIDE": 1, "_forms.choose.WIDEST_QUICK": 0}
FORMS = {
    "dense, fast": Form("dense", FAST),
    "dense, stable": Form("dense", STABLE),
    "sparse": Form("dense", FAST, is_sparse=True),
    "by level, fast": Form("levels", BY_LEVEL | FAST),
    "by level, stable": Form("levels", BY_LEVEL | STABLE),
    "by level, sparse": Form("levels", BY_LEVEL, is_sparse=True),
    "wide": Form("dual", WIDE),
    "wide, sparse": Form("dual", WIDE, is_sparse=True),
}
SIZES = {  # limits under which a few rows go the way of very many
    "usual": {},
    "tasks": {
        "_engine.local._MOST_ROWS": 13,
        "_engine.local._WORTH_A_THREAD": 0,
        "_sources.streams._SMALL_BYTES": 0,
    },
    "panels": {
        "_matrix.product.PANEL_ENTRIES": 500,
        "_matrix.factor._LEAST_SPARSE": 1,
        "_forms.levels.covariance._MOST_HELD": 0,
        "_influence.candidates.POOL_ROWS": 16,
    },
}
PRIORS = {  # the α of each term, that of `fit`, and β
    "learnt": (None, None, None),
    "noise given": (None, None, 1.5),
    "α given": (None, 0.7, None),
    "both given": (None, 0.7, 1.5),
    "given to each term": (0.4, None, 2.0),
}
WEIGHTS = {
    "none": None,
    "positive": lambda rng, n: rng.uniform(0.5, 2, n),
    "with zeros": lambda rng, n: rng.uniform(0.5, 2, n) * (rng.random(n) > 0.12),
    "small": lambda rng, n: rng.uniform(0.5, 2, n) / 100,
}
HOLES = {  # the columns that lack a few values together
    "none": [],
    "none, but they would be dropped": [[]],
    "numbers": [["x"], ["t", "z"], ["v1"]],
    "levels": [["g"], ["h"]],
    "targets": [["y", "y2"]],
    "everywhere": [["x"], ["g"], ["y", "y2"], ["g", "y", "y2"]],
}
TARGETS = {"one": "y", "two": ["y", "y2"]}


class Draws:
    """Seeded choices. Each depends on its own name, so a new one leaves the others as they were."""

    def __init__(self, seed):
        self._seed, self.made, self.stage = seed, {}, "case"

    def rng(self, name):
        return np.random.default_rng([self._seed, zlib.crc32(f"{self.stage}/{name}".encode())])

    def __call__(self, name, options):
        """Return one of a list, or one of the values of a dict."""
        key = list(options)[self.rng(name).integers(len(options))]
        self.made.setdefault(self.stage, {})[name] = key
        return options[key] if isinstance(options, dict) else key

    def __str__(self):
        return "\n".join(f"{stage}: {made}" for stage, made in self.made.items())


def lower(limits, monkeypatch):
    """Set constants of eqk, also in the modules that have imported them."""
    for path, value in limits.items():
        monkeypatch.setattr(f"eqk.{path}", value)
        if not (name := path.rpartition(".")[2]).startswith("_"):
            for key, module in list(sys.modules.items()):
                if key.startswith("eqk.") and name in vars(module):
                    monkeypatch.setattr(module, name, value)
