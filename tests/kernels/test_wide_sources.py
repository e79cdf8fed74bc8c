"""Wide rows that `moments` may read where they lie."""

import numpy as np
import pytest
from kernel_blocks import integers
from numpy.testing import assert_array_equal

from eqk._numerics.block import Block, Kind, Op, Status
from eqk._numerics.moments.gram import Gram

LAYOUTS = {
    "rows": lambda x: (x,),
    "padded rows": lambda x: (np.hstack([x, np.full((len(x), 3), np.nan)])[:, :-3],),
    "columns": lambda x: (np.asfortranarray(x),),
    "table": lambda x: tuple(column.copy()[:, None] for column in x.T),
    "mixed": lambda x: (np.asfortranarray(x[:, :5], np.float32), np.asfortranarray(x[:, 5:])),
}


def summed(z, layout, **options):
    x, y = z[:, 1:-1].copy(), z[:, -1]
    op = Op(Kind.COPY, 1, x.shape[1], LAYOUTS[layout](x))
    return Gram.of(Block(len(z), (op,), np.zeros(z.shape[1]), y=y, **options), precise=False)


def rows_of(n, width):
    z = integers(np.random.default_rng(0), n, width + 2)
    z[:, 0] = 1
    return z


@pytest.mark.usefixtures("kernels")
@pytest.mark.parametrize("layout", LAYOUTS)
class TestEveryLayout:
    @pytest.mark.parametrize(("n", "width"), [(130, 111), (133, 126), (261, 391), (259, 390)])
    def test_gives_the_shifted_sums(self, layout, n, width):
        z = rows_of(n, width)
        z[:, 1:] += 100 * np.arange(1, width + 2)
        gram, outcome = summed(z, layout)
        assert (outcome.status, gram.count) == (Status.OK, n)
        assert gram.shift[1:].all()
        np.testing.assert_allclose(gram.hi, (z - gram.shift).T @ (z - gram.shift), 1e-12, 1e-10)

    @pytest.mark.parametrize("column", [1, 200, 391, 392])
    def test_reports_or_drops_a_missing_value(self, layout, column):
        z = rows_of(270, 391)
        z[-1, column] = np.nan
        assert summed(z, layout)[1].status == Status.NOT_FINITE
        gram, outcome = summed(z, layout, drop=True)
        assert (outcome.status, gram.count) == (Status.OK, 269)
        assert_array_equal(gram.hi, summed(z[:-1], layout)[0].hi)
