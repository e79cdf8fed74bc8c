"""fixest's fepois and feglm, on a panel with separated units and singletons."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import eqk
from eqk._forms import choose

pd = pytest.importorskip("pandas")
pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.filterwarnings("ignore:.*has a flat effect for every:eqk.EvidenceWarning"),
]

FAMILIES = {
    "poisson": ("count", "poisson"),
    "logit": ("yes", "binomial"),
    "probit": ("yes", eqk.family.Binomial(link="probit")),
    "gamma": ("amount", "gamma"),
}
MODELS = {"pooled": "", "units": "| unit", "weighted": "+ offset(log(exposure)) | unit + year"}


def without_singletons(rows, effects):
    while (is_alone := rows[effects].apply(lambda c: ~c.duplicated(keep=False)).any(axis=1)).any():
        rows = rows[~is_alone]
    return rows


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("model", "eliminated"),
    [("pooled", 400), ("units", 400), ("units", 5), ("weighted", 400), ("weighted", 5)],
)
def test_estimates_errors_and_counts(family, model, eliminated, peer_data, monkeypatch):
    monkeypatch.setattr(choose, "LEAST_ELIMINATED", eliminated)
    panel = pd.read_csv(peer_data / "glm_panel.csv")
    fixest = json.loads((peer_data / "glm_panel.json").read_text())[f"{family} {model}"]
    (target, family), weights = FAMILIES[family], "w" if model == "weighted" else None
    formula = f"{target} ~ treated + x {MODELS[model]}"
    post = eqk.fit(panel, formula, family=family, weights=weights)
    assert_allclose(post.deviance, fixest["deviance"], rtol=1e-6)

    kept = panel[np.isfinite(post.predict(panel, scale="link"))]
    effects = [name for name in ("unit", "year") if name in formula]
    assert post.n_separated == len(panel) - len(kept)
    assert len(without_singletons(kept, effects)) == fixest["n_used"]

    errors = {"model": eqk.infer(post), "HC1": eqk.infer(post, panel)}
    for groups in ("unit", "region", "unit year"):
        errors[groups] = eqk.infer(post, panel, groups=groups.split())
        assert f"{' and '.join(map(str, fixest[groups]['clusters']))} clusters" in str(
            errors[groups]
        )
    for kind, found in errors.items():
        assert_allclose(found.estimate, fixest["estimate"], rtol=1e-6)
        assert_allclose(found.std, fixest[kind]["std"], rtol=1e-6, err_msg=kind)
        assert_allclose(np.log(found.p), np.log(fixest[kind]["p"]), 1e-6, 1e-6, err_msg=kind)
