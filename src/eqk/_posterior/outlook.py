"""From a query's η to the scale of the target, under a family."""

from typing import NamedTuple

import numpy as np

from eqk._design.design import Design
from eqk._design.response import Response
from eqk._forms.working import Limit, Mode, limit_signs
from eqk._numerics.block import Array
from eqk._rows import Chunk
from eqk._support.errors import one_of
from eqk.family._family import Generalised


class Outlook(NamedTuple):
    """A recipe's last step, for plain rows. It holds no sums."""

    design: Design
    family: Generalised
    limits: tuple[Limit, ...]
    on_link: bool = False  # whether η stays, but for its limits

    @classmethod
    def of(cls, mode: Mode | None) -> "Outlook | None":
        """Return a model's, or None under Gaussian noise."""
        return mode and cls(mode.working.design, mode.working.family, mode.working.limits)

    def signs(self, chunk: Chunk) -> Array:
        """Return the sign of each row's η if that is infinite, and else 0."""
        if not self.limits:
            return np.zeros(chunk.n)
        block = self.design.block(chunk, np.zeros(self.design.layout.order), drop=True)
        return limit_signs(self.limits, block, Response.offset_of(chunk))

    def finish(self, chunk: Chunk, out: Array) -> None:
        """Finish some columns of η, in place."""
        if self.limits:
            rows = np.flatnonzero(signs := self.signs(chunk))
            out[rows] = np.inf * signs[rows, None]
        if not self.on_link:
            out[:] = self.family.mean(out)


def on_scale(outlook: Outlook | None, scale: str) -> Outlook | None:
    """Check the argument of that name, and return the outlook that it asks for."""
    on_link = one_of("scale", scale, ("target", "link")) == "link"
    return outlook and outlook._replace(on_link=on_link)
