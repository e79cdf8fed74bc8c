"""A family in a file, with the mode at which its working model was summed."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eqk._design.design import Design
from eqk._design.prior import Spread
from eqk._fit.families import BY_NAME
from eqk._forms.cone import Cone
from eqk._forms.null import N_PROBES, NullSpace
from eqk._forms.saved import Arrays, Json, finite
from eqk._forms.sums import Sums
from eqk._forms.working import Functions, Limit, Mode, Working
from eqk._numerics.block import Array
from eqk._posterior.outlook import Outlook
from eqk._storage.archive import UnknownError
from eqk._storage.labels import level_from_json, level_to_json
from eqk._support.errors import flag, positive, whole
from eqk.family._family import Generalised


def write_outlook(outlook: Outlook) -> tuple[Json, dict[str, Array]]:
    """Return the JSON and the arrays of what a prediction needs."""
    options = {
        name: None if value == math.inf else value for name, value in vars(outlook.family).items()
    }
    entry = {"name": outlook.family.name, "options": options, "has_cone": outlook.cone is not None}
    if (cone := outlook.cone) is None:
        return entry, {}
    arrays = cone.null._asdict() | {
        "rays": cone.rays,
        "witnessed": cone.witnessed,
        "shares": cone.shares,
    }
    return entry, {f"cone_{name}": array for name, array in arrays.items()}


def _read_cone(arrays: Arrays, depth: int) -> Cone:
    combinations = arrays.floats("combinations", depth, None)
    rays = arrays.floats("rays", None, combinations.shape[1])
    witnessed = arrays.integers("witnessed", None)
    if not combinations.size or len(witnessed) > len(rays):
        raise ValueError("its cone lacks probes or rays")
    if ((witnessed < 0) | (witnessed >= depth)).any():
        raise ValueError("cone_witnessed names an input that the model lacks")
    null = NullSpace(combinations, arrays.floats("gauges", depth, N_PROBES))
    return Cone(null, rays, witnessed, arrays.floats("shares", len(witnessed)))


def _bounded(pair: Sequence[float]) -> list[float | None]:
    return [float(end) if math.isfinite(end) else None for end in pair]


def _ends(pair: Json) -> tuple[float, float]:
    """Undo `_bounded`."""
    low, high = pair
    return (
        -math.inf if low is None else finite("low", low),
        math.inf if high is None else finite("high", high),
    )


def read_outlook(entry: Json, arrays: Arrays, design: Design) -> Outlook:
    """Undo `write_outlook`."""
    if (kind := BY_NAME.get(entry["name"])) is None or not issubclass(kind, Generalised):
        raise UnknownError(f"the family {entry['name']!r}")
    family = kind(
        **{name: math.inf if own is None else own for name, own in entry["options"].items()}
    )
    if not flag("has_cone", entry["has_cone"]):
        return Outlook(design, family, None)
    return Outlook(design, family, _read_cone(arrays.under("cone_"), design.layout.depth))


def _read_limit(ends: Json, arrays: Arrays, name: str, depth: int) -> Limit:
    origin, columns = arrays.floats(f"{name}_origin", depth), arrays.floats(name, depth, None)
    return Limit(Functions(origin, columns), *_ends(ends))


def write_mode(sums: Sums, mode: Mode) -> tuple[Json, dict[str, Array]]:
    """Return the JSON and the arrays of all that sums hold under a family."""
    working = mode.working
    entry, arrays = write_outlook(Outlook(working.design, working.family, mode.cone))
    entry["limits"] = [_bounded(own[1:]) for own in working.limits]
    for i, limit in enumerate(working.limits):
        arrays[f"limit_{i}_origin"], arrays[f"limit_{i}"] = limit.functions
    entry.update(
        deviance=mode.deviance, n_separated=mode.n_separated, typical_weight=mode.typical_weight
    )
    entry.update(has_weights=sums.response.has_weights, has_spread=sums.given_spread is not None)
    entry["outcomes"] = [level_to_json(label) for label in sums.response.outcomes]
    arrays["mode_origin"], arrays["mode"] = working.point
    if sums.given_spread is not None:
        arrays["spread"] = np.array(sums.given_spread)
    return entry, arrays


def with_mode(sums: Sums, entry: Json, arrays: Arrays) -> Sums:
    """Undo `write_mode`."""
    design, family, cone, _ = read_outlook(entry, arrays, sums.design)
    layout, spread = design.layout, None
    point = Functions(
        arrays.floats("mode_origin", layout.depth), arrays.floats("mode", layout.depth)
    )
    limits = tuple(
        _read_limit(ends, arrays, f"limit_{i}", layout.depth)
        for i, ends in enumerate(entry["limits"])
    )
    working = Working(
        family, design, point=point, step=np.zeros(layout.depth), observed=False, limits=limits
    )
    mode = Mode(
        working,
        finite("deviance", entry["deviance"]),
        whole("n_separated", entry["n_separated"], least=0),
        positive("typical_weight", entry["typical_weight"]),
        cone,
    )
    if flag("has_spread", entry["has_spread"]):
        spread = Spread(*arrays.floats("spread", 3, layout.order))
    outcomes = tuple(map(level_from_json, entry["outcomes"]))
    response = replace(
        sums.response, has_weights=flag("has_weights", entry["has_weights"]), outcomes=outcomes
    )
    return replace(sums, response=response, given_spread=spread, mode=mode)
