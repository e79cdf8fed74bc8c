"""Ranges that nothing reads."""

from eqk._data import Chunk, Column
from eqk.basis._design import Design

Ranges = dict[Column, tuple[float, float]]


def sampled_ranges(chunk: Chunk, design: Design, drop: bool) -> Ranges:
    return {}


def joined_ranges(first: Ranges, second: Ranges) -> Ranges:
    return {}
