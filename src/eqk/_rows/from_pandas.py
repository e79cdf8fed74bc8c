"""What Arrow keeps of pandas only in a note: periods, intervals, categories and the index."""

import json
from typing import Any

from eqk._rows.libraries import library_of

CATEGORICAL = "categorical"


def _extension_note(dtype: Any) -> str | None:
    dtype = dtype.value_type if hasattr(dtype, "index_type") else dtype  # of a dictionary
    is_of_pandas = getattr(dtype, "extension_name", "").startswith("pandas.")
    return str(dtype.to_pandas_dtype()) if is_of_pandas else None


def arrow_notes(schema: Any) -> dict[str, str]:
    """Return the name of pandas' type, such as "period[M]", for the columns that need one.

    Arrow knows the extension types only once pandas has registered them. Its note on the whole
    table is always there, but outlives a cast.
    """
    noted = {c.get("field_name"): c for c in (schema.pandas_metadata or {}).get("columns", ())}
    notes = {}
    for field in schema:
        column = noted.get(field.name, {})
        was, stored = str(column.get("numpy_type")), str(field.type)
        if note := _extension_note(field.type):
            notes[field.name] = note
        elif column.get("pandas_type") == CATEGORICAL:
            notes[field.name] = CATEGORICAL
        elif f"{was[:6]} {stored}".startswith(("period int64", "interv struct")):
            notes[field.name] = was
    return notes


def polars_notes(schema: Any) -> dict[str, str]:
    """Return the same for a Polars table, which keeps periods as an extension type."""
    return {
        name: f"period[{json.loads(dtype.ext_metadata())['freq']}]"
        for name, dtype in schema.items()
        if hasattr(dtype, "ext_name") and dtype.ext_name() == "pandas.period"
    }


def restored(column: Any, note: str) -> Any:
    """Return an Arrow or Polars column of periods or intervals as the pandas series that it was."""
    import pandas as pd

    read = pd.api.types.pandas_dtype(note).__from_arrow__
    if library_of(column) == "polars":
        return pd.Series(read(column.ext.storage().to_arrow()))
    if not hasattr(column.type, "index_type"):
        return pd.Series(read(column))
    parts = [
        pd.Categorical.from_codes(chunk.indices.fill_null(-1).to_numpy(), read(chunk.dictionary))
        for chunk in column.chunks
    ]
    return pd.Series(pd.api.types.union_categoricals(parts))


def stored_index(table: Any) -> frozenset[str]:
    """Return the columns of an Arrow table, dataset or schema that were a pandas table's index."""
    if library_of(table) != "pyarrow":
        return frozenset()
    notes = getattr(getattr(table, "schema", table), "pandas_metadata", None)
    columns = (notes or {}).get("index_columns", ())
    return frozenset(column for column in columns if isinstance(column, str))  # a range is a dict
