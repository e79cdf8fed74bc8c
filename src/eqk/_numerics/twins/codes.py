"""Numbering labels: a hash table of integers, text as hashes, and sums by code.

A `Text` is bytes, with where each row's start and stop among them.
"""

import numpy as np

from eqk._numerics.block import UNSEEN_CODE, Array
from eqk._numerics.twins.shapes import check_shape, count_columns, require

Text = tuple[Array, Array, Array]


def mixed(bits: Array) -> Array:
    """Return SplitMix64 of each uint64, which is one to one."""
    x = bits + np.uint64(0x9E3779B97F4A7C15)
    x ^= x >> np.uint64(30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x


def _check_vector(name: str, array: Array, length: int, dtype: type) -> None:
    if not isinstance(array, np.ndarray) or array.dtype != dtype:
        raise TypeError(f"A kernel was called wrongly: {name} must be an array of {dtype}.")
    require(array.shape == (length,), f"{name} must have the shape ({length},)")
    require(array.flags.c_contiguous, f"{name} must have contiguous entries")


def _homes(keys: Array, slots: Array, low: int | None) -> Array:
    """Return the first slot to try for each key, or −1 if it is outside a direct table."""
    if low is None:
        return (mixed(keys.view(np.uint64)) & np.uint64(len(slots) - 1)).astype(np.intp)
    places = keys.view(np.uint64) - np.uint64(low % 2**64)
    return np.where(places < len(slots), places.view(np.int64), -1)


def _look_up(keys: Array, slots: Array, low: int | None, levels: Array, out: Array) -> None:
    out[:] = UNSEEN_CODE
    places = _homes(keys, slots, low)
    rows = np.flatnonzero(places >= 0)
    for _ in range(len(slots) + 1):
        rows = rows[slots[places[rows]] != 0]
        if not len(rows):
            return
        codes = slots[places[rows]] - 1
        if codes.min() < 0 or codes.max() >= len(levels):
            break
        found = levels[codes] == keys[rows]
        out[rows[found]] = codes[found]
        rows = rows[~found]
        places[rows] = (places[rows] + 1) % len(slots)
    require(False, "a slot must name a level")


def code_integers(
    keys: Array, slots: Array, low: int | None, levels: Array, count: int, adds: bool, out: Array
) -> tuple[int, int]:
    """Write each key's place among the first `count` levels; return the rows done, and the count.

    A slot holds a place plus 1, or 0. A key's slot is key − `low`; or without `low`, the first from
    `mixed(key)` on that is free or its own. A new key gets UNSEEN_CODE, unless the call `adds` it:
    then the work stops before the first key for which `levels` or `slots` have no room.
    """
    _check_vector("keys", keys, len(keys), np.int64)
    _check_vector("out", out, len(keys), np.int32)
    _check_vector("slots", slots, len(slots), np.int32)
    _check_vector("levels", levels, len(levels), np.int64)
    require(0 <= count <= len(levels) < 2**31, "count must lie within levels")
    is_roomy = len(slots) > len(levels) and len(slots).bit_count() == 1
    require(low is not None or is_roomy, "slots must be a power of two, and outnumber levels")
    _look_up(keys, slots, low, levels[:count], out)
    if not adds or not len(rows := np.flatnonzero(out == UNSEEN_CODE)):
        return len(keys), count
    _, firsts, inverse = np.unique(keys[rows], return_index=True, return_inverse=True)
    out[rows] = count + np.argsort(np.argsort(firsts))[inverse]
    firsts = rows[np.sort(firsts)]
    places = _homes(keys[firsts], slots, low)
    taken = min(len(firsts), len(levels) - count, *np.flatnonzero(places < 0)[:1].tolist())
    levels[count : count + taken] = keys[firsts[:taken]]
    places, held = places[:taken], np.arange(count, count + taken) + 1
    while len(held):
        is_free = slots[places] == 0
        slots[places[is_free]] = held[is_free]
        lost = slots[places] != held
        places, held = (places[lost] + 1) % len(slots), held[lost]
    return (int(firsts[taken]) if taken < len(firsts) else len(keys)), count + taken


def _checked(text: Text) -> Text:
    data, starts, stops = text
    _check_vector("data", data, len(data), np.uint8)
    _check_vector("starts", starts, len(starts), np.int64)
    _check_vector("stops", stops, len(starts), np.int64)
    fits = (starts >= 0) & (starts <= stops) & (stops <= len(data))
    require(fits.all(), "a span must lie within its text")
    return text


def _words(data: Array, starts: Array, stops: Array) -> Array:
    places = starts[:, None] + np.arange(8)
    inside = places < stops[:, None]
    letters = np.zeros(places.shape, dtype=np.uint8)
    letters[inside] = data[places[inside]]
    return letters.view("<u8")[:, 0]


def text_words(text: Text, out: Array) -> None:
    """Write each row's first eight bytes as a number, the first lowest, padded with zeros."""
    _check_vector("out", out, len(text[1]), np.uint64)
    out[:] = _words(*_checked(text))


def hash_text(text: Text, out: Array) -> None:
    """Write a hash of each row: its length, with each eight bytes mixed in, in turn."""
    data, starts, stops = _checked(text)
    _check_vector("out", out, len(starts), np.uint64)
    out[:] = mixed(~(stops - starts).view(np.uint64))
    rows, depth = np.arange(len(starts)), 0
    while len(rows := rows[starts[rows] + depth < stops[rows]]):
        out[rows] = mixed(out[rows] ^ _words(data, starts[rows] + depth, stops[rows]))
        depth += 8


def same_text(text: Text, other: Text, out: Array) -> None:
    """Write whether each row is the same in both."""
    (data, starts, stops), (theirs, begins, ends) = _checked(text), _checked(other)
    _check_vector("out", out, len(starts), np.bool_)
    require(len(starts) == len(begins), "both texts must have as many spans")
    out[:] = stops - starts == ends - begins
    rows, depth = np.arange(len(starts)), 0
    while len(rows := rows[out[rows] & (starts[rows] + depth < stops[rows])]):
        own = _words(data, starts[rows] + depth, stops[rows])
        out[rows] = own == _words(theirs, begins[rows] + depth, ends[rows])
        depth += 8


def pack_text(text: Text, out: Array) -> None:
    """Write the rows' bytes end to end."""
    data, starts, stops = _checked(text)
    lengths = stops - starts
    _check_vector("out", out, int(lengths.sum()), np.uint8)
    out[:] = data[np.repeat(stops - np.cumsum(lengths), lengths) + np.arange(len(out))]


def add_rows(codes: Array, rows: Array, out: Array, step: Array | None = None) -> None:
    """Add each row, in turn, to the row of `out` that its code names. A negative one names none.

    With a `step`, a row is pieces of that length, and each gains its first entry times the step.
    """
    _check_vector("codes", codes, len(codes), np.int32)
    for array in (rows, out):
        is_matrix = array.ndim == 2 and array.dtype == np.float64 and array.flags.c_contiguous
        require(is_matrix, "rows and out must be contiguous matrices of float64")
    require(rows.shape == (len(codes), out.shape[1]), "rows must have a row of out for each code")
    require(codes.max(initial=-1) < len(out), "a code must name a row of out")
    if step is not None:
        _check_vector("step", step, len(step), np.float64)
        require(len(step) > 0 and rows.shape[1] % len(step) == 0, "step must divide a row")
        pieces = rows.reshape(-1, len(step))
        rows = (pieces + pieces[:, :1] * step).reshape(rows.shape)
    np.add.at(out, codes[codes >= 0], rows[codes >= 0])


@np.errstate(all="ignore")
def add_scores(
    codes: Array,
    smoother: Array,
    residuals: Array,
    weights: Array | None,
    counts: Array,
    out: Array,
) -> None:
    """As `add_rows`, for the rows [count, s²/ω, s ⊗ e] of a smoother s and residuals e."""
    n, k, targets = len(codes), count_columns(smoother), count_columns(residuals)
    check_shape((n,), weights=weights, counts=counts)
    check_shape((n, k), smoother=smoother)
    check_shape((n, targets), residuals=residuals)
    require(targets > 0, "residuals must have a column")
    shares = np.square(smoother) / (1 if weights is None else weights[:, None])
    scores = (smoother[:, :, None] * residuals[:, None]).reshape(n, k * targets)
    add_rows(codes, np.ascontiguousarray(np.column_stack([counts, shares, scores])), out)
