"""The order of elimination, and the pattern of the factor. They depend on no value."""

from typing import NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from eqk._numerics.backend import kernels
from eqk._numerics.block import Array
from eqk._numerics.csr import narrow_csr, parts_of
from eqk._support.cached import cached_property
from eqk._support.machine import require_memory

LEAST_CORE = 200  # nodes; the dense factor of fewer costs less than another round

_LOW_DEGREE = 5  # up to it, a node leaves at most twice the links that it takes away
_LOWEST_SHARE = 0.3  # of the nodes, by degree, from which a round is picked
_SLACK = 1.5  # times their degree, up to which others may join it, so that rounds are fewer
_LEAST_SHARE = 0.03  # of the nodes, that a cheap round must take
_MOST_GROWTH = 1.15  # of the links, in cheap rounds
_DENSE_GAIN = 100  # entries of the core that are worked on in the time of one link


class Round(NamedTuple):
    """Some nodes, with the others that each was linked to when it went."""

    nodes: Array
    degrees: Array
    neighbours: Array


class Pattern(NamedTuple):
    """The factor's columns, in the order of elimination and then the core's."""

    order: Array  # the node of each column
    starts: Array
    rows: Array
    ends: list[int]  # of each round
    n_applied: int  # columns; the later ones leave the core's links as they are

    @property
    def n_eliminated(self) -> int:
        return self.ends[-1] if self.ends else 0


class Graph(NamedTuple):
    """The nodes that some rounds have left, with their links."""

    nodes: Array
    starts: Array
    columns: Array  # counted among those nodes
    rounds: tuple[Round, ...] = ()

    @classmethod
    def of(cls, links: sparse.csr_array) -> Self:
        """Return that of a symmetric matrix without its diagonal."""
        return cls(np.arange(links.shape[0], dtype=np.int32), *parts_of(links)[:2])

    def _picked(self, degrees: Array, most: float) -> Array:
        """Return a mask of nodes of up to this degree, the lowest first, no two of them linked."""
        candidates = np.flatnonzero(degrees <= most).astype(np.int32)
        keys = degrees[candidates].clip(max=0xFFFF).astype(np.uint16)  # which are sorted by radix
        is_picked = np.zeros(len(degrees), dtype=bool)
        candidates = candidates[np.argsort(keys, kind="stable")]
        kernels().pick_round(self.starts, self.columns, candidates, is_picked)
        return is_picked

    def _next_round(self) -> tuple[Array, Array]:
        degrees = np.diff(self.starts)
        share = np.searchsorted(np.bincount(degrees).cumsum(), _LOWEST_SHARE * len(degrees))
        return self._picked(degrees, max(_LOW_DEGREE, _SLACK * int(share))), degrees

    def _without(self, is_picked: Array, degrees: Array, *, fills: bool = True) -> "Graph":
        own, n_left = degrees[is_picked], len(degrees) - int(np.count_nonzero(is_picked))
        room = len(self.columns) - 2 * int(own.sum()) + (_fill(own) if fills else 0)
        room = min(room, n_left**2)
        require_memory(4 * room, f"The links among {n_left:,} levels", "Use fewer levels.")
        numbers = np.cumsum(~is_picked, dtype=np.int32) - np.int32(1)
        numbers[is_picked] = -1
        starts, columns = np.empty(n_left + 1, np.int64), np.empty(room, np.int32)
        kernels().fill_round(self.starts, self.columns, numbers, fills, starts, columns)
        neighbours = self.nodes[self.columns[np.repeat(is_picked, degrees)]]
        rounds = (*self.rounds, Round(self.nodes[is_picked], own, neighbours))
        return Graph(self.nodes[~is_picked], starts, columns[: starts[-1]], rounds)

    def thinned(self) -> "Graph":
        """Take the cheap rounds, which leave about as many links as there were, or fewer."""
        graph, fewest = self, len(self.columns)
        while len(graph.nodes) > LEAST_CORE and len(graph.columns) <= _MOST_GROWTH * fewest:
            is_picked, degrees = graph._next_round()
            if _fill(degrees[is_picked]) > len(graph.columns):
                is_picked &= degrees <= _LOW_DEGREE
            if np.count_nonzero(is_picked) < _LEAST_SHARE * len(degrees):
                break
            graph = graph._without(is_picked, degrees)
            fewest = min(fewest, len(graph.columns))
        return graph

    def exhausted(self) -> "Graph":
        """Take rounds for as long as they cost less than they save on a dense core."""
        graph = self
        while len(graph.nodes) > LEAST_CORE:
            is_picked, degrees = graph._next_round()
            saved = int(np.count_nonzero(is_picked)) * len(degrees) ** 2 / _DENSE_GAIN
            if LEAST_CORE and saved < len(graph.columns) + _fill(degrees[is_picked]):
                break
            graph = graph._without(is_picked, degrees)
        return graph

    def pattern(self, *, defers: bool = False) -> Pattern:
        """Return the pattern. If it `defers`, one more round goes, whose fill is never formed."""
        graph, degrees = self, np.diff(self.starts)
        n_applied = sum(len(own.nodes) for own in self.rounds)
        if defers:
            graph = self._without(self._picked(degrees, np.inf), degrees, fills=False)
        n_left, rounds = len(graph.nodes), graph.rounds
        owners = np.repeat(np.arange(n_left, dtype=np.int32), np.diff(graph.starts))
        is_below = graph.columns > owners
        counts = np.bincount(owners[is_below], minlength=n_left)
        core = Round(graph.nodes, counts, graph.nodes[graph.columns[is_below]])
        order, counts, neighbours = map(np.concatenate, zip(*rounds, core, strict=True))
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        starts, rows = np.append(0, np.cumsum(counts)), places[neighbours]
        columns = narrow_csr(np.ones(len(rows), dtype=bool), rows, starts, len(order))
        columns.sort_indices()
        ends = np.cumsum([len(own.nodes) for own in rounds], dtype=int).tolist()
        return Pattern(order, *parts_of(columns)[:2], ends, n_applied)


class Ordering:
    """The patterns of one graph, each found when it is first needed."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    @cached_property
    def thinned(self) -> Graph:
        return self.graph.thinned()

    @cached_property
    def whole(self) -> Pattern:
        """That for a dense core."""
        return self.thinned.exhausted().pattern()

    @cached_property
    def thin(self) -> Pattern:
        """That for an iteration."""
        return self.thinned.pattern(defers=True)


_in_use: WeakValueDictionary[tuple[int, ...], Ordering] = WeakValueDictionary()


def ordering_of(links: sparse.csr_array) -> Ordering:
    """Return that of a matrix. The steps of a fit under a family have one graph, and share it."""
    graph = Graph.of(links)
    known = _in_use.get(key := (len(graph.nodes), len(graph.columns), LEAST_CORE))
    if known is None or not all(map(np.array_equal, known.graph[:3], graph[:3])):
        known = _in_use[key] = Ordering(graph)
    return known


def _fill(degrees: Array) -> int:
    """Return the most entries that nodes of these degrees leave behind."""
    return int(degrees @ (degrees - 1))
