#!/bin/bash
. "$(dirname "$0")/../common.sh"
unpack jansson_2.14.orig.tar.gz jansson-2.14; J=$SRC/jansson-2.14/src
sed -e 's/@json_inline@/inline/' -e 's/@json_have_[a-z_]*@/1/' "$J/jansson_config.h.in" > "$J/jansson_config.h"
printf "#define HAVE_%s_H 1\n" STDINT UNISTD > "$J/jansson_private_config.h"
I="-w -DHAVE_CONFIG_H -I$J"
compile $I "$J"/*.c
$CC $CFLAGS $I "$HERE/harness.c" ./*.o $ENGINE -lm -o "$OUT/jansson"
