"""The machine's limits, and a description of it and its software."""

import platform
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np

import eqk
from benchmarks.timing import Stopwatch

PACKAGES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "statsmodels",
    "faiss-cpu",
    "pyarrow",
    "polars-ds",
    "scikit-learn-intelex",
)


def _best_seconds(run: Callable[[], Any]) -> float:
    watch = Stopwatch(run)
    for _ in range(30):  # some seconds, so that a busy moment does not lower the limit
        watch.time()
    return watch.best.wall


def flop_rate() -> float:
    """Return the operations a second of BLAS's `dgemm` on all threads."""
    order = 2048
    a, b, out = np.ones((3, order, order))
    return 2 * order**3 / _best_seconds(lambda: np.matmul(a, b, out=out))


def bandwidth() -> float:
    """Return the bytes a second that BLAS reads from memory, by the faster of two routines."""
    a = np.ones((2**14, 2**13))  # 1 GiB, beyond any cache
    halves = a.reshape(2, -1)
    seconds = min(_best_seconds(lambda: a @ a[0]), _best_seconds(lambda: halves[0] @ halves[1]))
    return a.nbytes / seconds


def _processor() -> str:
    with suppress(OSError, IndexError):
        return re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    return platform.processor() or platform.machine()


def _commit() -> str:
    with suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "rev-parse", "--short", "HEAD"]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return "unknown"


def _packages() -> str:
    found = []
    for name in PACKAGES:
        with suppress(PackageNotFoundError):  # not every platform has every peer
            found.append(f"{name} {version(name)}")
    return ", ".join(found)


def survey() -> dict[str, Any]:
    """Measure the limits and name the hardware and software."""
    info = eqk.info()
    return {
        "processor": f"{_processor()}, {platform.system()} {platform.machine()}",
        "threads": info["threads"],
        "kernels": f"{info['backend']}, {info['simd']}",
        "software": f"Python {platform.python_version()}, {_packages()}",
        "commit": _commit(),
        "flop_rate": flop_rate(),
        "bandwidth": bandwidth(),
    }
