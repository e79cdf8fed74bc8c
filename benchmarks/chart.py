"""A chart of eqk's speed relative to the fastest peer of each job."""

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.results import Result
from benchmarks.tables import figure


def draw(results: Iterable[Result], path: Path) -> None:
    """Save a bar for each job that another tool does too."""
    pairs = [
        (result, min(result.rivals, key=lambda peer: peer.seconds))
        for result in results
        if result.rivals
    ]
    pairs.sort(key=lambda pair: pair[0].ratio(pair[1]))

    chart = Figure(figsize=(10, 1.2 + 0.42 * len(pairs)), layout="constrained")
    axes = chart.subplots()
    for row, (result, peer) in enumerate(pairs):
        ratio = result.ratio(peer)
        axes.barh(row, ratio - 1, left=1, height=0.6, color="#e69f00" if ratio < 1 else "#0072b2")
        axes.text(1.1 * max(ratio, 1), row, f"{figure(ratio)}×", va="center", fontsize=9)

    labels = [f"{result.title}\nagainst {peer.name}".replace("`", "") for result, peer in pairs]
    axes.set_yticks(range(len(pairs)), labels, fontsize=8)
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set_xscale("log")
    axes.margins(x=0.12, y=0.01)
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.tick_params(axis="x", which="minor", labelbottom=False)
    axes.set_xlabel("The fastest peer's time over eqk's")
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    chart.savefig(path, dpi=110)
