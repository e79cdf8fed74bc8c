"""mgcv's `bam` as a peer."""

import numpy as np

from benchmarks.jobs import r


def is_installed() -> bool:
    """Return whether R and its mgcv package are there."""
    return r.has("mgcv")


class Bam(r.Session):
    """The model that an R formula makes of some columns. A column of integers is a factor.

    R starts at the first `fit`, which is the warm-up.
    """

    def __init__(self, formula: str, columns: dict[str, np.ndarray], *, threads: int) -> None:
        super().__init__("mgcv", columns)
        self._call = f"bam({formula}, data = data, discrete = TRUE, nthreads = {threads})"

    def fit(self) -> None:
        """Fit the model and wait for it."""
        # A factor does not count as an integer, so only the warm-up converts.
        self.run("data[] <- lapply(data, function(x) if (is.integer(x)) factor(x) else x)")
        self.run(f"model <- {self._call}")

    def fitted(self, rows: int) -> np.ndarray:
        """Return the last fit's values at the first `rows` rows."""
        return self.numbers(f"head(fitted(model), {rows})")
