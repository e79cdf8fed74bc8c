"""The suite's option and fixtures, and its closing table."""

import pytest

from benchmarks import tables
from benchmarks.machine import survey

MEASURED = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption(
        "--scale",
        type=float,
        default=1.0,
        help="do this part of each job's work; the targets apply only at 1",
    )


@pytest.fixture(scope="session")
def machine():
    """The machine's description, with its limits as measured in this run."""
    return survey()


@pytest.fixture
def measured(pytestconfig):
    """The results of this run so far."""
    return pytestconfig.stash.setdefault(MEASURED, [])


def pytest_terminal_summary(terminalreporter, config):
    if results := config.stash.get(MEASURED, []):
        terminalreporter.section("eqk beside its peers")
        terminalreporter.write_line(tables.speed(results))
