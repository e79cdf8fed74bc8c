"""Sums that are the rows themselves."""

from dataclasses import dataclass, replace

import numpy as np

from eqk._design.design import Design
from eqk._design.unions import union
from eqk._forms.dense.room import MATRICES_HELD
from eqk._forms.dual.held import HeldRows, Matrix, stacked
from eqk._forms.saved import Arrays, Json, read_counts, saved_pattern
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._numerics.csr import checked_csr
from eqk._support.errors import flag, whole
from eqk._support.machine import in_units, require_memory

_BYTES_AN_ENTRY = 36  # of sparse rows, while they are put together
_BYTES_A_FEATURE = 400  # for the vectors beside held rows


def require_held_room(design: Design, n_rows: int, *, has_kernels: bool = True) -> None:
    """Refuse rows that cannot be held, along with any N×N matrices."""
    entries = design.nonzeros if design.sparse else design.width
    if not has_kernels:
        size = _BYTES_AN_ENTRY * n_rows * entries + _BYTES_A_FEATURE * design.width
        what = f"The {n_rows:,} rows of {design.width:,} sparse features, which a fit must hold,"
        return require_memory(size, what, "Either the rows or the features must be fewer.")
    require_memory(
        8 * n_rows * (entries + MATRICES_HELD * n_rows) + _BYTES_A_FEATURE * design.width,
        f"A model of {n_rows:,} rows and {design.width:,} features needs the rows and "
        f"{MATRICES_HELD} N×N matrices of {in_units(8 * n_rows**2)} each, which",
        "Either the rows or the features must be fewer.",
    )


@dataclass(frozen=True, eq=False)
class HeldSums(Sums):
    """Wide rows, which take less room than their Gram matrix."""

    form = "rows"
    gram: HeldRows

    def route(self, stable: bool) -> str:
        return "dual (N×N); the model and its file hold the training rows"

    def saved(self) -> tuple[Json, dict[str, Array]]:
        rows = self.gram
        arrays = {"shift": rows.shift, "targets": rows.targets, "weights": rows.weights}
        if isinstance(features := rows.features, np.ndarray):
            return {"is_sparse": False}, arrays | {"features": features}
        starts, columns = features.indptr.astype(np.int64), features.indices.astype(np.int64)
        arrays.update(starts=starts, columns=columns, values=features.data)
        return {"is_sparse": True}, arrays

    @staticmethod
    def read_gram(entry: Json, saved: Arrays, design: Design, n_targets: int) -> HeldRows:
        count, width = whole("count", entry["count"]), design.width
        if ((weights := saved.floats("weights", count)) < 0).any():
            raise ValueError("a row has a negative weight")
        features: Matrix
        if flag("is_sparse", entry["is_sparse"]):
            starts, columns = saved_pattern(saved, count, width)
            features = checked_csr(saved.floats("values", len(columns)), columns, starts, width)
        else:
            features = saved.floats("features", count, width)
        targets = saved.floats("targets", count, n_targets)
        shift = saved.floats("shift", 1 + width + n_targets)
        return HeldRows(features, targets, weights, shift, **read_counts(entry))


def held_together(parts: list[HeldSums], name: str, joint: Array | None = None) -> HeldSums:
    """Return several sets of held rows as one. Their features may already lie in a `joint`."""
    total, spelled = parts[0], parts[:1]
    for part in parts[1:]:
        spelled.append(part.spelled_as(total.design, name))
        total = total.joined(part, union(total.design, spelled[-1].design), total.gram)
    design, rows = total.design, []
    for part in spelled:
        if part.design is design:
            rows.append(part.gram)
        else:
            every, places = np.arange(part.gram.depth), part.design.places_in(design)
            rows.append(part.gram.moved(every, places, design.layout.depth))
    if joint is None:
        return replace(total, gram=stacked(rows).centred(design))
    targets, weights = np.vstack([r.targets for r in rows]), np.hstack([r.weights for r in rows])
    return replace(total, gram=HeldRows.of(joint, targets, weights).centred(design))
