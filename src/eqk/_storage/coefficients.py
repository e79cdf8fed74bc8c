"""A model's coefficients in a file of `export`."""

from eqk._design.design import Design
from eqk._forms.saved import Arrays, Json
from eqk._numerics.block import Array
from eqk._posterior.predictor import Coefficients
from eqk._storage.saved_solution import null_arrays, read_null
from eqk._storage.saved_sums import read_response, write_response
from eqk._support.errors import flag


def write(own: Coefficients) -> tuple[Json, dict[str, Array]]:
    """Return their JSON and arrays."""
    entry = {
        **write_response(own.response),
        "drop": own.drop,
        "has_null": not own.null.is_empty,
    }
    return entry, {"coefficients": own.values, "ratios": own.ratios, **null_arrays(own.null)}


def read(entry: Json, arrays: Arrays, design: Design) -> Coefficients:
    """Undo `write`."""
    response, depth = read_response(entry), design.layout.depth
    return Coefficients(
        design=design,
        response=response,
        values=arrays.floats("coefficients", depth, response.targets.count),
        ratios=arrays.floats("ratios", len(design.alphas)),
        null=read_null(entry, arrays, depth),
        drop=flag("drop", entry["drop"]),
    )
