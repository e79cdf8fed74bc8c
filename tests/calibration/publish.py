"""Run every study at length, write the tables of docs/accuracy.md, and fail on a missed level."""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from simulation import MOST_MISSED, MOST_REJECTED, outcomes
from studies import FEWEST_CLUSTERS, INTERVALS, STUDIES, TESTS
from threadpoolctl import threadpool_limits

import eqk

DRAWS = 1000
PAGE = Path(__file__).parents[2] / "docs" / "accuracy.md"


def simulated(name, size):
    """Return each kind's share of wrong draws, among those that got an answer."""
    with threadpool_limits(1), eqk.config(threads=1):
        found = outcomes(name, size, DRAWS)
    rates = {kind: np.nanmean(own) for kind, own in found.items() if not np.isnan(own).all()}
    print(name, size, *(f"{kind} {rate:.1%}" for kind, rate in rates.items()), flush=True)
    return rates


def is_fit(name, size, kind):
    """Return whether a method's own assumptions hold."""
    groups, periods = STUDIES[name].sizes[size]
    clusters = {"CR1": groups, "CR3": groups, "two-way": min(groups, periods)}.get(kind, np.inf)
    return clusters >= FEWEST_CLUSTERS and kind not in STUDIES[name].unfit


def cell(name, size, kind, rate):
    if rate is None:
        return ""
    text = f"{100 * (rate if kind in TESTS else 1 - rate):.1f}"
    return text if is_fit(name, size, kind) else f"({text})"


def table(results, kinds):
    lines = [["Study", "Rows", *kinds], ["---", *["--:"] * (1 + len(kinds))]]
    for (name, size), rates in results.items():
        if rates.keys().isdisjoint(kinds):
            continue
        rows = "{} × {}".format(*STUDIES[name].sizes[size])
        lines.append([name, rows, *(cell(name, size, kind, rates.get(kind)) for kind in kinds)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main():
    cells = [(name, size) for name, study in STUDIES.items() for size in study.sizes]
    with ProcessPoolExecutor() as pool:
        results = dict(zip(cells, pool.map(simulated, *zip(*cells, strict=True)), strict=True))
    tables = iter([table(results, TESTS), table(results, INTERVALS)])
    text = re.sub(
        r"^\| Study \|.*\n(\|.*\n)*", lambda _: next(tables), PAGE.read_text("utf-8"), flags=re.M
    )
    PAGE.write_text(text, "utf-8")
    missed = [
        f"{name}, {size}, {kind}: {rate:.1%}"
        for (name, size), rates in results.items()
        for kind, rate in rates.items()
        if is_fit(name, size, kind) and rate > (MOST_REJECTED if kind in TESTS else MOST_MISSED)
    ]
    return "\n".join(["Wrong too often:", *missed]) if missed else None


if __name__ == "__main__":
    sys.exit(main())
