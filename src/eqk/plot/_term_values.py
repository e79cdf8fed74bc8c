"""A term's values at some points, on the link's scale or the target's."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from eqk import Posterior, Query
from eqk._design.part import Part
from eqk._numerics.block import Array
from eqk._posterior.estimates.freedom import interval_df
from eqk._posterior.posterior import model_of
from eqk._posterior.predictive import student_quantile
from eqk._posterior.queries import as_question
from eqk._posterior.questions import Contrast
from eqk._rows import Column
from eqk._rows.zones import clock_offsets
from eqk.plot._term_inputs import period_of


class Values(NamedTuple):
    """What a picture shows of one term of a model of one target."""

    post: Posterior
    part: Part
    level: float
    is_effect: bool  # the term alone, and not the mean of the target
    rows: Any = None  # over which a family's other terms take their mean

    @property
    def _moving(self) -> list[Part]:
        """The terms that read nothing but this one's columns, and so move with it."""
        design = model_of(self.post).solution.design
        own = set(design.columns_for(self.part))
        return [part for part in design.parts if set() < set(design.columns_for(part)) <= own]

    @property
    def name(self) -> str:
        model = model_of(self.post)
        if self.is_effect:
            link = model.mode and model.mode.working.family.link
            return f"effect, on the {link} scale" if link else "effect"
        notes = ["other terms at their mean"] * (
            len(model.solution.design.parts) > len(self._moving)
        )
        notes += ["offset 0"] * model.response.has_offset
        target, outcomes = model.sums.targets.labels[0], model.response.outcomes
        name = f"chance that {target} is {outcomes[1]!r}" if outcomes else f"mean of {target}"
        return name + f"\n({', '.join(notes)})" * bool(notes)

    def __call__(self, at: dict[Column, Array]) -> Array:
        """Return the middle, the low end and the high end as rows, at one array a column."""
        post, model = self.post, model_of(self.post)
        parts = [self.part] if self.is_effect else self._moving
        curve = reduce(add, (post.term(part.place, self._points(part, at)) for part in parts))
        effect = post.predictive(curve)
        if self.is_effect:
            return np.stack([effect.mean, *effect.interval(self.level)])
        others = self._others()
        rest, between = post.predictive(others), post.covariance(curve, others).to_numpy()[:, 0]
        std = np.sqrt(np.maximum(effect.latent_std**2 + rest.latent_std**2 + 2 * between, 0))
        reach = -student_quantile(interval_df(model), (1 - self.level) / 2) * std
        links = effect.mean + rest.mean + np.outer([0, -1, 1], reach)
        return links if model.mode is None else model.mode.working.family.mean(links)

    def _points(self, part: Part, at: dict[Column, Array]) -> Array:
        design, at = model_of(self.post).solution.design, dict(at)
        for column in at:
            # A cycle's axis is the clock's, but an array is in UTC.
            if period_of(design, self.part, column):
                at[column] = at[column] - clock_offsets(at[column], design.kinds.clock(column))
        own = design.columns_for(part)
        # An array as wide as the whole model is read in the model's order.
        order = design.columns if len(own) == len(design.columns) else own
        return np.column_stack([at[column] for column in order])

    def _others(self) -> Query:
        """Return the intercept and the other terms, at their mean."""
        model, moving = model_of(self.post), self._moving
        solution, gram = model.solution, model.sums.gram
        if model.mode is None or len(moving) == len(solution.design.parts):
            features = (gram.sums / gram.weight + gram.shift)[: len(solution.shift)]
        else:  # its sums are under the working weights, which favour the doubtful rows
            features = self._mean_row() + solution.shift
        for part in moving:
            features[part.span] = 0
        return Query(Contrast(solution, features - solution.shift, "the other terms"))

    def _mean_row(self) -> Array:
        if self.rows is None:
            raise ValueError(
                'Under a family, scale="target" holds the other terms at their mean over Xq. Pass '
                "the training rows as Xq."
            )
        model = model_of(self.post)
        offset = 0 if model.response.has_offset else None
        mean = self.post.contrast(self.rows, offset=offset, scale="link")
        return as_question(mean, model.solution).inputs(model.solution, model.sums.drop)[0]
