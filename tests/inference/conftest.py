"""The fixture that runs a test in every form."""

import pytest
from every_form import Form

from eqk._moments import forms


@pytest.fixture(params=["dense", "levels", "dual"])
def form(request, monkeypatch):
    if request.param == "levels":
        monkeypatch.setattr(forms, "LEAST_ELIMINATED", 3)
    return Form(request.param)
