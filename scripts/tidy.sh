#!/bin/sh
# Runs clang-tidy on all our C and C++. Each folder's .clang-tidy says which checks apply there.
set -eu
cd "$(dirname "$0")/.."
tidy() { xargs -P "$(nproc)" -I FILE clang-tidy --quiet FILE -- "$@"; }

find executor examples tests benchmarks/parallel benchmarks/planted benchmarks/targets/empty benchmarks/targets/replay_main.c -name '*.c' |
  tidy -std=gnu11 -D_GNU_SOURCE -Iexecutor -Wall -Wextra -Wno-unused-parameter -fno-caret-diagnostics
find llvm_pass tests benchmarks/planted -name '*.cpp' |
  tidy -std=c++14 -isystem "$(llvm-config --includedir)" -Wall -fno-caret-diagnostics
