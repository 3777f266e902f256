#!/bin/bash
. "$(dirname "$0")/../common.sh"
# Builds the codecs that need no other library.
unpack tiff_4.5.0.orig.tar.bz2 libtiff-v4.5.0; T=$SRC/libtiff-v4.5.0; C=$T/configured
[ -f "$C/Makefile" ] || host cmake -S "$T" -B "$C" -G "Unix Makefiles" -DBUILD_SHARED_LIBS=OFF \
  -D{tiff-{tools,tests,contrib,docs,opengl},cxx,zlib,libdeflate,pixarlog,jpeg,old-jpeg,jbig,lerc,lzma,zstd,webp}=OFF >/dev/null
I=(-I"$C/libtiff" -I"$T/libtiff")
compile "${I[@]}" \
  "$T"/libtiff/tif_{aux,close,codec,color,compress,dir,dirinfo,dirread,error,extension,getimage,hash_set}.c \
  "$T"/libtiff/tif_{open,read,strip,swab,tile,unix,version,warning}.c \
  "$T"/libtiff/tif_{dumpmode,fax3,fax3sm,luv,lzw,next,packbits,predict,thunder}.c
# The write half is only needed to link, so it stays uninstrumented.
cc -O1 -w "${I[@]}" -c "$T"/libtiff/tif_{dirwrite,flush,write}.c
$CC $CFLAGS "${I[@]}" "$HERE/harness.c" ./*.o $ENGINE -lm -o "$OUT/libtiff"
