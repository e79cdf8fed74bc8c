"""What the stable route warns of."""

import math

from eqk._block import Array
from eqk._errors import AccuracyWarning, EvidenceWarning, RankWarning, listing, warn
from eqk._moments.sums import Sums

# Relative errors that deserve a warning. The second is lower, since it is easily cured.
_LARGEST_ERROR = 1e-5
_LARGEST_SUMMING_ERROR = 1e-7


def warn_of_dependence(sums: Sums, features: list[int | None], terms: Array) -> None:
    names = ["intercept", *sums.design.names()]
    culprits = [
        f"part of {sums.design.parts[term].title}" if feature is None else names[feature]
        for feature, term in zip(features, terms, strict=True)
    ]
    warn(
        f"Under a flat prior, {listing(list(dict.fromkeys(culprits)))} cannot be told from the "
        "columns before: constant, duplicated or linearly dependent. Such a column gets "
        "coefficient 0 and std NaN.",
        RankWarning,
    )


def _targets(positions: list[int]) -> str:
    if len(positions) == 1:
        return f"the target at position {positions[0]}"
    return f"the targets at positions {listing(positions)}"


def warn_of_ignored(positions: list[int]) -> None:
    warn(
        f"The features fit {_targets(positions)} without noise, so the ratios α/β were learnt from "
        "the other targets alone. Fit a constant or noiseless target by itself, giving beta.",
        EvidenceWarning,
    )


def warn_of_no_noise(positions: list[int], n_targets: int) -> None:
    which = "the targets" if len(positions) == n_targets else _targets(positions)
    warn(
        f"The model fits {which} without noise, so the evidence has no finite maximum in β. "
        "β stopped where rounding takes over, and intervals will be too narrow. Give beta.",
        EvidenceWarning,
    )


def warn_if_inaccurate(error: float, summing_error: float) -> None:
    """Warn of the relative errors of the factorisation and of the moments, if they are large."""
    if error > _LARGEST_ERROR or summing_error > _LARGEST_SUMMING_ERROR:
        digits = max(0, math.floor(-math.log10(max(error, summing_error))))
        cause = (
            "The features are nearly dependent: use fewer, or a larger alpha."
            if error > summing_error
            else "The moments were summed in plain doubles: fit from the rows themselves."
        )
        warn(f"Rounding has left about {digits} correct digits. {cause}", AccuracyWarning)
