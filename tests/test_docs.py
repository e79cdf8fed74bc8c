"""Every Python snippet of the README and the manual runs, and every relative link has a target.

The snippets of a page run in order and share their variables, as a reader would type them.
"""

import re
import sys
from pathlib import Path

import pytest

import eqk

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL = {
    "dask",
    "maketables",
    "matplotlib",
    "pandas",
    "polars",
    "pyarrow",
    "sklearn",
    "statsmodels",
}
SNIPPET = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning:manual")


def read(page):
    return page.read_text(encoding="utf-8")


def name(page):
    return page.relative_to(ROOT).as_posix()


def snippets(page):
    """Compile each one at its own line, so that a traceback points into the page."""
    text = read(page)
    for found in SNIPPET.finditer(text):
        yield compile("\n" * text.count("\n", 0, found.start(1)) + found[1], str(page), "exec")


def absent_package(error):
    """Return the optional package whose absence caused an error, if there is one."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError):
            package = (error.name or "").partition(".")[0]
            return package if package in OPTIONAL else None
        error = error.__cause__
    return None


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working folder, and figures that open no window."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.mark.usefixtures("scratch")
@pytest.mark.parametrize("page", [page for page in PAGES if SNIPPET.search(read(page))], ids=name)
def test_snippets_run(page):
    variables = {"__name__": "manual"}
    for snippet in snippets(page):
        try:
            exec(snippet, variables)
        except ImportError as error:
            if package := absent_package(error):
                pytest.skip(f"the rest of the page needs {package}")
            raise


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_snippet_is_overlooked(page):
    text = read(page)
    assert len(re.findall(r"```\s*py", text)) == len(SNIPPET.findall(text))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_relative_links_have_targets(page):
    targets = re.findall(r"\]\(([^)#:\s]+)[)#]", SNIPPET.sub("", read(page)))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_covers_every_public_name():
    text = "".join(map(read, (ROOT / "docs" / "reference").glob("*.md")))
    public = {f"eqk.{item}" for item in eqk.__all__ if item not in ("basis", "family")}
    public |= {f"{own.__name__}.{item}" for own in (eqk.basis, eqk.family) for item in own.__all__}
    assert public <= set(re.findall(r"^::: (\S+)", text, re.MULTILINE))
