"""Our own threads, with BLAS held to one, and Ctrl-C while they run."""

from eqk._numerics.threads.blas import claim_buffers, one_blas_thread
from eqk._numerics.threads.interrupts import checkpoint, interruptible
from eqk._numerics.threads.pool import run_all

__all__ = ["checkpoint", "claim_buffers", "interruptible", "one_blas_thread", "run_all"]
