"""Write the models in tests/data/format-1, and the answers that their release gave.

Run it with eqk built from commit 461a45c, the release that writes format 1, and with pandas and
pytest installed. It adds the cases that have no file yet, and never writes one again.
"""

import json
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np

import eqk

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS / "storage"))

import format_1_cases as cases  # noqa: E402


def listed(numbers):
    return {name: np.asarray(value).tolist() for name, value in numbers.items()}


def save(case, path):
    post = cases.fitted(case)
    later = cases.updated(post, case)
    record = {
        "words": cases.words(post),
        "answers": listed(cases.answers(post, case)),
        "diagnostics": listed(cases.diagnosed(post, case)) if case.count else None,
        "updated_names": later.feature_names,
        "updated": listed(cases.answers(later, case)),
    }
    eqk.save(post, path)
    with zipfile.ZipFile(path) as archive:
        version = json.loads(archive.read("header.json"))["version"]
    if version != 1:
        path.unlink()
        sys.exit(f"This eqk writes format {version}. Build it from commit 461a45c.")
    path.with_suffix(".json").write_text(json.dumps(record) + "\n", encoding="ascii")


def main():
    warnings.filterwarnings("ignore", "Under a flat prior")
    for name, case in cases.CASES.items():
        path = TESTS / "data" / "format-1" / f"{name}.eqk"
        if not path.exists():
            save(case, path)


if __name__ == "__main__":
    main()
