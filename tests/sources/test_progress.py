"""A long pass shows a bar in a terminal or a notebook, and nothing in a log."""

import io
import re
import sys
import time
import types

import pytest
from source_kinds import TARGET, X

import eqk


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def fit_slowly(wait, seconds):
    def batches():
        for _ in range(20):
            wait(seconds / 20)
            yield X.repeat(100, axis=0), TARGET.repeat(100)

    assert eqk.fit(batches(), alpha=1).n_rows == 600_000


def test_a_terminal_shows_the_rows_and_the_rate(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with eqk.config(threads=1):
        fit_slowly(time.sleep, 3)
    assert re.search(r"\d+k rows .*\dk? rows/s", terminal.getvalue())


@pytest.mark.parametrize(
    ("stream", "seconds", "options", "shown"),
    [
        (Terminal, 10, {}, True),
        (Notebook, 10, {}, True),
        (io.StringIO, 10, {}, False),
        (types.NoneType, 10, {}, False),
        (Terminal, 1.9, {}, False),
        (Terminal, 10, {"progress": False}, False),
        (io.StringIO, 10, {"progress": True}, True),
    ],
    ids=["terminal", "notebook", "log", "no console", "short pass", "switched off", "switched on"],
)
def test_where_a_bar_is_shown(stream, seconds, options, shown, capsys, monkeypatch):
    """The clock moves only when the source says so."""
    waits, stderr = [], stream()
    with monkeypatch.context() as patch, eqk.config(**options):
        patch.setattr(time, "monotonic", lambda: sum(waits))
        patch.setattr(sys, "stderr", stderr)
        if stream is Notebook:
            patch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
        fit_slowly(waits.append, seconds)
    assert bool(stderr and stderr.getvalue()) == shown
    assert capsys.readouterr().out == ""
