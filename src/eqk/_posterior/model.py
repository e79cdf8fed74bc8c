"""What a posterior holds."""

from typing import NamedTuple

from eqk._moments.sums import Sums
from eqk._solve.solution import Solution
from eqk._solve.solve import Settings


class Model(NamedTuple):
    """A solution, and what it was solved from. `Posterior` is its public face."""

    solution: Solution
    sums: Sums
    settings: Settings
