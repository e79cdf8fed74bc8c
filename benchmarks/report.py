"""Write the saved results into the performance page, and draw its chart."""

import argparse
import re
import sys
from pathlib import Path

from benchmarks import chart, results, tables
from benchmarks.jobs import JOBS, SWEEP

PAGE = results.ROOT / "docs" / "performance.md"
CHART = "images/performance.png"  # from the page's folder


def fill(page: str, name: str, content: str) -> str:
    """Return the page with `content` between the marker comments called `name`."""
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    page, count = re.subn(
        f"{begin}.*?{end}", lambda _: f"{begin}\n\n{content}\n\n{end}", page, flags=re.DOTALL
    )
    if count != 1:
        raise ValueError(f"{PAGE} should have {begin} and {end} once, but has them {count} times.")
    return page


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
        "memory": tables.memory(jobs),
        "threads": tables.threads(jobs),
        "sweep": tables.sweep(sweep),
    }
    page = PAGE.read_text(encoding="utf-8")
    for name, content in sections.items():
        page = fill(page, name, content)
    path.write_text(page, encoding="utf-8")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="that of the runs to report")
    print(f"Wrote {write(parser.parse_args().scale)}")
