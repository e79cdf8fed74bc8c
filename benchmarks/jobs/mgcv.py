"""mgcv's `bam` in an R process that stays alive, so that it takes turns with eqk."""

import os
import shutil
import subprocess
import tempfile
from functools import cache, cached_property
from pathlib import Path

import numpy as np

SCRIPT = Path(__file__).with_suffix(".R")


@cache
def is_installed() -> bool:
    """Return whether R and its mgcv package are there."""
    command = ["Rscript", "-e", "quit(status = !nzchar(system.file(package = 'mgcv')))"]
    return bool(shutil.which("Rscript")) and not subprocess.run(command).returncode


class Bam:
    """The model that an R formula makes of some columns. A column of integers is a factor.

    R starts at the first `fit`, which is the warm-up.
    """

    def __init__(self, formula: str, columns: dict[str, np.ndarray], *, threads: int) -> None:
        self._columns = list(columns.values())
        factors = [name for name, column in columns.items() if column.dtype.kind == "i"]
        self._arguments = [formula, " ".join(columns), " ".join(factors), str(threads)]

    @cached_property
    def _process(self) -> subprocess.Popen[str]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "columns.bin")
            np.array(self._columns, dtype=float).tofile(path)
            process = subprocess.Popen(
                ["Rscript", SCRIPT, path, *self._arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                # Its own threads would each start more in OpenBLAS, which slows it several times.
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )
            process.stdout.readline()  # R has read the file
        return process

    def _ask(self, request: str) -> str:
        print(request, file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return answer
        raise ChildProcessError("R failed; its message is above.")

    def fit(self) -> None:
        """Fit the model and wait for it."""
        self._ask("fit")

    def fitted(self, rows: int) -> np.ndarray:
        """Return the last fit's values at the first `rows` rows."""
        return np.array(self._ask(str(rows)).split(), dtype=float)

    def close(self) -> None:
        """End R, if it was started."""
        if "_process" in vars(self):
            self._process.communicate()
