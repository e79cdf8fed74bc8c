"""The tests must run where only eqk and the group `test-core` are installed, as a wheel's do."""

import ast
import re
import sys
import tomllib
from pathlib import Path

TESTS = Path(__file__).parent


def always_there():
    project = tomllib.loads((TESTS.parent / "pyproject.toml").read_text(encoding="utf-8"))
    required = project["project"]["dependencies"] + project["dependency-groups"]["test-core"]
    packages = {re.match(r"\w+", requirement)[0] for requirement in required}
    return {"eqk", *packages, *sys.stdlib_module_names, *(f.stem for f in TESTS.rglob("*.py"))}


def imports(text):
    """Yield each package that some code imports, and the line."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], node.lineno) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0], node.lineno


def test_an_optional_package_is_imported_only_after_importorskip():
    known, unguarded = always_there(), []
    for file in TESTS.rglob("*.py"):
        text = file.read_text(encoding="utf-8")
        for package, line in imports(text):
            if package not in known:
                above = "\n".join(text.splitlines()[:line])
                if f'importorskip("{package}' not in above:
                    unguarded.append(f"{file.name}:{line} imports {package}")
    assert not unguarded
