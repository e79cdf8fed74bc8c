"""What is doubtful about a solution, in words. A solve returns these, and never warns."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from eqk._design.design import Design
from eqk._design.part import Part
from eqk._forms.coordinates import Coordinates
from eqk._forms.dependence import Dependence, Dropped
from eqk._numerics.block import Array
from eqk._support.errors import AccuracyWarning, EqkWarning, EvidenceWarning, RankWarning, listing

# Relative errors that deserve a warning. The second is lower, since it is easily cured.
_LARGEST_ERROR = 1e-5
_LARGEST_SUMMING_ERROR = 1e-7
_FEWEST_DIGITS = 2  # the error is only an estimate, so with fewer there may be none

_MOST_NAMED = 20  # columns in one list

Doubt = tuple[str, type[EqkWarning]]
Doubts = list[Doubt]

STILL_RISING = "The search for α stopped while the evidence was still rising.", EvidenceWarning
INTERPOLATION = (
    "The model fits the targets without noise, as it could fit any. The fit is nearly the "
    "interpolant of least norm, and the noise cannot be told from the signal, so intervals "
    "are NaN at and near the training rows. Give beta if you know it.",
    EvidenceWarning,
)


def _labels(design: Design, features: Iterable[int], *, by_level: bool) -> list[str]:
    """Name columns of z. A term with many goes by its title, unless levels are asked for."""
    chosen = np.zeros(design.layout.depth, dtype=bool)
    chosen[list(features)] = True
    labels = ["intercept"] if chosen[0] else []
    for part in design.parts:
        if not (own := chosen[part.span]).any():
            continue
        if not by_level and (part.categories or part.is_smooth) and np.count_nonzero(own) > 1:
            labels.append(part.title)
        else:
            labels += [design.name_of(part.span.start + j) for j in np.flatnonzero(own)]
    return labels


def name_inputs(design: Design, features: Iterable[int]) -> str:
    """List columns of z for a message; several of one category go by its term."""
    return listing(_labels(design, features, by_level=False), _MOST_NAMED)


def described(design: Design, coordinates: Coordinates, found: Dependence) -> Dropped:
    """Name the dropped coordinates, and those that explain them. None has been taken out yet."""
    inputs = coordinates.features_of(found.dropped)
    if not len(found.reported):
        return Dropped(inputs, found.null)

    def names(chosen: Array, by_level: bool) -> str:
        terms = coordinates.term[chosen]
        by_term = {term: chosen[terms == term] for term in np.unique(terms)}
        mixed = [t for t, own in by_term.items() if len(coordinates.features_of(own)) < len(own)]
        labels = _labels(design, coordinates.features_of(chosen), by_level=by_level)
        labels += [f"part of {design.parts[term].title}" for term in mixed]
        return listing(labels, _MOST_NAMED)

    cause = "a constant"
    if len(found.explaining):
        cause = names(found.explaining, by_level=False)
    culprits = names(found.reported, by_level=len(found.reported) <= _MOST_NAMED)
    description = (
        f"Under a flat prior, {culprits} cannot be told from {cause}: the columns are constant, "
        "duplicated or linearly dependent. A dropped column gets coefficient 0 and std NaN, and "
        "those that explain it take its effect."
    )
    terms = coordinates.term[np.append(found.reported, found.explaining)]
    return Dropped(inputs, found.null, [p for p in design.parts if p.place in terms], description)


def _targets(positions: Sequence[int]) -> str:
    if len(positions) == 1:
        return f"the target at position {positions[0]}"
    return f"the targets at positions {listing(positions)}"


def correct_digits(error: float) -> int:
    """Return the number of digits that a relative error leaves."""
    return max(0, math.floor(-math.log10(error)))


def of_ignored(positions: Sequence[int]) -> Doubt:
    """Say that some targets had no say in the ratios."""
    return (
        f"The features fit {_targets(positions)} without noise, so the ratios α/β were learnt from "
        "the other targets alone. Fit a constant or noiseless target by itself, giving beta.",
        EvidenceWarning,
    )


def of_no_noise(positions: Sequence[int], n_targets: int) -> Doubt:
    """Say that some targets' noise is only rounding."""
    which = "the targets" if len(positions) == n_targets else _targets(positions)
    return (
        f"The model fits {which} without noise, though it has rows to spare. So β is as large as "
        "rounding allows, and intervals allow for no noise. If you expect some, look for repeated "
        "rows or a feature that gives the target away, or give beta.",
        EvidenceWarning,
    )


def of_rounding(error: float, summing_error: float = 0) -> Doubts:
    """Tell of large relative errors of the factorisation or the moments, or refuse the fit."""
    if not (error > _LARGEST_ERROR or summing_error > _LARGEST_SUMMING_ERROR):
        return []
    digits = correct_digits(max(error, summing_error))
    cause = (
        "The features are nearly dependent: use fewer, or a larger alpha."
        if error > summing_error
        else "The moments were summed in plain doubles: fit from the rows themselves."
    )
    if digits < _FEWEST_DIGITS:
        raise ValueError(
            f"Rounding would leave the fit under {_FEWEST_DIGITS} correct digits. {cause}"
        )
    return [(f"Rounding has left about {digits} correct digits. {cause}", AccuracyWarning)]


def of_one_level(part: Part) -> Doubt:
    """Say that a flat category has nothing but its reference."""
    message = (
        f"{part.title} has only the level {part.categories[0].book.level(0)!r}, so its effect "
        "cannot be told from the intercept, and it has no estimate."
    )
    return message, RankWarning
