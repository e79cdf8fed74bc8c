"""A model's coefficients in a file of `export`."""

from eqk._block import Array
from eqk._errors import flag
from eqk._posterior.predictor import Coefficients
from eqk._solve.null import N_PROBES, NullSpace
from eqk._storage.checks import Arrays
from eqk._storage.sums import read_targets, write_targets
from eqk.basis._codec import Json
from eqk.basis._design import Design


def write(own: Coefficients) -> tuple[Json, dict[str, Array]]:
    """Return their JSON and arrays."""
    entry = {
        "targets": write_targets(own.targets),
        "drop": own.drop,
        "has_null": not own.null.is_empty,
    }
    arrays = {"coefficients": own.values, "ratios": own.ratios}
    if not own.null.is_empty:
        arrays["null_combinations"], arrays["null_gauges"] = own.null
    return entry, arrays


def read(entry: Json, arrays: Arrays, design: Design) -> Coefficients:
    """Undo `write`."""
    targets, depth = read_targets(entry["targets"]), design.layout.depth
    null = NullSpace.empty(depth)
    if flag("has_null", entry["has_null"]):
        null = NullSpace(*(arrays.floats(f"null_{name}", depth, N_PROBES) for name in null._fields))
    return Coefficients(
        design=design,
        targets=targets,
        values=arrays.floats("coefficients", depth, targets.count),
        ratios=arrays.floats("ratios", len(design.alphas)),
        null=null,
        drop=flag("drop", entry["drop"]),
    )
