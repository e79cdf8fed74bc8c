"""One Arrow schema for many files. Imported only when they arrive."""

from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
from pyarrow import types

_TEXT = (pa.string(), pa.large_string(), pa.string_view())


def _is_number(kind: pa.DataType) -> bool:
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean)
    return any(test(kind) for test in tests)


def wider(one: pa.DataType, other: pa.DataType) -> pa.DataType | None:
    """Return a type that holds the values of both, or None if they are of different kinds."""
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if types.is_dictionary(one):
        return wider(one.value_type, other)
    if types.is_dictionary(other):
        return wider(one, other.value_type)
    if one in _TEXT and other in _TEXT:
        return pa.large_string()
    if _is_number(one) and _is_number(other):
        if not all(types.is_integer(kind) or types.is_boolean(kind) for kind in (one, other)):
            return pa.float64()
        is_signed = types.is_signed_integer(one) or types.is_signed_integer(other)
        return pa.int64() if is_signed else pa.uint64()
    for day, moment in ((one, other), (other, one)):
        if types.is_date(day) and types.is_timestamp(moment) and moment.tz is None:
            return moment
    if one.id != other.id:
        return None
    try:  # units of time, and the items of lists
        both = [pa.schema({"": one}), pa.schema({"": other})]
        return pa.unify_schemas(both, promote_options="permissive").field(0).type
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


class CommonColumns:
    """Every column that some file has, at its widest. A fault matters once its column is read."""

    def __init__(
        self, files: Sequence[tuple[str, Mapping[str, pa.DataType]]], faults: Mapping[str, str]
    ) -> None:
        self.types: dict[str, pa.DataType] = {}
        self.faults = dict(faults)  # by column: the cause, and a way out
        typed_by: dict[str, str] = {}
        for path, columns in files:
            for column, kind in columns.items():
                known = self.types.get(column, pa.null())
                if types.is_null(known):
                    typed_by[column] = path
                if (common := wider(known, kind)) is not None:
                    self.types[column] = common
                else:
                    self.faults.setdefault(
                        column,
                        f"Column {column!r} is {kind} in {path!r}, but {known} in "
                        f"{typed_by[column]!r}. Write the files alike",
                    )
        for path, columns in files:
            for column in self.types.keys() - columns.keys():
                self.faults.setdefault(
                    column,
                    f"{path!r} has no column {column!r}, which {typed_by[column]!r} has. Write the "
                    "files alike",
                )

    def check(self, columns: Iterable[str]) -> None:
        """Refuse columns on which the files disagree."""
        for column in columns:
            if column in self.faults:
                raise ValueError(
                    f"{self.faults[column]}, or give a basis that names only other columns."
                )

    def widened(self, values: pa.Array, column: str, path: str) -> pa.Array:
        """Return one file's values in their column's common type."""
        kind = self.types[column]
        if values.type == kind:
            return values
        try:
            return values.cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise ValueError(
                f"Column {column!r} is {values.type} in {path!r}, and does not fit the {kind} "
                f"that other files need. Write the files alike. {error}"
            ) from error
