"""Write the saved results into the performance page and the README, and draw the chart."""

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks import chart, results, tables, targets
from benchmarks.jobs import JOBS, SWEEP

PAGE = results.ROOT / "docs" / "performance.md"
CHART = "images/performance.png"  # from the page's folder
README = results.ROOT / "README.md"
HEADLINES = {  # the README's jobs
    "fit_narrow": "Ridge, 6 million rows of 16",
    "diagnose_with_fit": "Leave-one-out, 1 million rows of 100",
    "levels_sorted": "Panel, 10 million rows, 1 million ids",
    "logistic_narrow": "Logistic, 4 million rows of 20",
    "flight_splines": "Splines on 327,346 real flights",
    "stream": "A stream of 1 billion rows of 16",
}


def fill(source: Path, sections: Mapping[str, str]) -> str:
    """Return a page with each section between the marker comments of its name."""
    page = source.read_text(encoding="utf-8")
    for name, content in sections.items():
        begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
        if page.count(begin) != 1 or page.count(end) != 1:
            raise ValueError(f"{source} should have {begin} and {end} once.")
        page = f"{page.partition(begin)[0]}{begin}\n\n{content}\n\n{end}{page.partition(end)[2]}"
    return page


def _headline(saved: Mapping[str, results.Result]) -> str:
    chosen = [(title, saved[name]) for name, title in HEADLINES.items() if name in saved]
    machines = {f"{r.machine['threads']} threads of {r.machine['processor']}" for _, r in chosen}
    return f"{tables.headline(chosen)}\n\nThese ran on {' and '.join(sorted(machines))}."


def write(scale: float) -> Path:
    """Write the report and return its path. Only full-size results go into the manual."""
    saved = {name: result for name in [*JOBS, *SWEEP] if (result := results.load(name, scale))}
    if not saved:
        sys.exit(f"There are no results at scale {scale:g}. Run `make bench`.")
    if missing := [name for name in [*JOBS, *SWEEP] if name not in saved]:
        print(f"Left out, as never run: {', '.join(missing)}")
    jobs = [saved[name] for name in JOBS if name in saved]
    sweep = {point: saved[name] for name, point in SWEEP.items() if name in saved}

    path = PAGE if scale == 1 else results.WORKSPACE / f"scale-{scale:g}" / PAGE.name
    chart.draw(jobs, path.parent / CHART)
    sections = {
        "chart": f"![eqk's speed relative to the fastest peer of each job]({CHART})",
        "hardware": tables.hardware(list(saved.values())),
        "speed": tables.speed(jobs),
        "sweep": tables.sweep(sweep),
    }
    path.write_text(fill(PAGE, sections), encoding="utf-8")
    if scale == 1:
        README.write_text(fill(README, {"headline": _headline(saved)}), encoding="utf-8")
    for name, result in saved.items():
        for shortfall in targets.shortfalls(result):
            print(f"Short of its target: {name}: {shortfall}")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="that of the runs to report")
    print(f"Wrote {write(parser.parse_args().scale)}")
