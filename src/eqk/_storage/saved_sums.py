"""The sums over the training rows in a file. They are what `update` needs."""

from dataclasses import replace

from eqk._design.design import Design
from eqk._design.response import Response
from eqk._forms.choose import FORMS
from eqk._forms.saved import Arrays, Json
from eqk._forms.sums import Sums
from eqk._numerics.block import Array
from eqk._rows.targets import Targets
from eqk._storage.archive import UnknownError
from eqk._storage.saved_family import with_mode, write_mode
from eqk._support.errors import flag, whole


def write(sums: Sums) -> tuple[Json, dict[str, Array]]:
    """Return the sums' JSON and arrays."""
    gram, (own, arrays) = sums.gram, sums.saved()
    entry: Json = {
        "form": sums.form,
        **write_response(sums.response),
        "drop": sums.drop,
        "n_dropped": sums.n_dropped,
        "count": int(gram.count),
        "effective": float(gram.effective),
        "is_discounted": gram.is_discounted,
        "log_weight": float(gram.log_weight),
        **own,
    }
    if sums.shortfall is not None:
        entry["has_shortfall"], arrays["shortfall"] = True, sums.shortfall
    if sums.mode is not None:
        entry["family"], of_mode = write_mode(sums, sums.mode)
        arrays |= of_mode
    return entry, arrays


def read(entry: Json, arrays: Arrays, design: Design) -> Sums:
    """Undo `write`."""
    kind = {form.sums.form: form.sums for form in FORMS}.get(entry["form"])
    if kind is None:
        raise UnknownError(f"sums in the form {entry['form']!r}")
    response = read_response(entry)
    dropped, shortfall = entry.get("n_dropped"), None
    if flag("has_shortfall", entry.get("has_shortfall", False)):
        shortfall = arrays.floats("shortfall", design.layout.depth)
    gram = kind.read_gram(entry, arrays, design, response.targets.count)
    response = replace(response, has_weights=response.has_weights or not gram.has_unit_weights)
    dropped = None if dropped is None else whole("n_dropped", dropped, least=0)
    sums = kind(design, gram, response, flag("drop", entry["drop"]), dropped, shortfall)
    return with_mode(sums, entry["family"], arrays) if "family" in entry else sums


def write_response(response: Response) -> Json:
    """Return what y, the weights and the offset were, as JSON."""
    targets = vars(response.targets) | {"derived": sorted(response.targets.derived)}
    entry = {
        "targets": targets,
        "lacks_targets": response.lacks_targets,
        "weights_column": response.weights_column,
    }
    if response.has_offset:
        entry["offset_column"] = response.offset_column
    return entry


def read_response(entry: Json) -> Response:
    """Undo `write_response`."""
    weights, offset = entry["weights_column"], entry.get("offset_column")
    return Response(
        targets=_read_targets(entry["targets"]),
        has_weights=weights is not None,
        weights_column=None if weights is None else str(weights),
        has_offset="offset_column" in entry,
        offset_column=None if offset is None else str(offset),
        lacks_targets=flag("lacks_targets", entry["lacks_targets"]),
    )


def _read_targets(entry: Json) -> Targets:
    count, has_axis = whole("count", entry["count"]), flag("has_axis", entry["has_axis"])
    names = None if entry["names"] is None else tuple(map(str, entry["names"]))
    by_name = flag("by_name", entry["by_name"])
    if count > 1 and not has_axis:
        raise ValueError("its several targets have no axis")
    if (by_name or names is not None) and len(names or ()) != count:
        raise ValueError("it does not have one name for each target")
    derived = frozenset(map(str, entry.get("derived", ())))
    return Targets(count=count, has_axis=has_axis, names=names, by_name=by_name, derived=derived)
