"""Check the installed eqk: compiled kernels, type information, and the errors of absent extras.

Also prints what `import eqk` adds to the import of NumPy and `scipy.linalg`.
"""

import importlib
import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import eqk

TIME_IMPORT = """
import time, numpy, scipy.linalg
start = time.perf_counter()
import eqk
print(time.perf_counter() - start)
"""


def fit_parquet() -> None:
    """Ask for a Parquet file to be read; without PyArrow its content is never looked at."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.parquet")
        path.touch()
        eqk.fit(path, "y")


# extra: (the package that it installs, a use that needs it). Dask's input cannot exist without it.
EXTRAS: dict[str, tuple[str, Callable[[], object]]] = {
    "plot": ("matplotlib", lambda: importlib.import_module("eqk.plot")),
    "sklearn": ("sklearn", lambda: importlib.import_module("eqk.sklearn")),
    "parquet": ("pyarrow", fit_parquet),
}


def names_its_install_command(extra: str, use: Callable[[], object]) -> bool:
    """Return whether using an absent extra fails with the command that installs it."""
    try:
        use()
    except ImportError as error:
        print(f"without {extra}: {error}")
        return "pip install" in str(error) and f"[{extra}]" in str(error)
    return False


def import_seconds() -> float:
    """Return the best of several imports, each in a fresh interpreter."""
    command = [sys.executable, "-c", TIME_IMPORT]
    return min(float(subprocess.check_output(command)) for _ in range(5))


def main() -> None:
    """Exit with a list of what is wrong, if anything is."""
    package, info = Path(eqk.__file__).parent, eqk.info()
    print(f"{package}: {info}")
    print(f"import eqk adds {1000 * import_seconds():.0f} ms")
    wanted_simd = os.environ.get("EQK_SIMD", info["simd"])
    checks = {
        "the compiled back end loads": info["backend"] == "compiled",
        f"the {wanted_simd} kernels are in use": info["simd"] == wanted_simd,
        "py.typed is shipped": (package / "py.typed").exists(),
        "_core.pyi is shipped": (package / "_core.pyi").exists(),
    }
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        checks["importing eqk leaves the GIL off"] = not sys._is_gil_enabled()  # noqa: SLF001
    for extra, (requirement, use) in EXTRAS.items():
        if find_spec(requirement) is None:
            claim = f"the error for {extra} names its install command"
            checks[claim] = names_its_install_command(extra, use)
    if failed := [claim for claim, holds in checks.items() if not holds]:
        sys.exit("Expected, but not so: " + "; ".join(failed))


if __name__ == "__main__":
    main()
