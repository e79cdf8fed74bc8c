"""Make two builds, run the jobs on them in turns, and fail if the second is worse.

They may differ in their commit, their C compiler or both.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks import tables
from benchmarks.case import MB, MissingInputError
from benchmarks.results import ROOT, WORKSPACE

SLOWDOWN = 1.3
MEMORY_GROWTH = 1.1  # with MEMORY_SLACK on top
MEMORY_SLACK = 8 * MB
LEAST_ROUNDS = 3
SECONDS_A_JOB = 0.7
PATIENCE = 10.0  # seconds for the base's first run, beyond three times the head's
RETRY_SECONDS = 6.0


def compiler_tag(compiler: str) -> str:
    """Return a folder name that tells a compiler, with its flags and version, from any other."""
    command = shlex.split(compiler)
    try:
        version = subprocess.run([*command, "--version"], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"{compiler!r} is not a compiler that runs here.")
    return f"{Path(command[0]).name}-{hashlib.sha256(compiler.encode() + version).hexdigest()[:8]}"


def label(ref: str, compiler: str | None) -> str:
    """Return what messages call a build."""
    return f"{ref} with {compiler}" if compiler else ref


def build(ref: str, compiler: str | None) -> Path:
    """Install a commit into a folder of its own, unless that is done, and return the folder.

    Without a compiler, it takes the one that built Python.
    """
    command = ["git", "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}"]
    commit = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    if not commit:
        sys.exit(f"{ref!r} is not a commit. Give a branch, a tag or a hash.")
    target = WORKSPACE / "builds" / (f"{commit}-{compiler_tag(compiler)}" if compiler else commit)
    if not target.exists():
        print(f"Building {label(ref, compiler)} ({commit[:10]})", flush=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            source, site = Path(scratch, "source.tar.gz"), Path(scratch, "site")
            archive = ["git", "archive", "--prefix=eqk/", f"--output={source}", commit]
            subprocess.run(archive, cwd=ROOT, check=True)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            env = {name: value for name, value in os.environ.items() if name != "CC"}
            if compiler:
                env["CC"] = compiler
            subprocess.run([*pip, "--target", site, source], env=env, check=True)
            site.rename(target)
    return target


class CannotRunError(Exception):
    """A build raised an error in a job."""


class Worker:
    """A process that runs this checkout's jobs on one build of eqk."""

    def __init__(self, site: Path) -> None:
        self._site = site
        self._process: subprocess.Popen[str] | None = None
        self.jobs: list[str] = []

    def start(self) -> None:
        """Start a fresh process, and make sure that it loaded the build's compiled kernels."""
        self.stop()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "benchmarks.worker"],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(self._site)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        loaded = self._read()
        if not Path(loaded["module"]).is_relative_to(self._site) or loaded["backend"] != "compiled":
            sys.exit(f"Wanted the compiled eqk in {self._site}, but loaded {loaded}.")
        self.jobs = loaded["jobs"]

    def stop(self) -> None:
        """End the process, if there is one."""
        if self._process:
            with suppress(BrokenPipeError):
                self._process.communicate()
            self._process = None

    def open(self, job: str, scale: float) -> int | None:
        """Make a job's input and run it once. Return its working memory."""
        answer = self._ask([job, scale])
        if "error" in answer:
            raise CannotRunError(answer["error"])
        return answer["memory"]

    def kill(self) -> None:
        """End the process at once, so that a request in progress fails."""
        self._process.kill()

    def time(self) -> float:
        """Run the open job again, and return the seconds."""
        return self._ask(None)

    def _ask(self, request: Any) -> Any:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self._read()

    def _read(self) -> Any:
        if line := self._process.stdout.readline():
            return json.loads(line)
        raise ChildProcessError(f"The eqk in {self._site} failed; its traceback is above.")


@dataclass(frozen=True)
class Comparison:
    """One job's best times and working memory on the two builds."""

    base_seconds: float
    head_seconds: float
    base_memory: int | None
    head_memory: int | None

    @property
    def faults(self) -> set[str]:
        """The ways in which the head is worse."""
        found = set()
        if self.head_seconds > SLOWDOWN * self.base_seconds:
            found.add("slower")
        if (self.head_memory or 0) > MEMORY_GROWTH * (self.base_memory or 0) + MEMORY_SLACK:
            found.add("more memory")
        return found


def interleave(base: Worker, head: Worker, job: str, scale: float, seconds: float) -> Comparison:
    """Time a job on both builds in turns. Raise `CannotRunError` if it is new to the base."""
    start = time.monotonic()
    try:
        head_memory = head.open(job, scale)
    except CannotRunError as error:
        if str(error).startswith(MissingInputError.__name__):
            raise
        sys.exit(f"The head cannot run {job}: {error}")
    timer = threading.Timer(PATIENCE + 3 * (time.monotonic() - start), base.kill)
    timer.start()
    try:
        base_memory = base.open(job, scale)
    except ChildProcessError:
        base.start()
        raise CannotRunError("it failed, or took far longer than the head") from None
    finally:
        timer.cancel()
    times: dict[Worker, list[float]] = {base: [], head: []}
    order = [base, head]
    deadline = time.monotonic() + seconds
    while len(times[base]) < LEAST_ROUNDS or time.monotonic() < deadline:
        for worker in order:
            times[worker].append(worker.time())
        order.reverse()
    return Comparison(min(times[base]), min(times[head]), base_memory, head_memory)


def compare(base: Worker, head: Worker, scale: float, only: str) -> tuple[dict[str, Any], bool]:
    """Print a line for each job. Return the measurements, and whether all of them passed."""
    base.start()
    head.start()
    jobs = [job for job in head.jobs if only in job]
    if not jobs:
        sys.exit(f"No job's name contains {only!r}. The jobs are {', '.join(head.jobs)}.")
    measured, passed = {}, True
    for job in jobs:
        try:
            result = interleave(base, head, job, scale, SECONDS_A_JOB)
        except CannotRunError as error:
            print(f"{job:<24} new: the base cannot run it ({error})", flush=True)
            continue
        if faults := result.faults:
            print(f"{job:<24} {' and '.join(sorted(faults))}; trying again", flush=True)
            base.start()  # fresh processes have fresh heaps and alignments
            head.start()
            result = interleave(base, head, job, scale, RETRY_SECONDS)
        faults &= result.faults
        print(
            f"{job:<24} {tables.duration(result.base_seconds):>8} ->"
            f" {tables.duration(result.head_seconds):>8}"
            f" {result.head_seconds / result.base_seconds:6.2f}×"
            f" {tables.megabytes(result.base_memory):>8} ->"
            f" {tables.megabytes(result.head_memory):>7}"
            f"  {'FAILED: ' + ' and '.join(sorted(faults)) if faults else 'ok'}",
            flush=True,
        )
        measured[job] = asdict(result)
        passed &= not faults
    return measured, passed


def main() -> None:
    """Compare the commits named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="the commit to compare with")
    parser.add_argument("head", nargs="?", default="HEAD", help="the commit to judge")
    parser.add_argument("--cc", default=os.environ.get("CC"), help="the compiler; by default $CC")
    parser.add_argument("--base-cc", help="another compiler for the base")
    parser.add_argument("--scale", type=float, default=0.04, help="the part of each job to do")
    parser.add_argument("-k", dest="only", default="", help="only jobs whose name contains this")
    parser.add_argument("--json", type=Path, help="where to save the measurements")
    options = parser.parse_args()

    sides = (options.base, options.base_cc or options.cc), (options.head, options.cc)
    base, head = (Worker(build(*side)) for side in sides)
    try:
        measured, passed = compare(base, head, options.scale, options.only)
    finally:
        base.stop()
        head.stop()
    if options.json:
        options.json.write_text(json.dumps(measured, indent=1) + "\n")
    if not passed:
        sys.exit(f"{label(*sides[1])} is worse than {label(*sides[0])}.")


if __name__ == "__main__":
    main()
