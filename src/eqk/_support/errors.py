"""Warnings, and checks of plain arguments."""

import importlib
import math
import numbers
import warnings
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from eqk._support.caller import find_caller


class EqkWarning(UserWarning):
    """The result is right, or NaN, and there is something to know about it."""


class BackendWarning(EqkWarning):
    """The compiled back end did not load."""


class AccuracyWarning(EqkWarning):
    """Rounding has taken many of the result's digits."""


class RankWarning(EqkWarning):
    """The data do not determine part of the result."""


class DataWarning(EqkWarning):
    """There is a doubt about how the input was read."""


class OrderWarning(DataWarning):
    """Files were listed in sorted order, and are read so, though their numbers run otherwise."""


class EvidenceWarning(EqkWarning):
    """A learnt α or β is doubtful."""


def warn(message: str, category: type[EqkWarning]) -> None:
    """Warn, pointing at the user's line.

    Python's record of the lines that have warned is left out: it would silence a second doubtful
    result from the same line, which would then pass for a sound one.
    """
    caller = find_caller()
    warnings.warn_explicit(message, category, caller.filename, caller.line, caller.module)


def overflow() -> ValueError:
    """Return the error for a result that float64 cannot hold."""
    return ValueError("The result overflows float64. Rescale the inputs.")


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f'This needs {package}: pip install "eqk[{extra}]"') from error


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    """Return a finite number above zero as a float."""
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}.")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not or_zero):
        wanted = "zero or positive" if or_zero else "positive"
        raise ValueError(f"{name} must be finite and {wanted}, not {value}.")
    return number


def probability(name: str, value: Any) -> float:
    """Return a number strictly between 0 and 1."""
    if positive(name, value) >= 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value}.")
    return float(value)


def whole(name: str, value: Any, *, least: int = 1) -> int:
    """Return an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def flag(name: str, value: Any) -> bool:
    """Return a truth value, refusing the likes of "no"."""
    if not (isinstance(value, bool | numbers.Integral) or getattr(value, "dtype", None) == "bool"):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(name: str, value: Any, choices: Sequence[str]) -> str:
    """Return one of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, not {value!r}.")
    return value


def drops_missing(missing: Any) -> bool:
    """Check the argument of that name."""
    return one_of("missing", missing, ("raise", "drop")) == "drop"


def listing(items: Sequence[Any], most: int = 8) -> str:
    """Return the first few items, quoted, for a message."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(repr(item) for item in items[:most]) + more
