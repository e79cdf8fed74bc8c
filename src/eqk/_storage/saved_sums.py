"""The sums over the training rows in a file. They are what `update` needs."""

import numpy as np

from eqk._design.design import Design
from eqk._design.split import Split
from eqk._forms.dual.held import HeldRows, Matrix
from eqk._forms.levels.level_gram import LevelGram, LevelSums
from eqk._forms.levels.level_rows import saved_pattern
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._numerics.csr import checked_csr
from eqk._numerics.moments.gram import Gram
from eqk._numerics.moments.summed import Summed
from eqk._rows.targets import Targets
from eqk._storage.checks import Arrays, Json, UnknownError, finite
from eqk._support.errors import flag, positive, whole


def write(sums: Sums) -> tuple[Json, dict[str, Array]]:
    """Return the sums' JSON and arrays."""
    entry, arrays = _without_shortfall(sums)
    if sums.shortfall is not None:
        entry["has_shortfall"], arrays["shortfall"] = True, sums.shortfall
    return entry, arrays


def _without_shortfall(sums: Sums) -> tuple[Json, dict[str, Array]]:
    gram = sums.gram.rest if isinstance(sums.gram, LevelGram) else sums.gram
    entry: Json = {
        "form": "dense",
        "targets": write_targets(sums.targets),
        "drop": sums.drop,
        "lacks_targets": bool(sums.lacks_targets),
        "n_dropped": sums.n_dropped,
        "weights_column": sums.weights_column,
        "count": int(gram.count),
        "effective": float(gram.effective),
        "is_discounted": gram.is_discounted,
        "log_weight": float(gram.log_weight),
    }
    if isinstance(gram, HeldRows):
        entry.update(form="rows", is_sparse=not isinstance(gram.features, np.ndarray))
        return entry, _arrays_of_rows(gram)
    assert isinstance(gram, Gram)
    entry["has_lo"] = gram.lo is not None
    arrays = {"shift": gram.shift, "hi": gram.hi, "rounded": gram.rounded, "extent": gram.extent}
    if gram.lo is not None:
        arrays["lo"] = gram.lo
    if isinstance(by_level := sums.gram, LevelGram):
        has_lo = by_level.lo is not None
        entry.update(form="levels", column=by_level.split.column, levels_have_lo=has_lo)
        arrays.update(starts=by_level.starts, columns=by_level.columns.astype(np.int64))
        arrays.update(table_hi=by_level.hi.table, values_hi=by_level.hi.values)
        if by_level.lo is not None:
            arrays.update(table_lo=by_level.lo.table, values_lo=by_level.lo.values)
    return entry, arrays


def read(entry: Json, arrays: Arrays, design: Design) -> Sums:
    """Undo `write`."""
    if entry["form"] not in ("dense", "levels", "rows"):
        raise UnknownError(f"sums in the form {entry['form']!r}")
    targets = read_targets(entry["targets"])
    dropped, shortfall = entry.get("n_dropped"), None
    if flag("has_shortfall", entry.get("has_shortfall", False)):
        shortfall = arrays.floats("shortfall", design.layout.depth)
    gram: Summed
    if entry["form"] == "dense":
        gram = _gram(entry, arrays, design.layout.depth, targets.count)
    elif entry["form"] == "rows":
        gram = _held_rows(entry, arrays, design.width, targets.count)
    else:
        gram = _level_gram(entry, arrays, Split(design, entry["column"]), targets.count)
    return Sums(
        design=design,
        gram=gram,
        drop=flag("drop", entry["drop"]),
        lacks_targets=flag("lacks_targets", entry["lacks_targets"]),
        weights_column=None if entry["weights_column"] is None else str(entry["weights_column"]),
        targets=targets,
        n_dropped=None if dropped is None else whole("n_dropped", dropped, least=0),
        shortfall=shortfall,
        has_weights=entry["weights_column"] is not None or not gram.has_unit_weights,
    )


def write_targets(targets: Targets) -> Json:
    """Return what y was, as JSON."""
    return {
        "count": targets.count,
        "has_axis": targets.has_axis,
        "names": targets.names,
        "by_name": targets.by_name,
        "derived": sorted(targets.derived),
    }


def read_targets(entry: Json) -> Targets:
    """Undo `write_targets`."""
    count, has_axis = whole("count", entry["count"]), flag("has_axis", entry["has_axis"])
    names = None if entry["names"] is None else tuple(map(str, entry["names"]))
    by_name = flag("by_name", entry["by_name"])
    if count > 1 and not has_axis:
        raise ValueError("its several targets have no axis")
    if (by_name or names is not None) and len(names or ()) != count:
        raise ValueError("it does not have one name for each target")
    derived = frozenset(map(str, entry.get("derived", ())))
    return Targets(count=count, has_axis=has_axis, names=names, by_name=by_name, derived=derived)


def _gram(entry: Json, arrays: Arrays, depth: int, n_targets: int) -> Gram:
    order = depth + n_targets
    effective = positive("effective", entry["effective"], or_zero=True)
    return Gram(
        shift=arrays.floats("shift", order),
        hi=arrays.floats("hi", order, depth + 1),
        lo=arrays.floats("lo", order, depth + 1) if flag("has_lo", entry["has_lo"]) else None,
        rounded=arrays.floats("rounded", order),
        extent=arrays.floats("extent", order),
        count=whole("count", entry["count"], least=0),
        log_weight=finite("log_weight", entry["log_weight"]),
        discounted_count=effective if flag("is_discounted", entry["is_discounted"]) else None,
    )


def _level_gram(entry: Json, arrays: Arrays, split: Split, n_targets: int) -> LevelGram:
    rest = _gram(entry, arrays, split.rest.layout.depth, n_targets)
    levels, slots, n_sparse = len(split.levels), split.n_slots, int(split.are_sparse.sum())
    starts, columns = saved_pattern(arrays, levels, n_sparse)

    def part(name: str) -> LevelSums:
        table = arrays.floats(f"table_{name}", levels, slots, len(rest.shift) - n_sparse + slots)
        return LevelSums(table, arrays.floats(f"values_{name}", slots, len(columns)))

    lo = part("lo") if flag("levels_have_lo", entry["levels_have_lo"]) else None
    return LevelGram(split, rest, part("hi"), lo, starts, columns)


def _arrays_of_rows(rows: HeldRows) -> dict[str, Array]:
    arrays = {"shift": rows.shift, "targets": rows.targets, "weights": rows.weights}
    if isinstance(features := rows.features, np.ndarray):
        return {**arrays, "features": features}
    starts, columns = features.indptr.astype(np.int64), features.indices.astype(np.int64)
    return {**arrays, "starts": starts, "columns": columns, "values": features.data}


def _held_rows(entry: Json, arrays: Arrays, width: int, n_targets: int) -> HeldRows:
    count = whole("count", entry["count"])
    weights, effective = arrays.floats("weights", count), positive("effective", entry["effective"])
    if (weights < 0).any():
        raise ValueError("a row has a negative weight")
    features: Matrix
    if flag("is_sparse", entry["is_sparse"]):
        starts, columns = saved_pattern(arrays, count, width)
        values = arrays.floats("values", len(columns))
        features = checked_csr(values, columns, starts, width)
    else:
        features = arrays.floats("features", count, width)
    return HeldRows(
        features=features,
        targets=arrays.floats("targets", count, n_targets),
        weights=weights,
        shift=arrays.floats("shift", 1 + width + n_targets),
        count=count,
        log_weight=finite("log_weight", entry["log_weight"]),
        discounted_count=effective if flag("is_discounted", entry["is_discounted"]) else None,
    )
