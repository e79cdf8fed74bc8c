"""The fixture that runs a test in every form."""

import pytest
from every_form import Form

from eqk._forms import choose


@pytest.fixture(params=["dense", "levels", "dual"])
def form(request, monkeypatch):
    if request.param == "levels":
        monkeypatch.setattr(choose, "LEAST_ELIMINATED", 3)
    return Form(request.param)
