#!/bin/bash
. "$(dirname "$0")/../common.sh"
unpack libconfig_1.5.orig.tar.gz libconfig-1.5; L=$SRC/libconfig-1.5/lib
compile -D_GNU_SOURCE -DHAVE_{NEWLOCALE,USELOCALE,FREELOCALE} -I"$L" "$L"/{grammar,libconfig,scanctx,scanner,strbuf}.c
$CC $CFLAGS -I"$L" "$HERE/harness.c" ./*.o $ENGINE -o "$OUT/libconfig"
