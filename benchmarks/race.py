"""Run eqk and its peers in turns, check their answers, and record what was measured."""

from dataclasses import asdict
from typing import Any

from pytest_benchmark.fixture import BenchmarkFixture

import eqk
from benchmarks.case import Case
from benchmarks.results import PeerResult, Result
from benchmarks.timing import Stopwatch


def race(benchmark: BenchmarkFixture, case: Case, machine: dict[str, Any]) -> Result:
    """Time a case. pytest-benchmark drives eqk's rounds, and the peers run after each."""

    def stopwatch(run: Any) -> Stopwatch:
        return Stopwatch(run, calls=case.calls, output_bytes=case.output_bytes)

    def on_one_thread() -> Any:
        with eqk.config(threads=1):
            return case.run()

    ours = stopwatch(case.run)
    theirs = [stopwatch(peer.run) for peer in case.peers]
    serial = stopwatch(on_one_thread) if case.compute_bound and machine["threads"] > 1 else None
    others = [*theirs, serial] if serial else theirs

    def run_others() -> None:
        for watch in others:
            done = len(watch.timings)
            if not done or (
                not watch.is_slow_beside(ours) and done <= watch.rounds(case.most_rounds)
            ):
                watch.lap()

    rounds = 1
    if case.most_rounds:
        ours.lap()
        run_others()
        rounds = ours.rounds(case.most_rounds)
    benchmark.pedantic(ours.time, setup=ours.prepare, teardown=run_others, rounds=rounds)

    for peer, watch in zip(case.peers, theirs, strict=True):
        peer.check(ours.result, watch.result)

    limit = max(case.flops / machine["flop_rate"], case.traffic / machine["bandwidth"])
    result = Result(
        title=case.title,
        seconds=ours.best.wall,
        cpu_seconds=ours.best.cpu,
        runs=len(ours.timings),
        memory=ours.memory,
        memory_cap=case.memory_cap,
        limit_seconds=limit or None,
        one_thread_seconds=serial.best.wall if serial else None,
        peers=[
            PeerResult(
                name=peer.name,
                seconds=watch.best.wall * peer.time_factor,
                runs=len(watch.timings),
                memory=watch.memory if peer.in_process else None,
                target=peer.target,
                caps_memory=peer.caps_memory,
            )
            for peer, watch in zip(case.peers, theirs, strict=True)
        ],
        machine=machine,
    )
    benchmark.extra_info.update(asdict(result))
    return result
