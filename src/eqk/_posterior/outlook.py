"""From a query's η to the scale of the target, under a family."""

from typing import NamedTuple

import numpy as np

from eqk._design.design import Design
from eqk._design.response import Response
from eqk._forms.cone import Cone, inputs_of
from eqk._forms.working import Mode
from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk._support.errors import one_of
from eqk.family._family import Generalised


class Outlook(NamedTuple):
    """A recipe's last step, for plain rows. It holds no sums."""

    design: Design
    family: Generalised
    cone: Cone | None
    on_link: bool = False  # whether η stays, but for its limits

    @classmethod
    def of(cls, mode: Mode | None) -> "Outlook | None":
        """Return a model's, or None under Gaussian noise."""
        return mode and cls(mode.working.design, mode.working.family, mode.cone)

    def signs(self, chunk: Chunk, may_be_open: Array) -> Array:
        """Return the sign of each row's η if that is infinite, and else 0."""
        signs = np.zeros(chunk.n)
        if self.cone is None:
            return signs
        if (offset := Response.offset_of(chunk)) is not None:
            may_be_open = may_be_open & ~np.isnan(offset)
        if len(rows := np.flatnonzero(may_be_open)):
            signs[rows] = self.cone.signs(inputs_of(self.design, chunk, rows))
        return signs

    def finish(self, chunk: Chunk, out: Array) -> None:
        """Finish some columns of η, in place. The rows that are left open have NaN so far."""
        if self.cone is not None:
            rows = np.flatnonzero(signs := self.signs(chunk, np.isnan(out[:, 0])))
            out[rows] = np.inf * signs[rows, None]
        if not self.on_link:
            out[:] = self.family.mean(out)


def on_scale(outlook: Outlook | None, scale: str) -> Outlook | None:
    """Check the argument of that name, and return the outlook that it asks for."""
    on_link = one_of("scale", scale, ("target", "link")) == "link"
    return outlook and outlook._replace(on_link=on_link)
