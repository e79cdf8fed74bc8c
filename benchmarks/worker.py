"""One side of `compare`: runs jobs on whichever eqk it imports, a line of JSON at a time.

A request `[name, scale]` makes a job's input, warms it up and answers with its memory, or with
the error that it raised. A request `null` times the job once more and answers with the seconds.
"""

import json
import sys
from contextlib import ExitStack

import eqk
from benchmarks.jobs import JOBS, SWEEP, open_case
from benchmarks.timing import Stopwatch


def answer(value: object) -> None:
    """Send one line to `compare`."""
    print(json.dumps(value), flush=True)


def serve() -> None:
    """Say which eqk and which jobs these are, then answer requests until the input ends."""
    answer({"module": eqk.__file__, "backend": eqk.info()["backend"], "jobs": [*JOBS, *SWEEP]})
    with ExitStack() as stack:
        for line in sys.stdin:
            if request := json.loads(line):
                stack.close()
                try:
                    case = stack.enter_context(open_case(*request))
                    watch = Stopwatch(case.run, calls=case.calls, output_bytes=case.output_bytes)
                    watch.lap()
                except Exception as error:  # an older eqk may lack what a job calls
                    answer({"error": f"{type(error).__name__}: {error}".splitlines()[0]})
                else:
                    answer({"memory": watch.memory})
            else:
                watch.lap()
                answer(watch.timings[-1].wall)


if __name__ == "__main__":
    serve()
