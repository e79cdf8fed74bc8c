"""Which kernels run, and the other settings of `config`."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from eqk._numerics import twins
from eqk._support.errors import BackendWarning, flag, one_of, warn, whole
from eqk._support.machine import usable_cores

_MOST_THREADS = 63  # OpenBLAS keeps buffers for a fixed number of callers

_load_failure: Exception | None = None
try:
    import eqk._core as _core
except (ImportError, TypeError) as error:  # TypeError: SciPy's BLAS has other signatures
    _load_failure = error
    if os.environ.get("EQK_BACKEND") != "numpy":
        warn(
            f"eqk's compiled back end did not load ({error}). Falling back to NumPy, which gives "
            "the same results more slowly. Reinstall eqk to mend this.",
            BackendWarning,
        )
else:
    if _wanted := os.environ.get("EQK_SIMD"):
        _core.use_instruction_set(
            one_of("On this processor, EQK_SIMD", _wanted, _core.instruction_sets())
        )


class _Settings(NamedTuple):
    threads: int | None = None
    backend: str | None = None
    progress: bool | None = None


_settings = ContextVar("eqk_settings", default=_Settings())  # noqa: B039  (a tuple is immutable)


def _checked_backend(name: str, value: str) -> str:
    if one_of(name, value, ("compiled", "numpy")) == "compiled" and _load_failure is not None:
        raise ValueError(f"{name} is 'compiled', but that back end did not load: {_load_failure}")
    return value


def backend_name() -> str:
    """Return "compiled" or "numpy"."""
    if chosen := _settings.get().backend:
        return chosen
    if chosen := os.environ.get("EQK_BACKEND"):
        return _checked_backend("EQK_BACKEND", chosen)
    return "compiled" if _load_failure is None else "numpy"


def kernels() -> Any:
    """Return the module of kernels in force."""
    return _core if backend_name() == "compiled" else twins


def instruction_set() -> str | None:
    """Return the instruction set of the compiled kernels, if they are in force."""
    return _core.instruction_set() if backend_name() == "compiled" else None


def thread_count() -> int:
    """Return how many threads a pass may use."""
    count = _settings.get().threads
    if count is None and (text := os.environ.get("EQK_NUM_THREADS", "").strip()):
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"EQK_NUM_THREADS must be a positive integer, not {text!r}.")
        count = int(text)
    return min(count or _share_of_cores(), _MOST_THREADS)


def _share_of_cores() -> int:
    """Return the usable cores, or fewer if a launcher such as joblib has shared them out."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:  # not our variable, so not ours to refuse
        return min(int(outermost), usable_cores())
    return usable_cores()


def progress_setting() -> bool | None:
    """Return whether to show progress; None leaves that to where the output goes."""
    return _settings.get().progress


def config(
    *, threads: int | None = None, backend: str | None = None, progress: bool | None = None
) -> AbstractContextManager[None]:
    """Change settings inside a `with` block, for the calling thread.

    An option that is left out keeps its value. A lazy matrix uses the settings in force when it is
    evaluated.

    Parameters
    ----------
    threads : int, optional
        How many threads a pass uses, up to 63. The default is `EQK_NUM_THREADS`, or else the usable
        cores, but no more than `OMP_NUM_THREADS`. Results do not depend on it.
    backend : {"compiled", "numpy"}, optional
        The default is `EQK_BACKEND`, or else "compiled".
    progress : bool, optional
        Whether a pass of over two seconds shows a bar. By default it does in a terminal or a
        notebook, and not in a log.
    """
    changes: dict[str, Any] = {}
    if threads is not None:
        changes["threads"] = whole("threads", threads)
    if backend is not None:
        changes["backend"] = _checked_backend("backend", backend)
    if progress is not None:
        changes["progress"] = flag("progress", progress)
    return _changed(changes)


@contextmanager
def _changed(changes: dict[str, Any]) -> Iterator[None]:
    token = _settings.set(_settings.get()._replace(**changes))
    try:
        yield
    finally:
        _settings.reset(token)
