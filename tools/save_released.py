"""Write the models in tests/data/format-N, and the answers that their release gave.

Run `python tools/save_released.py N` with eqk built from the release that
tests/storage/format_N_cases.py names, and with the `test` group installed. It adds the cases that
have no file yet, and never writes one again.
"""

import importlib
import json
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np

import eqk

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "storage"))

import saved_cases as cases


def listed(numbers):
    return {name: np.asarray(value).tolist() for name, value in numbers.items()}


def save(case, path, version):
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
        written = json.loads(archive.read("header.json"))["version"]
    if written != version:
        path.unlink()
        sys.exit(f"This eqk writes format {written}, not {version}.")
    path.with_suffix(".json").write_text(json.dumps(record) + "\n", encoding="ascii")


def main(version):
    warnings.simplefilter("ignore", eqk.EqkWarning)  # users saved doubtful models too
    cases.folder(version).mkdir(exist_ok=True)
    for name, case in importlib.import_module(f"format_{version}_cases").CASES.items():
        path = cases.folder(version) / f"{name}.eqk"
        if not path.exists():
            save(case, path, version)


if __name__ == "__main__":
    main(int(sys.argv[1]))
