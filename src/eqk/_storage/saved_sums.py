"""The sums over the training rows in a file. They are what `update` needs."""

from eqk._design.design import Design
from eqk._forms.choose import FORMS
from eqk._forms.saved import Arrays, Json
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._rows.targets import Targets
from eqk._storage.checks import UnknownError
from eqk._support.errors import flag, whole


def write(sums: Sums) -> tuple[Json, dict[str, Array]]:
    """Return the sums' JSON and arrays."""
    gram, (own, arrays) = sums.gram, sums.saved()
    entry: Json = {
        "form": sums.form,
        "targets": write_targets(sums.targets),
        "drop": sums.drop,
        "lacks_targets": bool(sums.lacks_targets),
        "n_dropped": sums.n_dropped,
        "weights_column": sums.weights_column,
        "count": int(gram.count),
        "effective": float(gram.effective),
        "is_discounted": gram.is_discounted,
        "log_weight": float(gram.log_weight),
        **own,
    }
    if sums.shortfall is not None:
        entry["has_shortfall"], arrays["shortfall"] = True, sums.shortfall
    return entry, arrays


def read(entry: Json, arrays: Arrays, design: Design) -> Sums:
    """Undo `write`."""
    kind = {form.sums.form: form.sums for form in FORMS}.get(entry["form"])
    if kind is None:
        raise UnknownError(f"sums in the form {entry['form']!r}")
    targets = read_targets(entry["targets"])
    dropped, shortfall = entry.get("n_dropped"), None
    if flag("has_shortfall", entry.get("has_shortfall", False)):
        shortfall = arrays.floats("shortfall", design.layout.depth)
    gram = kind.read_gram(entry, arrays, design, targets.count)
    return kind(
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
