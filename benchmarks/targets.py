"""Where results fall short of what the developers want. `make bench` prints this and no more."""

from collections.abc import Iterator

from benchmarks.case import MB
from benchmarks.results import Result
from benchmarks.tables import figure, megabytes

EFFICIENCY = 0.85  # wanted of each thread: 1.7× on two
MEMORY_NOISE = 5 * MB  # a resident set moves this much between runs of one call


def shortfalls(result: Result) -> Iterator[str]:
    """Yield a phrase for each target that a job missed."""
    memory = result.memory or 0
    for peer in result.peers:
        if peer.target and (ratio := result.ratio(peer)) < peer.target:
            yield f"{figure(ratio)}× {peer.name}, not {figure(peer.target)}×"
        if peer.caps_memory and peer.memory is not None and memory > peer.memory + MEMORY_NOISE:
            yield f"{megabytes(memory)}, more than {peer.name}"
    if result.memory_cap and memory >= result.memory_cap:
        yield f"{megabytes(memory)}, not under {megabytes(result.memory_cap)}"
    if result.one_thread_seconds is not None:
        gain = result.one_thread_seconds / result.seconds
        if gain < (wanted := EFFICIENCY * result.machine["threads"]):
            yield f"{figure(gain)}× from the threads, not {figure(wanted)}×"
