"""What a file gives away: `save` is private, and `export` holds only terms and coefficients."""

import os
import stat

import numpy as np
import pytest

import eqk
from eqk.basis import Categorical, Custom, Linear, Spline

rng = np.random.default_rng(0)
X = np.column_stack([rng.normal(size=900) + 1e6, rng.random(900), np.arange(900) % 450])
Y = np.column_stack([X[:, 0] - 1e6, X[:, 1]]) + rng.normal(size=(900, 2))
WIDE = rng.normal(size=(20, 400))

MODELS = {
    "dense": (X, Y[:, 0], {"basis": Linear(0) + Spline(1)}),
    "by level": (X, Y[:, 0], {"basis": Linear(0, alpha=0) + Categorical(2)}),
    "wide": (WIDE, WIDE[:, 0], {"alpha": 1, "beta": 1}),
    "two targets": (X, Y, {"basis": Linear([0, 1]), "intercept": False, "alpha": 0}),
}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


def exported(post, path, **options):
    eqk.export(post, path / "model.eqk")
    return eqk.load(path / "model.eqk", **options)


@pytest.mark.parametrize("name", MODELS)
def test_an_export_predicts_and_holds_nothing_else(name, tmp_path, backend):
    rows, y, options = MODELS[name]
    post = eqk.fit(rows, y, **options)
    model = exported(post, tmp_path)
    np.testing.assert_allclose(model.predict(rows), post.predict(rows), atol=1e-8)
    np.testing.assert_allclose(model.predict(rows[0]), post.predict(rows[0]), atol=1e-8)
    np.testing.assert_array_equal(model.coef, post.coef)
    np.testing.assert_allclose(model.intercept, post.intercept)
    assert (model.feature_names, model.target_names) == (post.feature_names, post.target_names)
    with np.load(tmp_path / "model.eqk") as file:
        others = {name for name in file.files if not name.startswith("basis_")}
    assert others == {"header.json", "coefficients", "ratios"}


def test_an_export_treats_odd_rows_as_the_posterior_does(tmp_path):
    rows = np.column_stack([X, 3 * X[:, 0]])
    with pytest.warns(eqk.RankWarning):
        post = eqk.fit(
            rows, Y[:, 0], basis=Linear([0, 3], alpha=0) + Categorical(2), missing="drop"
        )
    queries = rows[:4].copy()
    queries[1, 2], queries[2, 0], queries[3, 3] = -1, np.nan, 3e6 + 100
    with pytest.warns(eqk.RankWarning, match="1 of the rows"):
        found = exported(post, tmp_path).predict(queries)
    np.testing.assert_allclose(found, [*post.predict(queries[:2]), np.nan, np.nan], atol=1e-8)
    assert not np.isnan(exported(post, tmp_path).predict(rows)).any()
    flat = eqk.fit(X, Y[:, 0], basis=Categorical(2, alpha=0))
    with pytest.raises(ValueError, match="did not see"):
        exported(flat, tmp_path).predict(queries[:2, :3])


def test_an_export_takes_its_functions_and_refuses_other_calls(tmp_path):
    post = eqk.fit(X, Y[:, 1], basis=Custom(np.sqrt, 1, columns=[1]))
    model = exported(post, tmp_path, functions=[np.sqrt])
    np.testing.assert_allclose(model.predict(X), post.predict(X))
    with pytest.raises(TypeError, match="not Predictor"):
        eqk.update(model, X, Y[:, 1])
    with pytest.raises(TypeError, match="needs a Posterior"):
        model.predict(post.contrast(X))


@posix
def test_a_new_file_is_private_and_an_old_one_keeps_its_mode(tmp_path):
    post, path = eqk.fit(X[:, 1], Y[:, 1]), tmp_path / "model.eqk"
    eqk.save(post, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.chmod(0o640)
    eqk.save(post, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_saving_again_needs_no_chmod(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError("not supported")

    eqk.save(eqk.fit(X[:9, 1], Y[:9, 1]), tmp_path / "model.eqk")
    monkeypatch.setattr(os, "chmod", refuse)
    eqk.save(eqk.fit(X[:, 1], Y[:, 1]), tmp_path / "model.eqk")
    assert eqk.load(tmp_path / "model.eqk").n_rows == 900
