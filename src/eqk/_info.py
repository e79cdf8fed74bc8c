"""What eqk is running on."""

from typing import Any

from eqk._numerics.backend import backend_name, instruction_set, thread_count
from eqk._numerics.threads.blas import blas_libraries


def info() -> dict[str, Any]:
    """Return the settings in force.

    Returns
    -------
    dict
        `backend`, "compiled" or "numpy"; `simd`, the compiled kernels' instruction set, which
        `EQK_SIMD` can lower; `blas`, the libraries that are loaded; and `threads`.
    """
    found = {f"{library.internal_api} {library.version}" for library in blas_libraries()}
    return {
        "backend": backend_name(),
        "simd": instruction_set() or "none",
        "blas": ", ".join(sorted(found)) or "unknown",
        "threads": thread_count(),
    }
