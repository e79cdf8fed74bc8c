"""Where a codebook keeps its levels: a store for each form. No key that they meet is missing."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from eqk._labels.hashing import as_integer, as_ticks, encoded
from eqk._labels.keys import Form, IntegerKeys, Keys, ObjectKeys, TextKeys
from eqk._labels.numbering import IntegerTable, sorting_order, with_room
from eqk._labels.values import sort_levels
from eqk._numerics.backend import kernels
from eqk._numerics.block import UNSEEN_CODE, Array

_FEW = 256  # levels, which Python sorts sooner than arrays are set up


class Store(ABC):
    """Distinct levels, in the order first seen."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def keys(self) -> Keys:
        """Return the levels."""

    @abstractmethod
    def add(self, keys: Keys) -> Array | None:
        """Return the codes; or None, with `keys()` as it was, if it cannot hold these."""

    @abstractmethod
    def find(self, keys: Keys) -> Array:
        """Return the codes of keys in any form. A codebook never asks an empty store."""

    def order(self) -> Array:
        """Return the permutation that sorts the levels."""
        places = {level: place for place, level in enumerate(self.keys().tolist())}
        return np.array([places[level] for level in sort_levels(places)], dtype=np.intp)


def spread(codes: Array, rows: Sequence[int] | Array, n: int, fill: int = UNSEEN_CODE) -> Array:
    """Return n codes, of which only some rows are given."""
    out = np.full(n, fill, dtype=np.int32)
    out[rows] = codes
    return out


class ObjectStore(Store):
    """Levels of any types."""

    def __init__(self, levels: Sequence[Hashable] = ()) -> None:
        self._places = {level: place for place, level in enumerate(levels)}
        self._keys = ObjectKeys(levels)

    def __len__(self) -> int:
        return len(self._places)

    def keys(self) -> Keys:
        if len(self._keys) < len(self._places):
            self._keys = ObjectKeys(list(self._places))
        return self._keys

    def add(self, keys: Keys) -> Array:
        places = self._places
        return np.array([places.setdefault(key, len(places)) for key in keys.tolist()], np.int32)

    def find(self, keys: Keys) -> Array:
        return np.array([self._places.get(key, UNSEEN_CODE) for key in keys.tolist()], np.int32)


class IntegerStore(Store):
    """Levels of 64 bits."""

    def __init__(self, form: Form, distinct: Array | None = None) -> None:
        self._form, self._table = form, IntegerTable(distinct)

    def __len__(self) -> int:
        return self._table.count

    def keys(self) -> Keys:
        return IntegerKeys(self._table.values, self._form)

    def add(self, keys: Keys) -> Array | None:
        if not isinstance(keys, IntegerKeys):
            return None
        if keys.form is not self._form:
            if {keys.form, self._form} != {Form.INTEGER, Form.UNSIGNED}:
                return None
            signed = keys.values if keys.form is Form.INTEGER else self._table.values
            if signed.min(initial=0) < 0:
                return None
            self._form = Form.UNSIGNED
        return self._table.add(keys.values)

    def find(self, keys: Keys) -> Array:
        is_unsigned, kind = self._form is Form.UNSIGNED, self._form.kind
        if isinstance(keys, IntegerKeys) and keys.form.kind is kind:
            codes = self._table.find(keys.values)
            if (keys.form is Form.UNSIGNED) != is_unsigned:
                codes[keys.values < 0] = UNSEEN_CODE  # the same bits, but another number
            return codes
        levels = keys.tolist() if isinstance(keys, ObjectKeys) else []
        found = [as_integer(key) if kind is int else as_ticks(key, kind) for key in levels]
        low = 0 if is_unsigned else -(2**63)
        fits = {i: x % 2**64 for i, x in enumerate(found) if x is not None and 0 <= x - low < 2**64}
        bits = np.array(list(fits.values()), dtype=np.uint64).view(np.int64)
        return spread(self._table.find(bits), list(fits), len(keys))

    def order(self) -> Array:
        values = self._table.values
        return sorting_order(values.view(np.uint64) if self._form is Form.UNSIGNED else values)


class TextStore(Store):
    """Text is found by its hash and then compared. It cannot hold two levels with one hash."""

    def __init__(self) -> None:
        self._table, self._count = IntegerTable(), 0
        self._data, self._offsets = np.empty(0, dtype=np.uint8), np.zeros(1, dtype=np.int64)

    def __len__(self) -> int:
        return self._count

    def keys(self) -> TextKeys:
        offsets = self._offsets[: self._count + 1]
        return TextKeys(self._data[: offsets[-1]], offsets[:-1], offsets[1:])

    def _matches(self, keys: TextKeys, codes: Array) -> Array:
        same, places = np.empty(len(keys), dtype=bool), codes.astype(np.intp)
        starts = self._offsets.take(places, mode="clip")
        stops = self._offsets[1:].take(places, mode="clip")
        kernels().same_text(keys.text, (self._data, starts, stops), same)
        return same

    def add(self, keys: Keys) -> Array | None:
        if not isinstance(keys, TextKeys):
            return None
        codes = self._table.add(keys.hashes().view(np.int64))
        old, count = self._count, self._table.count
        if count > old:
            rows, examples = (codes >= old).nonzero()[0], np.empty(count - old, dtype=np.intp)
            examples[codes[rows] - old] = rows
            new = TextKeys(keys.data, keys.starts[examples], keys.stops[examples])
            data, offsets = new.packed()
            end = self._offsets[old]
            self._data = with_room(self._data, end, end + len(data))
            self._offsets = with_room(self._offsets, old + 1, count + 1)
            self._data[end : end + len(data)] = data
            self._offsets[old : count + 1] = end + offsets
        if not self._matches(keys, codes).all():
            return None
        self._count = count
        return codes

    def find(self, keys: Keys) -> Array:
        if not isinstance(keys, TextKeys):
            levels: list[Any] = keys.tolist() if isinstance(keys, ObjectKeys) else []
            rows = [row for row, level in enumerate(levels) if isinstance(level, str)]
            texts = TextKeys(*encoded([levels[row] for row in rows]))
            return spread(self.find(texts), rows, len(keys))
        codes = self._table.find(keys.hashes().view(np.int64))
        codes[~self._matches(keys, codes)] = UNSEEN_CODE
        return codes

    def order(self) -> Array:
        """Sort by seven bytes at a time, among ties. UTF-8 sorts as its code points do."""
        if self._count <= _FEW:
            return super().order()
        data, starts, stops = self.keys().text
        order, tied = np.arange(self._count), np.arange(self._count)
        heads = np.arange(self._count) == 0  # of each run that is equal so far
        while len(tied):
            words = np.empty(len(tied), dtype=np.uint64)
            kernels().text_words((data, starts, stops), words)
            # The last byte counts those that are left, so that "a" comes before "a\0".
            words = words.byteswap() >> np.uint64(8) << np.uint64(8)
            words |= np.minimum(stops - starts, 8).view(np.uint64)
            if not (heads[1:] | (words[1:] >= words[:-1])).all():
                moves = np.argsort(words)
                if heads[1:].any():
                    runs = np.cumsum(heads)[moves]
                    moves = moves[sorting_order(runs * len(runs) + np.arange(len(runs)))]
                order[tied] = order[tied[moves]]
                words, starts, stops = words[moves], starts[moves], stops[moves]
            heads[1:] |= words[1:] != words[:-1]
            stay = ~(heads & np.append(heads[1:], True))
            tied, heads, starts, stops = tied[stay], heads[stay], starts[stay] + 7, stops[stay]
        return order
