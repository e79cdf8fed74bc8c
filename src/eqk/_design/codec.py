"""What a term may ask of the file that it is saved in. `_storage` gives both halves."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Protocol

from eqk._design.levels import Levels
from eqk._rows import Column

Json = Any  # what `json` writes; on the way back, whatever the file held


class Encoder(Protocol):
    """Turns the parts of a term into JSON, and keeps their arrays beside it."""

    def value(self, value: object) -> Json:
        """Write None, a number, text, a float array, a term, or a sequence of those."""

    def levels(self, levels: Levels) -> Json:
        """Write a column's levels."""

    def function(self, function: Callable[..., Any]) -> Json:
        """Write a reference to a function, which the user gives again to `load`."""


class Decoder(Protocol):
    """Undoes each method of `Encoder`. A sequence comes back as a tuple."""

    def value(self, entry: Json) -> Any: ...

    def levels(self, entry: Json, column: Column) -> Levels: ...

    def function(self, entry: Json) -> Callable[..., Any]: ...

    def columns(self, entry: Json) -> Sequence[Column]:
        """Read a list of columns, all of which the model must have."""

    def refuse_unknown(self, what: str) -> NoReturn:
        """Raise for something that only a later release can have written."""
