"""An event study: did homicide change where US states widened the right to use lethal force?

Between 2000 and 2010, 21 of the 50 states adopted a "castle doctrine" law. The regression compares
each year around adoption with the year before, net of a level for each state and each year. It is
an illustration: with adoption in different years, it assumes that every state's effect follows the
same path, and it has none of the study's controls or population weights.

The data are the FBI's Uniform Crime Reports, as assembled by Cheng and Hoekstra, "Does
Strengthening Self-Defense Law Deter Crime or Escalate Violence?", Journal of Human Resources 48
(2013), and shipped with Nick Huntington-Klein's package causaldata (MIT licence).
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from causaldata import castle

import eqk
import eqk.plot

FORMULA = "log(homicide) ~ C(event, reference=-1) | state + year"
FIRST, LAST = -5, 4  # few states are seen further from adoption, so the ends pool those years


def load_panel() -> pd.DataFrame:
    """Return a row for each state and year. Event year 0 is the one in which a law began."""
    raw = castle.load_pandas().data
    # `post` starts with a law's first full year: 2006 for Florida's, of October 2005. The data's
    # `lag0` gives the same year of adoption for 19 states, and the year before for the other two.
    adopted = raw["year"].where(raw["post"] == 1).groupby(raw["sid"]).transform("min") - 1
    event = (raw["year"] - adopted).clip(FIRST, LAST)
    return pd.DataFrame(
        {
            "state": raw["sid"],
            "year": raw["year"],
            "event": event.fillna(-1).astype(int),  # states with no law stay at the reference
            "homicide": raw["homicide"].astype(float),  # a year, in 100,000 people
            "poverty": raw["poverty"],
            "unemployment": raw["unemployrt"],
        }
    )


def report_balance(post: eqk.Posterior, panel: pd.DataFrame) -> None:
    """Print what the first full year's estimate compares: its rows with the rest."""
    print("\nThe weights behind event[1]:")
    arms = np.where(panel["event"] == 1, "year 1", "the rest")
    table = eqk.balance(post, "event[1]", panel, by=arms, columns=["poverty", "unemployment"])
    print(table.to_string(index=False, float_format="{:.3f}".format))


def report_influence(post: eqk.Posterior, panel: pd.DataFrame) -> None:
    """Print rows whose removal turns the first full year's estimate round, and check by a refit."""
    found = eqk.influential_set(post, "event[1]", panel, most=len(panel) // 20)
    print("\nRows to delete, for event[1] to change sign:")
    print(
        panel.iloc[found.index, :4]
        .assign(estimate=found.path)
        .to_string(float_format="{:.4f}".format)
    )
    rest = panel.drop(index=panel.index[found.index])
    refit = eqk.infer(eqk.fit(rest, FORMULA), rest, of="event[1]", groups="state")
    print(
        f"Refitted without these {len(found.index)} of {len(panel)} rows: {refit.estimate[0]:.4f}"
    )


def main() -> None:
    """Estimate the path, test it, audit one point of it and save the picture."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, default=Path("build/event_study.png"))
    picture = parser.parse_args().picture

    panel = load_panel()
    post = eqk.fit(panel, FORMULA)
    path = eqk.infer(post, panel, of="event", groups="state")
    print(path)

    leads = [f"event[{year}]" for year in range(FIRST, -1)]
    test = eqk.infer(post, panel, of=leads, groups="state").wald()
    print(
        f"\nThat the years before adoption are all 0: F({test.df1}, {test.df2:.0f}) = "
        f"{test.statistic:.3f}, p = {test.p:.3f}"
    )

    report_balance(post, panel)
    report_influence(post, panel)

    figure, ax = plt.subplots(figsize=(7, 4.2), layout="constrained")
    eqk.plot.estimates(path, ax=ax)
    ax.set(
        title="Log homicide rate around a castle-doctrine law",
        xlabel="years since adoption (each end pools the years beyond it)",
    )
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture, dpi=100)
    print(f"\nSaved {picture}")


if __name__ == "__main__":
    main()
