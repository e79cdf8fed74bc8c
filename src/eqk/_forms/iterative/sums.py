"""Sums that are many sparse rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from scipy import sparse

from eqk._design.part import Part
from eqk._forms.dual.sums import HeldSums
from eqk._forms.iterative.bordered import BorderedRows


@dataclass(frozen=True, eq=False)
class SparseRowSums(HeldSums):
    """They are held and saved as wide rows are."""

    form = "sparse_rows"

    def route(self, stable: bool) -> str:
        return "sparse rows; the model and its file hold the training rows"

    def bordered(self, parts: Sequence[Part], mapping: sparse.csr_array) -> BorderedRows:
        """Return them with some terms in the block."""
        return BorderedRows(self.gram, self.design, parts, mapping)
