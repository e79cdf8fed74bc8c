"""From a fit's separated rows to the cone that gives any row's limit."""

import numpy as np

from eqk._design.response import Response
from eqk._engine import fold
from eqk._fit.likelihood.separation import fixed_parts
from eqk._forms.cone import RESOLUTION, SPARE_PROBES, Cone, inputs_of, signatures_of
from eqk._forms.dependence import LEAST_DEPARTURE, LEAST_SIZE
from eqk._forms.null import N_PROBES, NullSpace, irregular
from eqk._forms.solution import Solution
from eqk._forms.solve import problem_of
from eqk._forms.training import Training
from eqk._forms.working import Functions, Working, limit_signs
from eqk._numerics.block import Array
from eqk._posterior.model import Model
from eqk._rows import Chunk

# Up to this many directions get a probe each, if the probes then have this many entries.
_MOST_DIRECTIONS, _MOST_ENTRIES = 30, 1 << 22
_FEW_PROBES = 4  # otherwise
_SERIES = 1 << 20  # of irregular numbers, which no form uses


def _no_probes(depth: int, count: int) -> NullSpace:
    return NullSpace(np.zeros((depth, count)), np.zeros((depth, N_PROBES)))


def _probes(model: Model, before: Solution, n_lost: int) -> NullSpace:
    """Return probes for the unshifted inputs, in which no direction swamps another."""
    solution, gram, depth = model.solution, model.sums.gram, model.sums.gram.depth
    is_small = n_lost <= min(_MOST_DIRECTIONS, _MOST_ENTRIES / depth)
    count = n_lost + SPARE_PROBES if is_small else _FEW_PROBES
    # An input that never leaves its shift is a direction by itself. All the rows give its size.
    is_alone = (gram.diagonal[:depth] == 0) & (gram.shift[:depth] == solution.shift)
    is_alone &= np.isin(np.arange(depth), solution.dependent)
    null = _no_probes(depth, count)
    if (solution.open_inputs & ~is_alone).any():
        with np.errstate(all="ignore"):
            combinations, gauges = problem_of(model.sums, model.settings).null_space(count)
        null = NullSpace(combinations, gauges[:, :N_PROBES]) if combinations.size else null
    # A spline's line that no row has is as far out of scale as a column of zeros.
    null.combinations[np.abs(null.combinations) > LEAST_SIZE**-0.5] *= LEAST_SIZE / LEAST_DEPARTURE
    sizes = np.sqrt(before.spread.mean_squares[:depth][is_alone, None])
    slack = np.maximum(LEAST_DEPARTURE * sizes, LEAST_SIZE)
    null.combinations[is_alone] = irregular(len(sizes), count, series=_SERIES) / slack
    return null.mapped(lambda own: Functions(solution.shift, own).at(np.zeros(depth)))


def _unused(model: Model) -> Array:
    """Return the flat inputs that are 0 in every row which is not separated."""
    solution, gram = model.solution, model.sums.gram
    is_flat = solution.open_inputs
    for part in fixed_parts(solution.design, model.settings.alphas):
        is_flat[part.span] = True  # with its reference
    is_zero = gram.raw_squares() <= RESOLUTION * gram.diagonal
    return np.flatnonzero(is_flat & is_zero[: gram.depth])


def _distinct(found: Array) -> Array:
    """Keep one of the rows that agree in all but their share, as a 64-bit hash tells."""
    cells = np.rint(np.column_stack([found[:, 0], found[:, 2:] / RESOLUTION])).astype(np.int64)
    factors = np.random.default_rng(0).integers(1 << 62, size=cells.shape[1]) | 1
    return found[np.unique(cells @ factors, return_index=True)[1]]


def _joined(first: list[Array], second: list[Array]) -> list[Array]:
    """Repeats are taken out whenever the rows have doubled."""
    both = first + second
    return both if sum(map(len, both)) < 2 * len(both[0]) else [_distinct(np.vstack(both))]


def _of_one_category(working: Working, unused: Array) -> Cone | None:
    """Return the cone, if the unused inputs are the levels at a bound of one category."""
    signs = np.sign(working.limits[0].functions.columns)
    if (
        len(working.limits) > 1
        or signs.shape[1] > 1
        or not np.array_equal(np.flatnonzero(signs), unused)
    ):
        return None
    if sum(signs[part.span].any() for part in working.design.parts) > 1:
        return None
    rays, null = irregular(len(unused), _FEW_PROBES), _no_probes(len(signs), _FEW_PROBES)
    rays /= np.abs(rays).max(axis=1, keepdims=True)
    shares = signs[unused] / LEAST_DEPARTURE
    null.combinations[unused] = shares * rays
    return Cone(null, rays, unused, shares[:, 0])


def cone_of(
    training: Training, working: Working, model: Model, before: Solution, n_separated: int
) -> Cone:
    """Return that of the rows which the model leaves out. `before` is a solution of all rows."""
    design, drop, unused = working.design, training.drop, _unused(model)
    n_lost = max(round(model.solution.nu + n_separated - before.nu), 1)  # of the flat directions
    is_plain = before.null.is_empty and n_lost == len(unused)
    if is_plain and (cone := _of_one_category(working, unused)) is not None:
        return cone  # which is common, and takes no pass
    null, shift = _probes(model, before, n_lost), np.zeros(design.layout.order)

    def task(chunk: Chunk) -> list[Array]:
        """Give each ray the input that it is a witness of, or −1, and that input's share."""
        block = design.block(chunk, shift, drop=drop)
        signs = limit_signs(working.limits, block, Response.offset_of(chunk))
        if (counted := design.counted(chunk, drop)) is not None:
            signs *= counted
        if not len(separated := np.flatnonzero(signs)):
            return [np.empty((0, 2 + null.combinations.shape[1]))]
        rows = inputs_of(design, chunk, separated)
        signatures, slack = signatures_of(rows, null)
        sizes, own = signs[separated] * np.abs(signatures).max(axis=1), rows[:, unused]
        own.eliminate_zeros()
        inputs, shares = np.full(len(sizes), -1), np.zeros(len(sizes))
        places = own.indptr[:-1][is_witness := np.diff(own.indptr) == 1]
        inputs[is_witness] = unused[own.indices[places]]
        shares[is_witness] = sizes[is_witness] / own.data[places]
        found = np.column_stack([inputs, shares, signatures])[is_clear := np.abs(sizes) > slack]
        found[:, 2:] /= sizes[is_clear, None]
        return [_distinct(found)]

    work = design.work(4 * design.nonzeros, per_task=8 * design.width, temporaries=design.nonzeros)
    parts = fold(training.rows, task, _joined, work)
    assert parts is not None
    found = _distinct(np.vstack(parts))
    inputs, firsts = np.unique(found[:, 0].astype(np.int64), return_index=True)
    witnesses = firsts[inputs >= 0]
    rays = np.vstack([found[witnesses, 2:], np.delete(found, witnesses, axis=0)[:, 2:]])
    return Cone(null, rays, inputs[inputs >= 0], found[witnesses, 1])
