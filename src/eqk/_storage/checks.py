"""Checks of what a file holds, and the errors that a user sees when they fail."""

import contextlib
from collections.abc import Iterator


class UnknownError(Exception):
    """A sound file holds something that a later release added. Its text names that."""


@contextlib.contextmanager
def faults_of(name: str) -> Iterator[None]:
    """Damage shows as almost any error in zipfile, json, NumPy or a term's own checks."""
    try:
        yield
    except MemoryError:
        raise
    except UnknownError as error:
        raise ValueError(
            f"{name!r} holds {error}, which this release does not know. Upgrade eqk."
        ) from None
    except Exception as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{name!r} is damaged, or is not a saved eqk model: {reason}.") from error
