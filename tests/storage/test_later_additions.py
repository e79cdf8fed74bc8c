"""The format has room for new terms, options and forms, and says when it meets one."""

import numpy as np
import pytest
from saved_checks import assert_identical
from saved_files import assert_refused, edited
from saved_rows import folds, numbers

import eqk
from eqk.basis import (
    Categorical,
    Custom,
    Linear,
    Spline,
)


@pytest.fixture
def saved(path):
    X, y, _ = numbers(0, 60)
    post = eqk.fit(np.round(X), y, basis=Linear(0) + Categorical(1), alpha=1.0)
    eqk.save(post, path)
    return post, path.read_bytes()


@pytest.mark.parametrize(
    ("place", "what"),
    [
        ("basis.terms.0.kind", "a term of the kind 'novel'"),
        ("basis.terms.0.options.novel", "a Linear term with the option 'novel'"),
        ("basis.terms.1.options.levels.form", "levels in the form 'novel'"),
        ("sums.form", "sums in the form 'novel'"),
        ("posterior.covariance.form", "a covariance in the form 'novel'"),
    ],
)
def test_what_a_later_release_added_says_to_upgrade(place, what, saved, path):
    assert_refused(edited(saved[1], place, "novel"), path, f"holds {what}.*Upgrade eqk")


def test_an_absent_option_takes_its_default(saved, path):
    post, data = saved
    path.write_bytes(edited(data, "basis.terms.0.options", {}))
    assert_identical(eqk.load(path), post, np.eye(3))


def test_a_product_keeps_its_factors_their_alphas_and_their_functions(path):
    X, y, _ = numbers(0, 60)
    X[:, 1] = np.round(X[:, 1])
    basis = Spline(0, size=5, alpha=2.5) * Categorical(1, reference=0) * Custom(folds, 2)
    post = eqk.fit(X, y, basis=basis, alpha=1.0)
    eqk.save(post, path)
    loaded = eqk.load(path, functions=[folds])
    assert loaded.basis == post.basis
    assert_identical(loaded, post, X)
