#!/bin/bash
. "$(dirname "$0")/../common.sh"
# Builds the unmodified program, with the codecs that need no other library.
unpack tiff_4.5.0.orig.tar.bz2 libtiff-v4.5.0; T=$SRC/libtiff-v4.5.0; C=$T/configured
[ -f "$C/Makefile" ] || host cmake -S "$T" -B "$C" -G "Unix Makefiles" -DBUILD_SHARED_LIBS=OFF \
  -D{tiff-{tools,tests,contrib,docs,opengl},cxx,zlib,libdeflate,pixarlog,jpeg,old-jpeg,jbig,lerc,lzma,zstd,webp}=OFF >/dev/null
$CC $CFLAGS -w -I"$C/libtiff" -I"$C/port" -I"$T/libtiff" -I"$T/port" -c "$T/tools/tiffcp.c" \
  "$T"/libtiff/tif_{aux,close,codec,compress,dir,dirinfo,dirread,dirwrite,error,extension,flush,hash_set}.c \
  "$T"/libtiff/tif_{open,print,read,strip,swab,tile,unix,version,warning,write}.c \
  "$T"/libtiff/tif_{dumpmode,fax3,fax3sm,luv,lzw,next,packbits,predict,thunder}.c
$CC $CFLAGS ./*.o -lm -o "$OUT/tiffcp"
