#!/bin/bash
# aflplusplus.sh FOLDER: build AFL++ in FOLDER, from Debian 13's source package.
# Its compilers use the same clang as kraken-cc does, so that neither gains from a better optimiser.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
bash "$HERE/../targets/fetch.sh" "$HERE/SHA256SUMS" trixie
rm -rf "$1"; mkdir -p "$1"; cd "$1"
tar --strip-components=1 -xf "$DL/$(sed 's/.*  //' "$HERE/SHA256SUMS")"
export CC=clang CXX=clang++ LLVM_CONFIG=llvm-config NO_PYTHON=1 NO_NYX=1 AFL_NO_X86=1
make PERFORMANCE=1 afl-fuzz afl-showmap
make -f GNUmakefile.llvm ./afl-cc ./afl-compiler-rt.o ./SanitizerCoveragePCGUARD.so \
  ./afl-llvm-dict2file.so ./cmplog-{instructions,routines,switches}-pass.so ./split-switches-pass.so
make -C utils/aflpp_driver libAFLDriver.a
cp utils/aflpp_driver/libAFLDriver.a .
