#!/bin/bash
. "$(dirname "$0")/../common.sh"
unpack duktape_2.7.0.orig.tar.xz duktape-2.7.0; D=$SRC/duktape-2.7.0/src
cp "$D/duktape.h" .
sed "/__OVERRIDE_DEFINES__/r $HERE/overrides.h" "$D/duk_config.h" > duk_config.h
# The timeout hook is called every 4,096 instructions instead of every 262,144. The seed of the
# string hash is fixed: by default it is an address, so replays would differ.
sed -e 's/^\(#define DUK_HTHREAD_INTCTR_DEFAULT\) .*/\1 4096L/' \
  -e 's/\(res->hash_seed =\) (duk_uint32_t) (duk_uintptr_t) res;/\1 1;/' "$D/duktape.c" > duktape.c
compile duktape.c
$CC $CFLAGS -I. "$HERE/harness.c" duktape.o $ENGINE -lm -o "$OUT/duktape"
