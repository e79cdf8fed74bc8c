"""One model of every term, which was saved in format 1."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from saved_checks import assert_near, outputs, reloaded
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

pytestmark = pytest.mark.filterwarnings("ignore:Under a flat prior")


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
    assert_near(outputs(eqk.update(post, X, y, forget=0.5), X), expected, 1e-11)
