"""Small random models in both forms, of which the dense one is the oracle."""

import warnings

import pytest
from dense_model import assert_close
from level_models import MODELS, form_of, in_form, panel

import eqk

pytestmark = pytest.mark.usefixtures("backend")

FIGURES = "coef coef_std coef_covariance intercept intercept_std beta dof log_evidence r2"


def both(make):
    """Return the result of a call in each form, which must warn alike."""
    results, kinds = [], []
    for form in ("levels", "dense"):
        with in_form(form), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            results.append(make())
        kinds.append({warning.category for warning in caught})
        assert form_of(results[-1]) == form
    assert kinds[0] == kinds[1]
    return results


def assert_same(ours, dense, rows, tolerance=1e-9):
    assert (ours.n_rows, ours.feature_names) == (dense.n_rows, dense.feature_names)
    for name in FIGURES.split():
        assert_close(getattr(ours, name), getattr(dense, name), tolerance)
    found, expected = ours.predictive(rows), dense.predictive(rows)
    assert_close(found.mean, expected.mean, tolerance)
    assert_close(found.latent_std, expected.latent_std, tolerance)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("n", [300, 40_000])
def test_the_fit(name, n):
    table, options = panel(n), MODELS[name]
    ours, dense = both(lambda: eqk.fit(table, **options))
    assert_same(ours, dense, table[:50], 1e-6 if "learnt" in name else 1e-9)
