"""What a value may ask of the file that it is loaded from."""

from typing import Protocol

from eqk._numerics.block import Array


class SavedArrays(Protocol):
    """The arrays of a saved model. Each must have the shape asked for, where None is any length."""

    def floats(self, name: str, *shape: int | None) -> Array: ...

    def integers(self, name: str, *shape: int | None) -> Array: ...
