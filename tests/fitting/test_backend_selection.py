"""`config`, `info`, their environment variables, and life without the compiled module."""

import platform

import numpy as np
import pytest
from child_python import run_python
from dense_model import assert_close

import eqk

# Every width of register tile, both routes, and the vectorised exp, sin and cos.
WORK = """
import numpy as np
import eqk
from eqk.basis import Fourier, Gaussian, RandomFourier, Sigmoid, Spline

def work():
    values = np.random.default_rng(0).standard_normal(700_000)
    smooth = Gaussian([0, 1], centers=7) + Sigmoid(1, centers=3) + Fourier(2, period=3)
    smooth += RandomFourier([0, 2], size=10) + Spline(3, size=9)
    cases = [(131, m, None) for m in range(1, 41, 3)]
    cases += [(11_000_000 // (m + 2) ** 2, m, None) for m in [*range(12, 41), 130]]
    results = []
    for n, m, basis in [*cases, (201, 4, smooth), (9_001, 4, smooth)]:
        X, y = values[: n * m].reshape(n, m), values[-n:]
        post = eqk.fit(X, y, basis=basis, alpha=50, beta=1)
        outputs = post.coef, post.predictive(X[:67]).latent_std, post.kernel(X[:5], X[:19])
        results += [np.asarray(output).ravel().tolist() for output in outputs]
    return results
"""


def instruction_sets():
    """Those that this processor runs: the one picked by default, and all below it."""
    ladder = ["neon"] if platform.machine().lower() in ("arm64", "aarch64") else ["avx2", "avx512"]
    ladder = ["portable", *ladder]
    with eqk.config(backend="compiled"):
        return ladder[: ladder.index(eqk.info()["simd"]) + 1]


def test_every_instruction_set_gives_the_answer_of_numpy():
    script = WORK + "import json; print(json.dumps([eqk.info(), work()]))"
    info, expected = run_python(script, EQK_BACKEND="numpy", EQK_NUM_THREADS="3")
    assert (info["backend"], info["threads"]) == ("numpy", 3)
    for simd in instruction_sets():
        info, results = run_python(script, EQK_BACKEND="compiled", EQK_SIMD=simd)
        assert (info["backend"], info["simd"]) == ("compiled", simd)
        for found, wanted in zip(results, expected, strict=True):
            assert_close(found, wanted)


def test_info_describes_the_back_end(backend):
    info = eqk.info()
    assert info.keys() >= {"backend", "simd", "blas", "threads"}
    assert info["backend"] == backend
    assert info["threads"] >= 1


def test_config_nests_and_changes_only_what_it_names():
    before = eqk.info()
    with eqk.config(threads=3, backend="numpy"):
        with eqk.config(threads=5), eqk.config(progress=False), eqk.config():
            assert (eqk.info()["threads"], eqk.info()["backend"]) == (5, "numpy")
        assert eqk.info()["threads"] == 3
    assert eqk.info() == before


def test_config_is_undone_by_an_error():
    before = eqk.info()
    with pytest.raises(ValueError, match="row 0"), eqk.config(threads=5, backend="numpy"):
        eqk.fit([np.nan, 1.0, 2.0], [1.0, 2.0, 4.0])
    assert eqk.info() == before


@pytest.mark.parametrize(
    ("option", "value"), [("threads", 0), ("threads", -2), ("threads", 1.5), ("backend", "gpu")]
)
def test_config_refuses(option, value):
    with pytest.raises((ValueError, TypeError), match=option), eqk.config(**{option: value}):
        eqk.info()


BROKEN_CORE = """
import builtins, json, sys, warnings

class Broken:
    def find_spec(self, name, path=None, target=None):
        if name == "eqk._core":
            raise getattr(builtins, sys.argv[1])("planted failure")

sys.meta_path.insert(0, Broken())
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    import eqk
    slope = eqk.fit([0.0, 1.0, 2.0], [1.0, 3.0, 5.0], alpha=0, beta=1).coef[0]
messages = [str(w.message) for w in caught if issubclass(w.category, eqk.EqkWarning)]
try:
    with eqk.config(backend="compiled"):
        refused = False
except (ValueError, ImportError):
    refused = True
print(json.dumps([messages, eqk.info()["backend"], slope, refused]))
"""


@pytest.mark.parametrize("error", ["ImportError", "TypeError"])
def test_numpy_takes_over_with_a_warning_when_the_core_cannot_load(error, monkeypatch):
    """A BLAS signature that differs from the build's raises TypeError at import."""
    monkeypatch.delenv("EQK_BACKEND", raising=False)
    messages, backend, slope, refused = run_python(BROKEN_CORE, error)
    assert len(messages) == 1
    assert "planted failure" in messages[0]
    assert (backend, slope, refused) == ("numpy", pytest.approx(2), True)
