"""An R process that holds the data and stays alive, so that it takes turns with eqk."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

SCRIPT = Path(__file__).with_suffix(".R")


@cache
def has(package: str) -> bool:
    """Return whether R and a package of it are there."""
    command = ["Rscript", "-e", f"quit(status = !nzchar(system.file(package = '{package}')))"]
    return bool(shutil.which("Rscript")) and not subprocess.run(command).returncode


def _write(column: np.ndarray, stem: Path) -> Path:
    """Write a column to a file whose suffix tells R its type."""
    if column.dtype.kind in "OU":
        path = stem.with_suffix(".text")
        path.write_text("\n".join(column) + "\n")
    elif column.dtype.kind == "i":
        path = stem.with_suffix(".integer")
        column.astype(np.int32).tofile(path)
    else:
        path = stem.with_suffix(".double")
        column.astype(float, copy=False).tofile(path)
    return path


class Session:
    """R with a package loaded and some columns as `data`. It starts at the first request."""

    def __init__(self, package: str, columns: Mapping[str, ArrayLike]) -> None:
        self._package, self._columns = package, columns
        self._folder = tempfile.TemporaryDirectory()

    @cached_property
    def _process(self) -> subprocess.Popen[str]:
        paths = [
            _write(np.asarray(column), Path(self._folder.name, name))
            for name, column in self._columns.items()
        ]
        return subprocess.Popen(
            ["Rscript", SCRIPT, self._package, *paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # A package's own threads would each start more in OpenBLAS, which slows it severalfold.
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        )

    def numbers(self, code: str) -> np.ndarray:
        """Return what a line of R gives."""
        print(code, file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return np.array(answer.split(), dtype=float)
        raise ChildProcessError("R failed; its message is above.")

    def run(self, code: str) -> None:
        """Run a line of R and wait for it."""
        self.numbers(f"{code}; NULL")

    def close(self) -> None:
        """End R, if it was started."""
        if "_process" in vars(self):
            self._process.communicate()
        self._folder.cleanup()
