"""Which line of the user's program a piece of work is being done for."""

import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

# Packages whose frames can stand between the user's line and ours.
_GO_BETWEENS = sys.stdlib_module_names | {
    "dask",
    "distributed",
    "eqk",
    "joblib",
    "numpy",
    "pandas",
    "scipy",
    "sklearn",
}


class Caller(NamedTuple):
    """A line of a program. It pickles, so it can go with a task to another process."""

    filename: str
    line: int
    module: str


_NOBODY = Caller("<eqk>", 0, "eqk")
_sender = ContextVar("eqk_sender", default=_NOBODY)


def find_caller() -> Caller:
    """Return the user's innermost line on this thread, or else the line that sent it the work."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _BOUNDARY:
        module = str(frame.f_globals.get("__name__", "<string>"))
        if module.partition(".")[0] not in _GO_BETWEENS:
            return Caller(frame.f_code.co_filename, frame.f_lineno, module)
        frame = frame.f_back
    return _sender.get()


def call_for(caller: Caller, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Call a function on behalf of a line that may be on another thread, or in another process."""
    token = _sender.set(caller)
    try:
        return function(*args, **kwargs)
    finally:
        _sender.reset(token)


_BOUNDARY = call_for.__code__  # the frames outside it are a scheduler's
