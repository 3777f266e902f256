#!/bin/bash
. "$(dirname "$0")/../common.sh"
# Builds the formats and codecs that need no other library.
unpack libsndfile_1.2.0.orig.tar.gz libsndfile-1.2.0; S=$SRC/libsndfile-1.2.0; C=$S/configured
[ -f "$C/Makefile" ] || host cmake -S "$S" -B "$C" -G "Unix Makefiles" \
  -D{ENABLE_{EXTERNAL_LIBS,MPEG,CPACK},BUILD_{PROGRAMS,EXAMPLES,TESTING}}=OFF >/dev/null
I=(-I"$C/src" -I"$C/include" -I"$S/src" -I"$S/include")
mapfile -t files < <(find "$S/src" -name '*.c' -not -name '*test*' -not -name new.c | sort)
# Two folders have a file of the same name, so each object is named after its whole path.
for file in "${files[@]}"; do name=${file#"$S/src/"}; compile "${I[@]}" "$file" -o "${name//\//-}.o"; done
$CC $CFLAGS "${I[@]}" "$HERE/harness.c" ./*.o $ENGINE -lm -o "$OUT/libsndfile"
