#!/usr/bin/env bash
# Cross-compile eqk for aarch64 and run its tests under QEMU: `make test-neon`.
#
# Usage: test_neon.sh VENV [PYTEST ARGUMENTS], from the top of the checkout, after a native build
# has written src/eqk/_core.c. Needs Debian's qemu-user and gcc-aarch64-linux-gnu. Debian's Python
# and PyPI's wheels for Arm are unpacked inside VENV; the system is left as it is.
set -euo pipefail

venv=$(realpath "$1")
shift
root=$venv/aarch64
site=$root/site

if [ ! -e "$root/ready" ]; then
  rm -rf "$root"
  mkdir -p "$root"/apt/{lists,archives}/partial
  touch "$root/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State="$root/apt" -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends python3 libpython3-dev libstdc++6
  for package in "$root"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  version=$(basename "$(realpath "$root/usr/bin/python3")")
  "$venv/bin/python" -m pip install --quiet --target "$site" --only-binary :all: \
    --python-version "${version#python}" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --group test-core numpy scipy threadpoolctl narwhals tqdm psutil
  touch "$root/ready"
fi

rm -rf "$site/eqk"
cp -r src/eqk "$site/eqk"
# The flags that matter are those of setup.py: the limited API, and no fused rounding.
aarch64-linux-gnu-gcc -shared -fPIC -O3 -Wall -ffp-contract=off -fno-math-errno \
  -DPy_LIMITED_API=0x030B0000 -I src/eqk/_numerics/kernels -I "$(echo "$root"/usr/include/python3.*)" \
  -idirafter "$root/usr/include" src/eqk/_core.c src/eqk/_numerics/kernels/*.c -lm \
  -o "$site/eqk/_core.abi3.so"

# Python takes this wrapper for its own executable, so the processes it starts are emulated too.
python=$root/usr/bin/python
cat >"$python" <<WRAPPER
#!/bin/sh
exec qemu-aarch64 -cpu cortex-a72 -L "$root" -0 "$python" "$root/usr/bin/python3" "\$@"
WRAPPER
chmod +x "$python"

export PYTHONPATH=$site EQK_SIMD=neon
"$python" tools/check_install.py
# QEMU 7.2 aborts if a threaded process forks and the child starts a thread, whatever the program.
# It also ignores the limits on memory that a program sets.
"$python" -m pytest -q -n 2 "$@" \
  --deselect tests/fitting/test_fit_concurrency.py::test_fit_fork_and_fit_in_both \
  --deselect tests/fitting/test_process_limits.py::test_under_ulimit_a_call_works_or_is_refused
