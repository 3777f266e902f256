#!/bin/sh
# build-wheel.sh FOLDER: builds a wheel that runs on glibc 2.28 and later, and puts it in FOLDER.
#
# It needs uv, npm and micromamba. conda-forge supplies a compiler that links against that glibc.
set -eu
cd "$(dirname "$0")/.."
command -v micromamba >/dev/null || {
  echo "Building the wheel needs micromamba. Install it, or use \`pip wheel .\` for this glibc only." >&2
  exit 1
}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
micromamba create --quiet --yes --prefix "$work/tools" --override-channels --channel conda-forge \
  gcc_impl_linux-64=12 sysroot_linux-64=2.28 patchelf
compiler=$work/tools/bin/x86_64-conda-linux-gnu-gcc
# This file would make each program look for libraries in the temporary folder.
rm "$(dirname "$("$compiler" -print-libgcc-file-name)")/specs"
CC=$compiler uv build --wheel --out-dir "$work"
# auditwheel refuses the tag if any file needs a newer glibc.
PATH=$PATH:$work/tools/bin uv tool run --quiet auditwheel repair --only-plat \
  --plat manylinux_2_28_x86_64 --wheel-dir "$1" "$work"/*.whl
