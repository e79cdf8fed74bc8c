"""One term, in the picture that suits its columns."""

from typing import Any

from matplotlib.axes import Axes

from eqk import Posterior
from eqk._posterior.posterior import model_of
from eqk._support.errors import one_of, probability
from eqk.plot._curves import draw_curve, draw_curves, draw_surface
from eqk.plot._level_plot import draw_levels, draw_pairs
from eqk.plot._term_inputs import inputs_of
from eqk.plot._term_values import Values


def term(
    post: Posterior,
    term: int | str,
    Xq: Any = None,
    *,
    level: float = 0.95,
    scale: str = "link",
    ax: Axes | None = None,
) -> Axes:
    """Draw a term of one or two columns.

    - Numbers: a curve with its credible band.
    - Numbers and a category: a curve and a band for each level. Past 10 levels they are thin
      lines without bands, and past 300 an evenly spaced choice of them.
    - Two columns of numbers: a map of the mean.
    - A category: its levels with error bars. Past 40 levels of text, they are ranked by effect
      and not named.
    - Two categories: groups of error bars, or past 80 pairs a map of the mean.

    A cyclic spline is drawn over one period, and a derived column such as "log(x)" along x,
    on a logarithmic axis if x spans more than a factor of 100.

    Parameters
    ----------
    post : Posterior
        The fitted model.
    term : int or str
        The term's position, the name of a column that it reads, or a product's as in "x:g".
    Xq : array or table, optional
        Rows in memory, or just the term's columns; the picture covers their range or their
        levels. A curve gets a rug of their values, and a map is grey far from them. Only splines
        and categories can do without.
    level : float
        The probability inside a band or an error bar, at each point.
    scale : {"link", "target"}
        The term alone, as it adds to the linear predictor; or the mean of the target. Then every
        term that reads only these columns moves too, any offset is 0, and each other term is at
        its mean over the training rows, which a family needs as `Xq`. The band holds the doubt
        about them all.
    ax : Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    Axes
    """
    model = model_of(post)
    model.require_one_target("plot.term")
    is_effect = one_of("scale", scale, ("link", "target")) == "link"
    design = model.solution.design
    part = design.find(term)
    numbers, labels = inputs_of(design, part, Xq)
    evaluate = Values(post.target(0), part, probability("level", level), is_effect, Xq)
    if len(numbers) == 2:
        return draw_surface(evaluate, numbers[0], numbers[1], ax)
    if len(labels) == 2:
        dependent = model.solution.dependent
        is_undetermined = ((part.span.start <= dependent) & (dependent < part.span.stop)).any()
        if is_undetermined and labels[0].rows is None:
            raise ValueError(
                f"The rows did not determine every pair of levels of {part.title}. Pass the "
                "training rows as Xq, to draw the pairs that occur."
            )
        return draw_pairs(evaluate, labels[0], labels[1], ax)
    if numbers and labels:
        return draw_curves(evaluate, numbers[0], labels[0], ax)
    if numbers:
        return draw_curve(evaluate, numbers[0], ax)
    return draw_levels(evaluate, labels[0], ax)
