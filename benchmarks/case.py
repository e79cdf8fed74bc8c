"""What a benchmark is: eqk's call, its peers, its targets and the work it cannot avoid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

MB = 10**6


class MissingInputError(Exception):
    """A job's data are not on this machine, so it is skipped."""


@dataclass(frozen=True)
class Peer:
    """Another way to do a job.

    Attributes
    ----------
    name
        What the report calls it. Another call of eqk's has a name that opens with "eqk".
    run
        The timed call.
    check
        Takes eqk's result and the peer's, and raises unless they agree. Not timed.
    target
        The least wanted ratio of the peer's time to eqk's.
    time_factor
        Multiplies the time of a peer that does a known part of the job.
    caps_memory
        Whether eqk should need no more memory than this peer.
    in_process
        False for a program whose memory cannot be seen from here.
    """

    name: str
    run: Callable[[], Any]
    check: Callable[[Any, Any], None]
    target: float | None = None
    time_factor: float = 1.0
    caps_memory: bool = False
    in_process: bool = True


@dataclass(frozen=True)
class Case:
    """A job with its input made, ready to be timed.

    Attributes
    ----------
    title
        What the report calls it, with the sizes used.
    run
        eqk's timed call.
    peers
        What it is timed against.
    flops, traffic
        The float64 operations, and the bytes read or written, that any method needs.
    output_bytes
        The size of the result, which does not count as working memory.
    memory_cap
        The most working memory wanted, in bytes.
    calls
        How many calls one timing holds, for calls too short to time alone.
    most_rounds
        The most timings after the warm-up; 0 times the first run and no other.
    compute_bound
        Whether to time it on one thread too.
    """

    title: str
    run: Callable[[], Any]
    peers: Sequence[Peer] = ()
    flops: float = 0.0
    traffic: float = 0.0
    output_bytes: int = 0
    memory_cap: int | None = None
    calls: int = 1
    most_rounds: int = 7
    compute_bound: bool = False


def assert_close(ours: ArrayLike, theirs: ArrayLike, tolerance: float) -> None:
    """Raise unless two answers agree to `tolerance` times the peer's largest entry."""
    bound = tolerance * np.max(np.abs(theirs))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound, equal_nan=False)
