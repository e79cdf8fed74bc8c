"""The levels that only pandas has, as JSON and back: intervals from `cut`, and periods."""

from typing import Any

import numpy as np

from eqk._rows.zones import zone_name, zone_named


def write(level: Any) -> dict[str, Any] | None:
    """Return an interval or a period as JSON values, and None for anything else."""
    import pandas as pd

    if isinstance(level, pd.Period):
        return {"period": [level.ordinal, level.freqstr]}
    if isinstance(level, pd.Interval):
        return {"interval": [_write_bound(level.left), _write_bound(level.right), level.closed]}
    return None


def read(tag: str, value: Any) -> Any:
    """Undo `write`."""
    if tag not in ("period", "interval"):
        raise ValueError(f"a level has the unknown type {tag!r}")

    import pandas as pd

    if tag == "period":
        ordinal, frequency = value
        return pd.Period(ordinal=ordinal, freq=frequency)
    left, right, closed = value
    return pd.Interval(_read_bound(left), _read_bound(right), closed)


def _write_bound(bound: Any) -> Any:
    import pandas as pd

    if isinstance(bound, pd.Timestamp):
        return {"timestamp": [bound.isoformat(), zone_name(bound.tz) or None]}
    if isinstance(bound, pd.Timedelta):
        return {"nanoseconds": bound.value}
    return int(bound) if isinstance(bound, int | np.integer) else {"float": repr(float(bound))}


def _read_bound(entry: Any) -> Any:
    import pandas as pd

    if isinstance(entry, int):
        return entry
    if "timestamp" in entry:
        text, zone = entry["timestamp"]
        if zone is None:
            return pd.Timestamp(text)
        return pd.Timestamp(text).tz_convert(zone_named(zone_name(zone)) or "UTC")
    return float(entry["float"]) if "float" in entry else pd.Timedelta(entry["nanoseconds"])
