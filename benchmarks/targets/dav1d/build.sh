#!/bin/bash
. "$(dirname "$0")/../common.sh"
# Assembly is left out, since it has no coverage. Meson only writes the configuration headers.
unpack dav1d_1.0.0.orig.tar.xz dav1d-1.0.0; D=$SRC/dav1d-1.0.0; C=$D/configured
[ -f "$C/config.h" ] || host meson setup "$C" "$D" -D{enable_{asm,tools,tests},logging}=false >/dev/null
echo '#define DAV1D_VERSION "1.0.0"' > vcs_version.h
I=(-D_GNU_SOURCE -DNDEBUG -I. -I"$C" -I"$C/include/dav1d" -I"$D" -I"$D/include" -I"$D/include/dav1d")
for file in "$D"/src/*.c; do
  case $file in
    *_tmpl.c) for bits in 8 16; do compile "${I[@]}" -DBITDEPTH=$bits "$file" -o "${file##*/}.$bits.o"; done ;;
    *) compile "${I[@]}" "$file" ;;
  esac
done
$CC $CFLAGS "${I[@]}" "$HERE/harness.c" ./*.o $ENGINE -pthread -ldl -o "$OUT/dav1d"
