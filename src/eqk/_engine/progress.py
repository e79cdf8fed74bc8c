"""A bar for long passes."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from eqk._numerics.backend import progress_setting
from eqk._numerics.threads.pool import in_worker

_DELAY = 2.0  # seconds

_label = ContextVar("eqk_label", default="eqk")
_since: ContextVar[float | None] = ContextVar("eqk_since", default=None)


@contextmanager
def labelled(text: str, since: float) -> Iterator[None]:
    """Name the passes inside, which are part of a task that began at this monotonic time."""
    tokens = _label.set(text), _since.set(since)
    try:
        yield
    finally:
        _label.reset(tokens[0])
        _since.reset(tokens[1])


def _is_watched() -> bool:
    in_notebook = "ipykernel" in sys.modules and type(sys.stderr).__module__.startswith("ipykernel")
    return in_notebook or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Counts rows, and shows them once the pass has lasted two seconds; never on a worker."""

    def __init__(self, total: int | None) -> None:
        self._total, self._done = total, 0
        start = _since.get() or time.monotonic()
        self._due: float | None = None if in_worker() else start + _DELAY
        self._bar: Any = None

    def advance(self, rows: int) -> None:
        """Count finished rows."""
        self._done += rows
        if self._bar is not None:
            self._bar.update(rows)
        elif self._due is not None and time.monotonic() > self._due:
            self._due, wanted = None, progress_setting()
            if _is_watched() if wanted is None else wanted:
                from tqdm import tqdm

                self._bar = tqdm(
                    desc=_label.get(),
                    total=self._total,
                    initial=self._done,
                    unit=" rows",
                    unit_scale=True,
                    leave=False,
                )

    def close(self) -> None:
        """Take the bar away."""
        if self._bar is not None:
            self._bar.close()
