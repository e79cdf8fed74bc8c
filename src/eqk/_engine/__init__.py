"""Fold chunks into one value, or map them to per-row outputs, on threads or on Dask.

Where tasks begin and the order in which they merge depend on the rows alone, never on the number
of threads.
"""

from eqk._engine.blas import one_blas_thread
from eqk._engine.interrupts import checkpoint, interruptible
from eqk._engine.outputs import Output, check_out, folder_outputs, refuse_overlap, write_rounded
from eqk._engine.passes import Work, fold, map_rows
from eqk._engine.pool import run_all

__all__ = [
    "Output",
    "Work",
    "check_out",
    "checkpoint",
    "fold",
    "folder_outputs",
    "interruptible",
    "map_rows",
    "one_blas_thread",
    "refuse_overlap",
    "run_all",
    "write_rounded",
]
