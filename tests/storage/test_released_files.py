"""Models that releases saved. Their files stand for those that users hold."""

import json
import re

import format_1_cases
import format_2_cases
import format_3_cases
import numpy as np
import pytest
import saved_cases as cases
from saved_checks import assert_identical, assert_near, reloaded
from saved_files import members_of

import eqk

CASES = {1: format_1_cases.CASES, 2: format_2_cases.CASES, 3: format_3_cases.CASES}
READ = 1e-11  # answers that are read from the stored solution differ by their sums' order alone
SOLVED = 1e-6  # an update searches for α and β again, and the evidence is flat at its peak

FIGURES = re.compile(r"-?\d+\.\d+(?:e[+-]\d+)?|route: \w+")

EVERY = [(version, name) for version in CASES for name in CASES[version]]
WITH_ROWS = [(version, name) for version, name in EVERY if CASES[version][name].count]

each_case = pytest.mark.parametrize(("version", "name"), EVERY)
pytestmark = pytest.mark.filterwarnings("ignore::eqk.EqkWarning")  # other files test warnings


def opened(version, name):
    """Return a case, its posterior, and what the release said of it."""
    case, path = CASES[version][name], cases.folder(version) / name
    case.rows(*cases.QUERY)  # skips if the rows need a package that is absent
    post = eqk.load(path.with_suffix(".eqk"), functions=case.functions)
    return case, post, json.loads(path.with_suffix(".json").read_text(encoding="ascii"))


def assert_answers(post, case, expected, tolerance):
    """Of dependent columns, those releases hid only the std of the one that they dropped."""
    found = cases.answers(post, case)
    if np.isnan(expected["coef_std"]).any():
        for name in ("coef_std", "intercept_std"):
            expected[name] = np.where(np.isnan(found[name]), np.nan, expected[name])
        assert np.isfinite(found["coef_std"]).any()
    assert_near(found, expected, tolerance)


def figures_of(summary):
    """Return those of a release's summary, but for its intercept and its normal intervals."""
    head, _, table = summary.partition("97.5%")
    rows = [" ".join(row.split()[-4:-2]) for row in table.splitlines() if "intercept" not in row]
    return set(FIGURES.findall(head)), set(FIGURES.findall(" ".join(rows)))


@pytest.mark.parametrize("version", CASES)
def test_every_file_has_a_case(version):
    assert {file.stem for file in cases.folder(version).iterdir()} == set(CASES[version])


def test_format_2_has_every_form():
    files = cases.folder(2).glob("*.eqk")
    headers = [json.loads(members_of(file.read_bytes())["header.json"]) for file in files]
    forms = {(h["sums"]["form"], h["basis"]["sparse"]) for h in headers}
    assert forms == {(f, s) for f in ("dense", "rows") for s in (False, True)} | {("levels", False)}
    routes = {(h["sums"]["form"], h["posterior"]["stable"]) for h in headers}
    assert routes >= {(f, s) for f in ("dense", "levels") for s in (False, True)}


def test_format_3_has_every_form_and_family():
    files = cases.folder(3).glob("*.eqk")
    sums = [json.loads(members_of(file.read_bytes())["header.json"])["sums"] for file in files]
    assert {own["form"] for own in sums} == {"dense", "levels", "crossed", "rows", "sparse_rows"}
    families = [own["family"] for own in sums if "family" in own]
    assert {own["name"] for own in families} == {
        "binomial",
        "poisson",
        "negative_binomial",
        "gamma",
    }
    assert any(own["has_cone"] for own in families)


@each_case
def test_it_answers_as_it_did(version, name, backend):
    case, post, record = opened(version, name)
    assert_answers(post, case, record["answers"], READ)
    found, expected = cases.words(post), record["words"]
    assert found["feature_names"] == expected["feature_names"]
    assert found["levels"] == expected["levels"]
    # A summary may gain lines and change its layout, but keeps every figure.
    (head, table), shown = figures_of(expected["summary"]), set(FIGURES.findall(found["summary"]))
    assert head <= shown
    assert table <= shown or np.isnan(post.coef_std).any()


@each_case
def test_it_is_updated_as_it_was(version, name, backend, monkeypatch):
    if version < 3:  # those releases had no floor
        monkeypatch.setattr("eqk._design.part.Part.floored", {})
    case, post, record = opened(version, name)
    later = cases.updated(post, case)
    assert later.feature_names == record["updated_names"]
    assert_answers(later, case, record["updated"], SOLVED)


@pytest.mark.parametrize(("version", "name"), WITH_ROWS)
def test_it_is_diagnosed_with_its_rows(version, name, backend):
    case, post, record = opened(version, name)
    assert_near(cases.diagnosed(post, case), record["diagnostics"], READ)


@each_case
def test_it_is_saved_again_whole(version, name, path):
    case, post, _ = opened(version, name)
    again, Xq = reloaded(post, path, case.functions), case.rows(*cases.QUERY)[0]
    assert_identical(again, post, Xq)
    assert_identical(cases.updated(again, case), cases.updated(post, case), Xq)
    assert cases.words(again) == cases.words(post)
