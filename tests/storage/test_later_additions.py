"""The format has room for new terms, options and forms, and says when it meets one."""

import json

import numpy as np
import pytest
from saved_checks import assert_identical
from saved_files import assert_refused, edited
from saved_rows import folds, numbers

import eqk
from eqk._posterior.posterior import model_of
from eqk._storage import design as stored_design
from eqk._storage.checks import Arrays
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


def test_a_new_term_needs_only_its_options_to_hold_terms_and_several_alphas(saved):
    class Holder(Linear):
        __module__ = "eqk.basis._holder"
        _options = ("factors", "strengths")

        def __init__(self, columns, *, factors, strengths, alpha=None):
            super().__init__(columns, alpha=alpha)
            self._factors, self._strengths = factors, strengths

    X = np.round(numbers(0, 60)[0])
    inner = (Spline(0, size=5) + Categorical(1) + Custom(folds, 2)).settle(X).terms
    holder = Holder([0, 1], factors=inner, strengths=(None, 0.0, 2.5))
    design = model_of(saved[0]).solution.design.with_terms([holder])
    entry, arrays = stored_design.write(design)
    assert entry["functions"] == ["folds"]
    back = stored_design.read(json.loads(json.dumps(entry)), Arrays(arrays.__getitem__), [folds])
    assert back.terms == (holder,)
