#!/bin/bash
. "$(dirname "$0")/../common.sh"
# Builds the unmodified program. Run as: nasm -f elf64 --keep-all -o SCRATCH @@
# On any assembly error nasm removes its output path, so SCRATCH must be a file in a scratch folder,
# and never a device.
unpack nasm_2.16.01.orig.tar.xz nasm-2.16.01; N=$SRC/nasm-2.16.01
[ -f "$N/config/config.h" ] || (cd "$N" && host ./configure -q >/dev/null)
cp -a "$N/." .
make -s nasm CC="$CC" CFLAGS="$CFLAGS -std=c17 -fwrapv -fno-common -w" LDFLAGS="$CFLAGS" >/dev/null
cp nasm "$OUT/nasm"
