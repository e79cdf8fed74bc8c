"""Numbering the distinct levels of some keys."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from eqk._labels.keys import CodedKeys, CrossedKeys, Form, IntegerKeys, Keys, ObjectKeys, TextKeys
from eqk._labels.numbering import IntegerTable, sorted_if_dense
from eqk._labels.reading import keys_of_levels
from eqk._labels.stores import IntegerStore, ObjectStore, Store, TextStore, spread
from eqk._labels.values import dates_if_whole, level_array
from eqk._numerics.block import MISSING_CODE, UNSEEN_CODE, Array
from eqk._support.cached import cached_property

_Coder = Callable[[Keys], Array]  # `_add` or `_find`

_NO_LEVELS = ObjectStore()  # never added to
_LARGEST_DICTIONARY = 4  # entries a level or row, up to which a dictionary's codes are remembered


class Codebook:
    """Distinct levels, in the order first seen. Many threads may read one that none adds to."""

    def __init__(self) -> None:
        self._store: Store = _NO_LEVELS
        # The last dictionary met, and the codes of those of its entries that have been looked up.
        self._recent: tuple[weakref.ref[Keys], Array] | None = None

    @classmethod
    def of(cls, keys: Keys) -> "Codebook":
        """Return a book of the levels among some keys."""
        book = cls()
        book.add(keys)
        return book

    @classmethod
    def of_distinct(cls, keys: Keys) -> "Codebook":
        """Return `of(keys)`, sooner and smaller if few of them repeat."""
        if not isinstance(keys, IntegerKeys) or keys.absent is not None:
            return cls.of(keys)
        book = cls()
        book._store = IntegerStore(keys.form, keys.values)
        return book

    def __len__(self) -> int:
        return len(self._store)

    @cached_property
    def is_plain(self) -> bool:
        """Whether `keys().is_plain`."""
        return self.keys().is_plain

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Codebook) or len(self) != len(other):
            return False
        return np.array_equal(self.find(other.keys()), np.arange(len(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Codebook.of_distinct, (self.keys(),)

    def __repr__(self) -> str:
        return f"<Codebook of {len(self):,} levels>"

    def copy(self) -> "Codebook":
        """Return a book that grows apart from this one."""
        return Codebook.of_distinct(self.keys())

    def add(self, keys: Keys) -> Array:
        """Return each row's int32 code, or MISSING_CODE. A new level takes the next code."""
        vars(self).pop("is_plain", None)
        return self._codes(keys, self._add)

    def find(self, keys: Keys) -> Array:
        """Return each row's int32 code, or MISSING_CODE, or UNSEEN_CODE."""
        return self._codes(keys, self._find)

    def _codes(self, keys: Keys, code: _Coder) -> Array:
        if keys.absent is not None:
            rows = (~keys.absent).nonzero()[0]
            return spread(self._codes(keys[rows], code), rows, len(keys), MISSING_CODE)
        if not len(keys):
            return np.empty(0, dtype=np.int32)
        return self._through_dictionary(keys, code) if isinstance(keys, CodedKeys) else code(keys)

    def _through_dictionary(self, keys: CodedKeys, code: _Coder) -> Array:
        """Look up each entry that is used, once. A code never changes, so it may be kept."""
        dictionary, recent = keys.dictionary, self._recent
        if recent is None or recent[0]() is not dictionary:
            if len(dictionary) > _LARGEST_DICTIONARY * max(len(self), len(keys)):
                return self._entries(keys.codes, dictionary, code)
            unknown = np.full(len(dictionary), UNSEEN_CODE, dtype=np.int32)
            self._recent = weakref.ref(dictionary), unknown
            if code == self._add or len(dictionary) > len(keys):
                return self._entries(keys.codes, dictionary, code, unknown)
            unknown[:] = self.find(dictionary)
            return unknown.take(keys.codes)
        codes = recent[1].take(keys.codes)
        if codes.min() < 0:
            rows = slice(None) if codes.max() < 0 else (codes < 0).nonzero()[0]
            codes[rows] = self._entries(keys.codes[rows], dictionary, code, recent[1])
        return codes

    def _entries(
        self, entries: Array, dictionary: Keys, code: _Coder, kept: Array | None = None
    ) -> Array:
        used = IntegerTable()
        places = used.add(np.ascontiguousarray(entries, dtype=np.int64))
        codes = self._codes(dictionary[used.values], code)
        if kept is not None:
            kept[used.values] = codes
        return codes.take(places)

    def _add(self, keys: Keys) -> Array:
        if isinstance(keys, ObjectKeys):
            keys = keys_of_levels(keys.tolist())
        if not len(self):
            self._store = _store_for(keys)
        if not isinstance(self._store, ObjectStore):
            if (codes := self._store.add(keys)) is not None:
                return codes
            if not isinstance(self._store, TextStore) and (known := self._find(keys)).min() >= 0:
                return known
            self._store = ObjectStore(self.levels())
        return _by_level(keys, self._store.add)

    def _find(self, keys: Keys) -> Array:
        if not len(self):
            return np.full(len(keys), UNSEEN_CODE, dtype=np.int32)
        if isinstance(self._store, ObjectStore):
            return _by_level(keys, self._store.find)
        return self._store.find(keys)

    def keys(self) -> Keys:
        """Return the levels, as keys that later additions leave as they are."""
        return self._store.keys()

    def order(self) -> Array:
        """Return the permutation that sorts the levels, as `sort_levels` does."""
        return self._store.order()

    def level(self, code: int) -> Any:
        """Return one level as a Python object."""
        return self.keys().level(code)

    def levels(self) -> list[Any]:
        """Return every level as a Python object."""
        return self.keys().tolist()

    def array(self) -> Array:
        """Return the levels in their natural dtype, as `level_array` does."""
        keys = self.keys()
        if not isinstance(keys, IntegerKeys) or keys.form is Form.DURATION or not len(keys):
            return level_array(keys.tolist())
        if keys.form is Form.UNSIGNED and keys.values.min() >= 0:
            return keys.values.copy()
        array = keys.values.astype(keys.form.dtype)
        return dates_if_whole(array) if keys.form is Form.TIME else array


def sorted_levels(keys: Keys) -> Keys:
    """Return the distinct levels of some keys, in order."""
    if isinstance(keys, IntegerKeys) and keys.absent is None and len(keys):
        values = keys.values.view(np.uint64) if keys.form is Form.UNSIGNED else keys.values
        if keys.form is Form.UNSIGNED or (distinct := sorted_if_dense(values)) is None:
            (table := IntegerTable()).add(keys.values)
            distinct = np.sort(table.values.view(values.dtype))
        return IntegerKeys(distinct, keys.form)
    book = Codebook.of(keys)
    return book.keys()[book.order()]


def _by_level(keys: Keys, code: _Coder) -> Array:
    """Make a Python object of each distinct key, rather than of each row."""
    if isinstance(keys, ObjectKeys):
        return code(keys)
    store = _store_for(keys)
    places = store.add(keys)
    return code(keys) if places is None else code(store.keys()).take(places)


def _store_for(keys: Keys) -> Store:
    if isinstance(keys, IntegerKeys):
        return IntegerStore(keys.form)
    if isinstance(keys, CrossedKeys):
        return _CrossedStore(len(keys.parts))
    return TextStore() if isinstance(keys, TextKeys) else ObjectStore()


def _paired(before: Array, own: Array) -> Array:
    """Return two codes as one integer, which is negative if either is."""
    return before.astype(np.int64) << 32 | own


class _CrossedStore(Store):
    """A book for each column, and tables that number the combinations, a column more at a time."""

    def __init__(self, width: int) -> None:
        self._books = [Codebook() for _ in range(width)]
        self._tables = [IntegerTable() for _ in range(width - 1)]

    def __len__(self) -> int:
        return self._tables[-1].count if self._tables else len(self._books[0])

    def _columns(self) -> list[Array]:
        """Return each level's code in each book."""
        columns, before = [], np.arange(len(self))
        for table in reversed(self._tables):
            pairs = table.values[before]
            columns.append(pairs & 0xFFFFFFFF)
            before = pairs >> 32
        return [before, *reversed(columns)]

    def keys(self) -> Keys:
        pairs = zip(self._columns(), self._books, strict=True)
        return CrossedKeys([CodedKeys(codes, book.keys()) for codes, book in pairs])

    def add(self, keys: Keys) -> Array | None:
        if not isinstance(keys, CrossedKeys) or len(keys.parts) != len(self._books):
            return None
        codes, *others = map(Codebook.add, self._books, keys.parts)
        for table, own in zip(self._tables, others, strict=True):
            codes = table.add(_paired(codes, own))
        return codes

    def find(self, keys: Keys) -> Array:
        width = len(self._books)
        if isinstance(keys, CrossedKeys) and len(keys.parts) == width:
            codes, *others = map(Codebook.find, self._books, keys.parts)
            for table, own in zip(self._tables, others, strict=True):
                codes = table.find(_paired(codes, own))
            return codes
        levels = keys.tolist() if isinstance(keys, ObjectKeys) else []
        rows = [i for i, key in enumerate(levels) if isinstance(key, tuple) and len(key) == width]
        parts = [ObjectKeys([levels[row][j] for row in rows]) for j in range(width)]
        return spread(self.find(CrossedKeys(parts)), rows, len(keys))

    def order(self) -> Array:
        if any(isinstance(book.keys(), ObjectKeys) for book in self._books):
            return super().order()  # they may not compare
        pairs = zip(self._columns(), self._books, strict=True)
        return np.lexsort([np.argsort(book.order())[codes] for codes, book in pairs][::-1])
