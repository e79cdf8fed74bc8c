"""A table as people save it gives the clean result, or a message that names the cause."""

import numpy as np
import pytest
from formula_data import table

import eqk

DATA = table()


@pytest.mark.parametrize("call", [eqk.fit, eqk.accumulate])
def test_a_bare_column_of_numbers_as_text_warns(call):
    data = DATA.assign(z=DATA.z.round(1).astype(str).mask(DATA.index == 3, "unknown"))
    with pytest.warns(eqk.DataWarning, match="'z' became .* numbers as text.*'unknown'"):
        call(data, "y ~ x + z | g")
    call(data, "y ~ x + C(z) | g")
