"""Audit a regression estimate of a treatment effect: does free care bring more doctor's visits?

The estimate is a weighted sum of the outcomes. Its weights show who is compared with whom, and
which rows the answer hangs on.

The data are the RAND Corporation's Health Insurance Experiment (public domain), in the extract of
Cameron and Trivedi, Microeconometrics: Methods and Applications (2005), shipped with statsmodels.
The extract has no person or family identifier, so the errors here treat rows as independent.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from statsmodels.datasets import randhie

import eqk
import eqk.plot
from eqk.basis import Categorical, Linear


def load_experiment() -> pd.DataFrame:
    """Return visits, the treatment and three measures of health."""
    raw = randhie.load_pandas().data
    ratings = [raw["hlthg"] == 1, raw["hlthf"] == 1, raw["hlthp"] == 1]
    return pd.DataFrame(
        {
            "visits": raw["mdvis"],
            "free": (raw["lncoins"] == 0) & (raw["idp"] == 0),  # no coinsurance, no deductible
            "limitation": raw["physlm"],
            "diseases": raw["disea"],
            "health": np.select(ratings, ["good", "fair", "poor"], "excellent"),
        }
    )


def main() -> None:
    """Estimate the effect, audit it and save the picture."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("build/treatment_audit.png"))
    picture = parser.parse_args().picture

    data = load_experiment()
    basis = Linear(["free", "limitation", "diseases"]) + Categorical("health")
    post = eqk.fit(data, "visits", basis=basis, alpha=0)
    free = post.feature_names.index("free")
    robust_std = np.sqrt(eqk.robust_covariance(post, data, "visits")[free, free])
    print(f"Effect of free care: {post.coef[free]:.4f} visits")
    print(f"Standard error: {post.coef_std[free]:.4f} by the model, {robust_std:.4f} by jackknife")

    effect = post.contrast(coef="free")
    arms = eqk.balance(post, effect, data, by="free", columns=["diseases", "visits"])
    print("\nEach arm, as the regression weights it:")
    print(arms.set_index("arm").T.to_string(float_format="{:.6g}".format))

    top = eqk.explain(post, effect, data, "visits", by="deletion")
    print("\nThe rows that move the effect most:")
    print(data.iloc[top.index[0]].assign(deletion=top.value[0]).to_string())

    print("\nThe effect without each quartile of the disease index:")
    quartiles = pd.qcut(data["diseases"], 4, labels=False) + 1
    left_out = eqk.leave_group_out(post, data, "visits", quartiles)
    for quartile, coef in zip(left_out.labels, left_out.coef, strict=True):
        print(f"  {quartile}  {coef[free]:.4f}")

    figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
    eqk.plot.influence(eqk.diagnose(post, data, "visits"), k=2, ax=left)
    left.set_title("Influence on the whole fit")
    eqk.plot.explanation(top, ax=right)
    right.set(title="Influence on the effect of free care", xlabel="visits that each row adds")
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=100)
    print(f"\nSaved {picture}")


if __name__ == "__main__":
    main()
