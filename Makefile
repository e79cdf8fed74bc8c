# Every target makes the virtual environment that it needs, .venv-NAME, and keeps it up to date.

PYTHON ?= python3
SCALE ?= 1

KERNELS := setup.py src/eqk/_core.pyx $(shell find src/eqk/_numerics/kernels -type f)
PIP = .venv-$*/bin/python -m pip install --quiet --no-compile --disable-pip-version-check
# Packages are compiled as they are imported, which is quick only if that is done once.
unexport PYTHONDONTWRITEBYTECODE
PYTEST = -m pytest -q $(ARGS)

.PHONY: help demo test lint test-slow sanitize test-avx512 test-neon docs calibration bench bench-compare dist clean
.SECONDARY:

help:  ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1:/p' Makefile | awk -F: '{printf "%-14s %s\n", $$1, $$2}'

demo: .venv-demo/eqk  ## Fit 327,346 flights and explain a prediction
	.venv-demo/bin/python examples/flights.py

test:  ## Build, lint, type-check and test; ARGS go to pytest
	@$(MAKE) --no-print-directory -j 2 .venv-test/eqk lint
	.venv-test/bin/python $(PYTEST) -n 2 --dist loadfile

lint: .venv-lint/packages  ## Check style, types and the order of imports
	.venv-lint/bin/ruff check
	.venv-lint/bin/ruff format --check
	PATH="$(CURDIR)/.venv-lint/bin:$$PATH" cython-lint src/eqk/_core.pyx $(filter %.pxi,$(KERNELS))
	.venv-lint/bin/mypy
	PYTHONPATH=src .venv-lint/bin/lint-imports

test-slow: .venv-test/eqk  ## Run the large tests, more seeds of pairs, and the rest of the NumPy cases
	.venv-test/bin/python $(PYTEST) -n 2 -m slow

# Python is not built with ASan, so its run-time is preloaded, and with it the C++ library whose
# exceptions it intercepts. Python never frees some memory, so leaks are not looked for.
# The freed memory that ASan holds back counts against the tests of peak memory.
sanitize: .venv-sanitize/variant  ## Test with bounds checks, ASan and UBSan (Linux, GCC)
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=32 \
	UBSAN_OPTIONS=print_stacktrace=1 \
	.venv-sanitize/bin/python $(PYTEST) -n 2 --capture=sys

test-avx512: .venv-avx512/variant  ## Test the AVX-512 kernels on any x86-64 (needs SIMDe)
	EQK_SIMD=avx512 .venv-avx512/bin/python tools/check_install.py
	EQK_SIMD=avx512 .venv-avx512/bin/python $(PYTEST) -n 2

test-neon: .venv-neon/eqk  ## Test the NEON kernels under QEMU (Debian on x86-64)
	tools/test_neon.sh .venv-neon $(ARGS)

docs: .venv-docs/eqk  ## Build the manual into site/
	NO_MKDOCS_2_WARNING=1 .venv-docs/bin/mkdocs build --strict

calibration: .venv-test/eqk  ## Simulate how often tests and intervals are wrong, and rewrite those figures
	.venv-test/bin/python tests/calibration/publish.py

bench: .venv-bench/eqk  ## Time eqk and its peers and rewrite the published figures; K selects jobs
	.venv-bench/bin/python $(PYTEST) benchmarks -k "$(K)" --scale $(SCALE)
	.venv-bench/bin/python -m benchmarks.report --scale $(SCALE)

bench-compare: .venv-bench/eqk  ## Fail if HEAD is slower or needs more memory than BASE; CC and BASE_CC pick compilers
	$(if $(BASE),,$(error Name the commit to compare with: make bench-compare BASE=main))
	.venv-bench/bin/python -m benchmarks.compare "$(BASE)" --base-cc "$(BASE_CC)" -k "$(K)" $(ARGS)

dist: .venv-dist/packages  ## Build the sdist and a wheel from it, and audit them (Linux)
	rm -rf dist wheelhouse
	.venv-dist/bin/python -m build
	PATH="$(CURDIR)/.venv-dist/bin:$$PATH" auditwheel repair dist/*.whl
	.venv-dist/bin/abi3audit --strict --summary wheelhouse/*.whl
	.venv-dist/bin/twine check --strict dist/*.tar.gz wheelhouse/*.whl

clean:  ## Remove the environments and everything built
	rm -rf .venv-* .benchmarks/builds build dist wheelhouse site src/*.egg-info
	rm -f src/eqk/_core.c src/eqk/_core.*.so

# An environment holds the dependency group of its name in pyproject.toml, unless one is set here.
GROUP = $*
.venv-sanitize/packages .venv-avx512/packages: GROUP = test
.venv-neon/packages: GROUP = test-core

.venv-%/packages: pyproject.toml
	$(PYTHON) -m venv .venv-$*
	$(PIP) "pip>=25.1"
	$(PIP) --group $(GROUP)
	@touch $@

.venv-%/eqk: .venv-%/packages $(KERNELS)
	$(PIP) --editable .
	@touch $@

# A special build is installed as a copy, so that it never replaces the module in src/, and
# without build/, whose objects setuptools would reuse whatever their flags.
.venv-sanitize/variant: export EQK_SANITIZE = 1
.venv-avx512/variant: export EQK_EMULATE_AVX512 = 1

.venv-%/variant: .venv-%/packages $(KERNELS) $(shell find src/eqk -name '*.py')
	rm -rf build
	$(PIP) .
	rm -rf build
	@touch $@
