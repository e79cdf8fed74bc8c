"""Build the compiled back end; pyproject.toml holds everything else.

EQK_SANITIZE=1 adds bounds checks, ASan and UBSan. EQK_EMULATE_AVX512=1 builds the AVX-512 kernels
on SIMDe, so that their tests run on any x86 processor.
"""

import os
import sys
import sysconfig
from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = "src/eqk/_numerics/kernels"
sanitize = os.environ.get("EQK_SANITIZE") == "1"

# A free-threaded Python has no limited API, so each of its versions needs a wheel of its own.
limited_api = not sysconfig.get_config_var("Py_GIL_DISABLED")

macros = [("Py_LIMITED_API", "0x030B0000")] if limited_api else []
if os.environ.get("EQK_EMULATE_AVX512") == "1":
    macros.append(("EQK_EMULATE_AVX512", "1"))

# Double-double arithmetic needs every rounding as written, so the compiler may not fuse.
if sys.platform == "win32":
    compile_args, link_args = ["/O2", "/std:c11", "/fp:precise", "/GL-"], []
else:
    compile_args = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
    link_args = ["-lm"]
if sanitize:
    checks = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    compile_args += ["-O1", "-g", "-fno-omit-frame-pointer", "-fno-wrapv", *checks]
    link_args += checks

core = Extension(
    "eqk._core",
    sources=["src/eqk/_core.pyx", *sorted(glob(f"{KERNELS}/*.c"))],
    depends=sorted(glob(f"{KERNELS}/**/*.h", recursive=True)),
    include_dirs=[KERNELS],
    define_macros=macros,
    extra_compile_args=compile_args,
    extra_link_args=link_args,
    py_limited_api=limited_api,
)
directives = {
    "language_level": 3,
    "boundscheck": sanitize,
    "initializedcheck": sanitize,
    "wraparound": False,
    "cdivision": True,
    "freethreading_compatible": True,
}
setup(
    ext_modules=cythonize([core], compiler_directives=directives, force=True),
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if limited_api else {},
)
