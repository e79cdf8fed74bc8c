"""Fold chunks into one value, or map them to per-row outputs, on threads or on Dask.

Where tasks begin and the order in which they merge depend on the rows alone, never on the number
of threads. `passes` picks between `local` and `cluster`, and `outputs` holds what a map writes.
"""

from eqk._engine.local import Work
from eqk._engine.outputs import Output, check_out, folder_outputs, refuse_overlap, write_rounded
from eqk._engine.passes import fold, map_rows

__all__ = [
    "Output",
    "Work",
    "check_out",
    "fold",
    "folder_outputs",
    "map_rows",
    "refuse_overlap",
    "write_rounded",
]
