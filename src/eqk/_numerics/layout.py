"""Where things lie in a row z = [1, φ, t]."""

import itertools
from collections.abc import Iterable


class Layout:
    """The constant, each term's features, and the targets.

    Attributes
    ----------
    spans : each term's columns
    width : M, the number of features
    depth : the number of inputs, which are the constant and the features
    order : the number of columns
    """

    __slots__ = ("depth", "n_targets", "order", "spans", "width")

    def __init__(self, sizes: Iterable[int], n_targets: int = 1) -> None:
        edges = list(itertools.accumulate(sizes, initial=1))
        self.spans = [slice(start, stop) for start, stop in itertools.pairwise(edges)]
        self.n_targets = n_targets
        self.depth = edges[-1]
        self.width = self.depth - 1
        self.order = self.depth + n_targets

    @property
    def features(self) -> slice:
        return slice(1, self.depth)

    @property
    def inputs(self) -> slice:
        return slice(0, self.depth)

    @property
    def targets(self) -> slice:
        return slice(self.depth, self.order)
