#!/bin/sh
# Runs clang-tidy on all our C and C++. Each folder's .clang-tidy says which checks apply there.
set -eu
cd "$(dirname "$0")/.."
tidy() { xargs -P "$(nproc)" -I FILE clang-tidy --quiet FILE -- "$@"; }

find executor examples tests benchmarks/parallel benchmarks/planted benchmarks/targets/empty benchmarks/targets/replay_main.c -name '*.c' |
  tidy -std=gnu11 -D_GNU_SOURCE -Iexecutor -Itests/targets/projects/rows/include -isystem "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')" -Wall -Wextra -Wno-unused-parameter -fno-caret-diagnostics \
    '-D__AFL_FUZZ_INIT()=int afl;' '-D__AFL_INIT()=' '-D__AFL_LOOP(runs)=(runs)' \
    -D__AFL_FUZZ_TESTCASE_BUF=0 -D__AFL_FUZZ_TESTCASE_LEN=0
find llvm_pass tests benchmarks/planted -name '*.cpp' |
  tidy -std=c++14 -isystem "$(llvm-config --includedir)" -Wall -fno-caret-diagnostics
