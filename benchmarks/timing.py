"""Time one side of a comparison, and find its peak memory."""

import ctypes
import gc
import math
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

RUN_ONCE_ABOVE = 10.0  # seconds
SECONDS_A_SIDE = 4.0  # spent on timings after the warm-up


class Timing(NamedTuple):
    """Seconds on the clock, and seconds of processor time summed over threads."""

    wall: float
    cpu: float


def wait_until_idle() -> None:
    """Sleep until this process's threads do: idle BLAS threads spin for about 0.1 s."""
    nap = 0.02
    for _ in range(50):
        start = time.process_time()
        time.sleep(nap)
        if time.process_time() - start < nap / 10:
            return


def _status_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


def _reset_peak_memory() -> int | None:
    """Restart the resident set's high-water mark and return it; None where that cannot be done."""
    if sys.platform != "linux":
        return None
    # Memory that was freed but is still resident would be used again unseen.
    gc.collect()
    with suppress(AttributeError):  # only glibc has it
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return None
    return _status_bytes("VmRSS")


class Stopwatch:
    """Runs a call again and again. The first run is the warm-up, and gives result and memory.

    Parameters
    ----------
    run
        The call to time.
    calls
        How many calls one timing averages.
    output_bytes
        What to take off the peak memory.
    """

    def __init__(self, run: Callable[[], Any], *, calls: int = 1, output_bytes: int = 0) -> None:
        self._run = run
        self._calls = calls
        self._output_bytes = output_bytes
        self._resident: int | None = None
        self.timings: list[Timing] = []
        self.result: Any = None
        self.memory: int | None = None

    def prepare(self) -> None:
        """Do what must precede `time` and must not be timed."""
        if not self.timings:
            self._resident = _reset_peak_memory()
        wait_until_idle()

    def time(self) -> None:
        """Run the call and record how long it took."""
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(self._calls):
            result = self._run()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        if not self.timings:
            self.result = result
            if self._resident is not None:
                self.memory = max(0, _status_bytes("VmHWM") - self._resident - self._output_bytes)
        self.timings.append(Timing(wall / self._calls, cpu / self._calls))

    def lap(self) -> None:
        """Prepare, then time."""
        self.prepare()
        self.time()

    def rounds(self, most: int) -> int:
        """Return how many timings should follow the warm-up, judging by its length."""
        warm_up = self.timings[0].wall * self._calls
        return min(most, math.ceil(SECONDS_A_SIDE / warm_up))

    def is_slow_beside(self, rival: "Stopwatch") -> bool:
        """Return whether the first run took too long to repeat, in a race that is not close."""
        return self.timings[0].wall > max(RUN_ONCE_ABOVE, 2 * rival.timings[0].wall)

    @property
    def best(self) -> Timing:
        """The shortest timing."""
        return min(self.timings)
