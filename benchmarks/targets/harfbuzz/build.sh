#!/bin/bash
. "$(dirname "$0")/../common.sh"
# Builds the shaper from its single source file. It uses no part of the C++ library.
unpack harfbuzz_6.0.0+dfsg.orig.tar.xz harfbuzz-6.0.0; H=$SRC/harfbuzz-6.0.0/src
CC=$CXX compile -std=c++11 -fno-exceptions -fno-rtti -fno-threadsafe-statics \
  -DHB_NO_{MT,GETENV,SETLOCALE,OPEN,PRAGMA_GCC_DIAGNOSTIC_ERROR} "$H/harfbuzz.cc"
$CC $CFLAGS -I"$H" "$HERE/harness.c" harfbuzz.o $ENGINE -lm -o "$OUT/harfbuzz"
