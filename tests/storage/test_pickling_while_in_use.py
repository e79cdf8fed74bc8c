"""An object may be pickled while another thread fills its cached properties."""

import pickle

from eqk._support.cached import cached_property


class Reader:
    """Reads its owner's property while it is pickled, as another thread might."""

    def __init__(self, owner):
        self.owner = owner

    def __reduce__(self):
        return int, (self.owner.double,)


class Owner:
    def __init__(self):
        self.reader, self.value = Reader(self), 21

    @cached_property
    def double(self):
        return 2 * self.value


def test_a_property_that_is_filled_during_pickling():
    copy = pickle.loads(pickle.dumps(Owner()))
    assert (copy.reader, copy.double) == (42, 42)
