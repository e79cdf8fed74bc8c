"""A cached property that takes no lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


def _snapshot(instance: object) -> dict[str, Any]:
    return vars(instance).copy()


class cached_property(Generic[T]):
    """Compute an attribute when it is first read, and keep it in the instance.

    Up to Python 3.11, that of `functools` holds one lock for all instances while it computes. Ours
    run the user's code, which may wait for another thread that needs the same lock. Here two
    threads may both compute the value, and both get the one that was stored first.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type[Any], name: str) -> None:
        # A Dask worker pickles a task for another while its own thread fills these properties.
        # Pickle would walk the live dictionary, and fail when that grows.
        if owner.__getstate__ is object.__getstate__:
            owner.__getstate__ = _snapshot  # type: ignore[assignment]

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
