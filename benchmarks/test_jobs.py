"""Every job, timed. A job fails when the answers differ, never for its speed."""

import pytest

from benchmarks import results
from benchmarks.case import MissingInputError
from benchmarks.jobs import JOBS, SWEEP, open_case
from benchmarks.race import race


@pytest.mark.parametrize("name", [*JOBS, *SWEEP])
def test_job(name, benchmark, machine, measured, pytestconfig):
    scale = pytestconfig.getoption("scale")
    try:
        with open_case(name, scale) as case:
            result = race(benchmark, case, machine)
    except MissingInputError as error:
        pytest.skip(str(error))
    results.save(name, scale, result)
    measured.append(result)
