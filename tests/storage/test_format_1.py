"""Models that release 461a45c saved. Their files stand for those that users hold."""

import json
import re
from pathlib import Path

import format_1_cases as cases
import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved_checks import assert_identical, assert_near, outputs, reloaded
from saved_rows import (
    LEVELS,
    every_term,
    fit_constant,
    fit_every_term,
    numbers,
    objects,
    ripples,
    table,
)

import eqk

FOLDER = Path(__file__).parents[1] / "data" / "format-1"
READ = 1e-11  # answers that are read from the stored solution differ by their sums' order alone
SOLVED = 1e-6  # an update searches for α and β again, and the evidence is flat at its peak

each_case = pytest.mark.parametrize("name", cases.CASES)
pytestmark = pytest.mark.filterwarnings("ignore:Under a flat prior")


def opened(name):
    """Return a case, its posterior, and what the release said of it."""
    if name.startswith("table"):
        pytest.importorskip("pandas")
    case = cases.CASES[name]
    post = eqk.load(FOLDER / f"{name}.eqk", functions=case.functions)
    return case, post, json.loads((FOLDER / f"{name}.json").read_text(encoding="ascii"))


def test_every_file_has_a_case():
    assert {file.stem for file in FOLDER.iterdir()} == set(cases.CASES)


@each_case
def test_it_answers_as_it_did(name, backend):
    case, post, record = opened(name)
    assert_near(cases.answers(post, case), record["answers"], READ)
    found, expected = cases.words(post), record["words"]
    assert found["feature_names"] == expected["feature_names"]
    assert found["levels"] == expected["levels"]
    # A summary may gain lines and change its layout, but keeps every figure.
    figures = re.compile(r"-?\d+\.\d+(?:e[+-]\d+)?|route: \w+")
    assert set(figures.findall(expected["summary"])) <= set(figures.findall(found["summary"]))


@each_case
def test_it_is_updated_as_it_was(name, backend):
    case, post, record = opened(name)
    later = cases.updated(post, case)
    assert later.feature_names == record["updated_names"]
    assert_near(cases.answers(later, case), record["updated"], SOLVED)


@pytest.mark.parametrize("name", [name for name, case in cases.CASES.items() if case.count])
def test_it_is_diagnosed_with_its_rows(name, backend):
    case, post, record = opened(name)
    assert_near(cases.diagnosed(post, case), record["diagnostics"], READ)


@each_case
def test_it_is_saved_again_whole(name, path):
    case, post, _ = opened(name)
    again, Xq = reloaded(post, path, case.functions), case.rows(*cases.QUERY)[0]
    assert_identical(again, post, Xq)
    assert_identical(cases.updated(again, case), cases.updated(post, case), Xq)
    assert cases.words(again) == cases.words(post)


# One model of every term


@pytest.fixture(scope="module")
def recorded(peer_data):
    return json.loads((peer_data / "model_v1.json").read_text(encoding="utf-8"))


@pytest.fixture
def version_1(peer_data):
    return eqk.load(peer_data / "model_v1.eqk", functions=[ripples])


def test_version_1_opens_whole(version_1, recorded, peer_data):
    terms = version_1.basis.terms
    other = eqk.load(peer_data / "model_v1_constant.eqk").basis.terms
    kinds = "Categorical Constant Custom Fourier Gaussian Linear Polynomial RandomFourier Sigmoid"
    assert sorted({type(term).__name__ for term in terms + other}) == [*kinds.split(), "Spline"]
    assert [term.alpha for term in terms] == [term.alpha for term in every_term().terms]
    assert version_1.feature_names == recorded["feature_names"]
    assert terms[8].levels == (2, 0, 1)
    assert sorted(map(repr, terms[9].levels)) == sorted(map(repr, LEVELS))


def test_version_1_predicts_what_it_did(version_1, recorded, backend):
    assert_near(outputs(version_1, objects(190, 215)), recorded["model_v1"], 1e-12)


def test_version_1_finds_columns_by_name(version_1, recorded):
    reversed_columns = table(190, 215).iloc[:, ::-1]
    assert_near(outputs(version_1, reversed_columns), recorded["model_v1"], 1e-12)


def test_version_1_remembers_to_drop(version_1):
    Xq = objects(0, 3)
    Xq[1, 0] = np.nan
    assert np.isnan(version_1.predict(Xq)).tolist() == [False, True, False]


def test_version_1_knows_its_training_rows(version_1):
    _, y, weights = numbers(0, 200)
    leverage = eqk.diagnose(version_1, objects(0, 200), y, weights=weights).leverage
    assert_allclose(leverage.sum(), version_1.dof, rtol=1e-10)
    with pytest.raises(ValueError, match="weights"):
        eqk.diagnose(version_1, objects(0, 200), y, weights=weights[::-1])


def test_version_1_can_be_updated(version_1, backend):
    _, y, weights = numbers(200, 300)
    updated = eqk.update(version_1, table(200, 300), y, weights=weights)
    assert "shop[west]" in set(updated.feature_names) - set(version_1.feature_names)
    Xq = table(300, 320)
    assert_near(outputs(updated, Xq), outputs(fit_every_term(300, version_1.basis), Xq), 1e-9)


def test_version_1_without_an_intercept(peer_data, recorded, backend):
    post, Xq = eqk.load(peer_data / "model_v1_constant.eqk"), numbers(190, 215)[0]
    assert_near(outputs(post, Xq), recorded["model_v1_constant"], 1e-12)
    updated = eqk.update(post, *numbers(40, 90)[:2])
    assert_near(outputs(updated, Xq), outputs(fit_constant(90), Xq), 1e-12)


def test_saving_a_loaded_model_gives_the_same_bytes(version_1, path):
    again = reloaded(version_1, path, [ripples])
    first = path.read_bytes()
    eqk.save(again, str(path))
    assert path.read_bytes() == first


def test_version_1_can_forget(peer_data):
    post, (X, y, _) = eqk.load(peer_data / "model_v1_constant.eqk"), numbers(40, 90)
    expected = outputs(eqk.update(fit_constant(40), X, y, forget=0.5), X)
    assert_near(outputs(eqk.update(post, X, y, forget=0.5), X), expected, READ)
