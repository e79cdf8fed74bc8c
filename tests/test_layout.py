"""Rules of the source's layout, beside those that `make lint` holds its imports to."""

import ast
import graphlib
from collections import defaultdict
from pathlib import Path

import eqk

ROOT = Path(eqk.__file__).parent
FILES = {
    ".".join(["eqk", *p.relative_to(ROOT).with_suffix("").parts]): p for p in ROOT.rglob("*.py")
}
MODULES = {name.removesuffix(".__init__"): path for name, path in FILES.items()}


def imported(path):
    """Yield the modules of eqk that a file imports, even inside a function."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module in MODULES:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_no_imports_run_in_a_circle():
    graph = {name: set(imported(path)) for name, path in MODULES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_only_the_forms_share_the_names_of_files():
    places = defaultdict(list)
    for path in MODULES.values():
        if path.stem != "__init__":
            places[path.stem.lstrip("_")].append(path.relative_to(ROOT).parts[0])
    shared = {name: own for name, own in places.items() if len(own) > 1}
    assert {name: own for name, own in shared.items() if set(own) != {"_forms"}} == {}
