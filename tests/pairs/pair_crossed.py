"""Cases in the forms that keep a sparse block, with categories that may be nested or fall apart."""

import numpy as np
import pair_models as models
from pair_cases import Case
from pair_draws import BY_LEVEL, FAST, STABLE, Form
from pair_family_cases import FamilyCase


def every_axis(solver, count):
    """Return probes that leave no error in a trace."""
    return np.eye(len(solver.penalty), count) * np.sqrt(count)


CROSSED = {"_forms.choose.LEAST_CROSSED": 1}
HELD = {f"_forms.choose.{name}": 0 for name in ("LEAST_ITERATED", "WIDEST_QUICK")}
HELD["_forms.choose.MATRICES_HELD"] = 1000
EXACT_TRACES = {
    "_numerics.elimination.iterative.IterativeSolver._signs": every_axis,
    "_numerics.elimination.iterative._PROBE_TOLERANCE": 1e-10,
    "_numerics.elimination.gradients.ROUGH": 1e-10,
    "_evidence.climb._ROUGH_STEP": 5e-5,
    "_evidence.climb._ROUGH_GAIN": 1e-10,
}
ITERATED = {"_numerics.elimination.matrices.LARGEST_QUICK_CORE": 0} | EXACT_TRACES
FORMS = {
    "crossed, fast": Form("crossed", CROSSED | FAST),
    "crossed, stable": Form("crossed", CROSSED | STABLE),
    "crossed, sparse": Form("crossed", CROSSED, is_sparse=True),
    "crossed, after other forms": Form("crossed", BY_LEVEL | {"_forms.choose.LEAST_CROSSED": 3}),
    "iterated, fast": Form("crossed", CROSSED | ITERATED | FAST),
    "iterated, stable": Form("crossed", CROSSED | ITERATED | STABLE),
    "sparse rows": Form("crossed", HELD | EXACT_TRACES, is_sparse=True),
}
LIMITS = {
    "_forms.crossed.problem.LEAST_APART": [1, 1, 4],  # which leaves h to the rest
    "_forms.crossed.joining._MOST_WAITING": [0, 1 << 27],
    "_numerics.elimination.graph.LEAST_CORE": [0, 3, 200],
    "_numerics.elimination.solver.FEW_ROWS": [0, 16, 1000],
}
LAYOUTS = {  # h and k, from the three as they fell at random
    "at random": lambda g, h, k: (h, k),
    "g within h": lambda g, h, k: (g % 3, k),
    "k within h": lambda g, h, k: (k % 3, k),
    "two parts": lambda g, h, k: (np.where(g < 3, 0, 1 + h % 2), k % 2 + 2 * (g < 3)),
    "parts that differ": lambda g, h, k: (np.where(g < 5, h % 2, 2), k % 2 + 2 * (g % 2)),
    "a chain": lambda g, h, k: (h, (g + k % 2) // 2 % 4),
    "k follows from both": lambda g, h, k: (h % 2 + (g == 6), g % 3 + h % 2 + (g == 6)),
}
THIRD_CATEGORIES = {
    "none": [],
    "random": [(models.category("k"),)],
    "flat": [(models.category("k", is_flat=True),)],
    "flat, again": [(models.category("k", is_flat=True),)],
}


class Crossed:
    """What such a case draws differently."""

    FORMS = FORMS

    def __init__(self, draw, folder):
        limits = {path: draw(path.rpartition(".")[2], own) for path, own in LIMITS.items()}
        super().__init__(draw, folder)
        n_features = self.is_seen(self.dense(self._ones, 1.0 * self.counts)).sum()
        self.limits |= limits | {"_numerics.elimination.iterative._MOST_PROBES": int(n_features)}

    def _draw_model(self, rng):
        super()._draw_model(rng)
        self.terms = sorted(self.terms + self.draw("k", THIRD_CATEGORIES), key=len)
        table = self.table
        table["h"], table["k"] = self.draw("layout", LAYOUTS)(*(table[c] for c in "ghk"))

    def _suits_the_form(self):
        has_both = "g" in self.read and not self.read.isdisjoint("hk")
        has_all_of_h = len(set(self.table["h"][self.counts])) == 3  # as queries suppose
        return (has_both or self.holds_rows) and has_all_of_h and super()._suits_the_form()

    @property
    def holds_rows(self):
        return HELD.items() <= self.limits.items()


class CrossedCase(Crossed, Case):
    BACK_ENDS = *["compiled"] * 3, "numpy"


class CrossedFamilyCase(Crossed, FamilyCase):
    pass
