#!/bin/bash
. "$(dirname "$0")/../common.sh"
unpack faad2_2.10.1.orig.tar.gz faad2-2.10.1; F=$SRC/faad2-2.10.1
compile -I"$F/include" -I"$F/libfaad" -DPACKAGE_VERSION='"2.10.1"' -DSTDC_HEADERS \
  -DHAVE_{STDINT_H,STRING_H,MEMCPY,STRCHR,LRINTF} "$F"/libfaad/*.c
$CC $CFLAGS -I"$F/include" "$HERE/harness.c" ./*.o $ENGINE -lm -o "$OUT/faad2"
