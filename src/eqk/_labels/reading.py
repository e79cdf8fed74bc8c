"""Keys from NumPy arrays and from Python objects."""

import datetime as dt
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from eqk._labels.hashing import encoded
from eqk._labels.keys import CodedKeys, CrossedKeys, Form, IntegerKeys, Keys, ObjectKeys, TextKeys
from eqk._labels.values import as_level, is_missing
from eqk._numerics.block import Array

# The microseconds that a Python datetime can hold.
FIRST_TICK, LAST_TICK = np.array([dt.datetime.min, dt.datetime.max], "M8[us]").view(np.int64)


def keys_of_levels(levels: Sequence[Any]) -> Keys:
    """Return levels, as `as_level` leaves them, in arrays if they are all of one plain type."""
    types = set(map(type, levels))
    if types == {str}:
        return TextKeys(*encoded(levels))
    if types == {bool}:
        return IntegerKeys(np.array(levels), Form.TRUTH)
    if types == {int}:
        low, high = min(levels), max(levels)
        if low >= -(2**63) and high < 2**63:
            return IntegerKeys(np.array(levels, dtype=np.int64))
        if low >= 0 and high < 2**64:
            return IntegerKeys(np.array(levels, dtype=np.uint64).view(np.int64), Form.UNSIGNED)
    if types == {dt.datetime} and not any(level.tzinfo for level in levels):
        return IntegerKeys(np.array(levels, dtype=Form.TIME.dtype).view(np.int64), Form.TIME)
    if types == {dt.timedelta} and max(map(abs, levels)) < dt.timedelta(microseconds=2**63):
        ticks = np.array(levels, dtype=Form.DURATION.dtype).view(np.int64)
        return IntegerKeys(ticks, Form.DURATION)
    if types == {tuple} and len(set(map(len, levels))) == 1 and levels[0]:
        parts = [keys_of_levels(part) for part in zip(*levels, strict=True)]
        if not any(isinstance(part, ObjectKeys) for part in parts):
            return CrossedKeys(parts)
    return ObjectKeys(levels)


def coded_keys(distinct: Sequence[Any] | Array, codes: Array) -> Keys:
    """Return the keys of a column that has been factorised into Python objects."""
    present = np.array([not is_missing(value) for value in distinct], dtype=bool)
    levels = [as_level(distinct[place]) for place in np.flatnonzero(present).tolist()]
    if len(levels) < len(distinct):
        codes = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)[codes]
    return CodedKeys.of(codes, keys_of_levels(levels))


def _of_objects(values: list[Any]) -> Keys:
    if set(map(type, values)) in ({str}, {int}):
        return keys_of_levels(values)
    places: dict[Hashable, int] = {}
    codes = [places.setdefault(value, len(places)) for value in values]
    return coded_keys(list(places), np.array(codes, dtype=np.intp))


def _of_floats(values: Array) -> Keys | None:
    absent = np.isnan(values)
    whole = np.where(absent, 0, values) if absent.any() else values
    if float(np.abs(whole).max(initial=0)) >= 2**63:
        return None
    integers = whole.astype(np.int64)
    return IntegerKeys(integers).lacking(absent) if (integers == whole).all() else None


def _of_times(values: Array) -> Keys | None:
    form = Form.TIME if values.dtype.kind == "M" else Form.DURATION
    ticks, absent = values.astype(form.dtype, copy=False).view(np.int64), np.isnat(values)
    if form is Form.TIME and not (absent | ((ticks >= FIRST_TICK) & (ticks <= LAST_TICK))).all():
        return None
    return IntegerKeys(ticks, form).lacking(absent)


def _of_unicode(values: Array) -> Keys:
    letters = np.ascontiguousarray(values).view(np.uint32)
    if letters.max(initial=0) > 127:
        return TextKeys(*encoded(values.tolist()))
    starts = np.arange(len(values)) * (values.itemsize // 4)
    return TextKeys(letters.astype(np.uint8), starts, starts + np.char.str_len(values))


def keys_of(values: Array) -> Keys:
    """Return the keys of a 1-D array."""
    if type(values) is not np.ndarray and np.ma.isMaskedArray(values):
        return keys_of(np.ma.getdata(values)).lacking(np.ma.getmaskarray(values))
    kind = values.dtype.kind
    if kind == "u" and values.itemsize == 8 and values.max(initial=0) >= 2**63:
        return IntegerKeys(values, Form.UNSIGNED)
    if kind in "iub":
        return IntegerKeys(values, Form.TRUTH if kind == "b" else Form.INTEGER)
    if kind in "OT":
        return _of_objects(values.tolist())
    if kind == "U":
        return _of_unicode(values)
    if kind == "f" and (keys := _of_floats(values)) is not None:
        return keys
    if kind in "mM" and (keys := _of_times(values)) is not None:
        return keys
    distinct, codes = np.unique(values, return_inverse=True)
    return coded_keys(distinct if kind in "mM" else distinct.tolist(), codes)
