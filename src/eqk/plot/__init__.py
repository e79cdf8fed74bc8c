"""Pictures of estimates, terms, kernels, influence and explanations. Needs the extra ``plot``.

Each function draws on `ax`, or on a new figure, and returns the axes. Many rows are binned, so
that a picture's size does not depend on their number.
"""

from eqk._support.errors import require as _require

_require("matplotlib.pyplot", extra="plot")

from eqk.plot._estimates import estimates  # noqa: E402
from eqk.plot._explanation import explanation  # noqa: E402
from eqk.plot._influence import influence  # noqa: E402
from eqk.plot._kernel import kernel  # noqa: E402
from eqk.plot._term_plot import term  # noqa: E402

__all__ = ["estimates", "explanation", "influence", "kernel", "term"]
