#!/bin/bash
. "$(dirname "$0")/../common.sh"
# Builds the decoder. SIMD is left out, since assembly has no coverage.
unpack libjpeg-turbo_2.1.5.orig.tar.gz libjpeg-turbo-2.1.5; J=$SRC/libjpeg-turbo-2.1.5; C=$J/configured
[ -f "$C/Makefile" ] || host cmake -S "$J" -B "$C" -G "Unix Makefiles" -DBUILD=0 \
  -D{ENABLE_SHARED,WITH_SIMD,WITH_TURBOJPEG}=OFF >/dev/null
compile -I"$C" -I"$J" \
  "$J"/jd{apimin,apistd,arith,atasrc,coefct,color,dctmgr,huff,icc,input,mainct,marker,master,merge,phuff,postct,sample}.c \
  "$J"/j{aricom,comapi,error,idct{flt,fst,int,red},memmgr,memnobs,quant1,quant2,simd_none,utils}.c
$CC $CFLAGS -I"$C" -I"$J" "$HERE/harness.c" ./*.o $ENGINE -o "$OUT/libjpeg"
