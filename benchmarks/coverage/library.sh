#!/bin/bash
# library.sh NAME: builds a whole library as an archive, and links a harness against that.
# WHOLE=1 links every member in, so that llvm-cov counts them all.
PROGRAM=$OUT/$1; OUT=$PROGRAM.build
# shellcheck source=benchmarks/targets/common.sh
. "$(dirname "$0")/../targets/common.sh"
NAME=$1; HARNESS=$HERE/../targets/$NAME/harness.c; LINKER=$CC; I=()
[ -f "$HARNESS" ] || { HARNESS=$HERE/harnesses/$NAME.cpp; LINKER=$CXX; }
case $NAME in
jansson)
  unpack jansson_2.14.orig.tar.gz jansson-2.14; S=$SRC/jansson-2.14/src
  sed -e 's/@json_inline@/inline/' -e 's/@json_have_[a-z_]*@/1/' "$S/jansson_config.h.in" > "$S/jansson_config.h"
  printf "#define HAVE_%s_H 1\n" STDINT UNISTD > "$S/jansson_private_config.h"
  I=(-DHAVE_CONFIG_H -I"$S"); compile "${I[@]}" "$S"/*.c ;;
libconfig)
  unpack libconfig_1.5.orig.tar.gz libconfig-1.5; S=$SRC/libconfig-1.5/lib
  I=(-I"$S" -D_GNU_SOURCE -DHAVE_{NEWLOCALE,USELOCALE,FREELOCALE})
  compile "${I[@]}" "$S"/{grammar,libconfig,scanctx,scanner,strbuf}.c
  CC=$CXX compile "${I[@]}" "$S/libconfigcpp.c++"; I+=(-lstdc++) ;;
libpng)
  unpack libpng1.6_1.6.39.orig.tar.gz libpng-1.6.39; S=$SRC/libpng-1.6.39
  [ -f "$S/pnglibconf.h" ] || cp "$S/scripts/pnglibconf.h.prebuilt" "$S/pnglibconf.h"
  I=(-I"$S")
  compile "$S"/png{,error,get,mem,pread,read,rio,rtran,rutil,set,trans,write,wio,wtran,wutil}.c ;;
lua)
  unpack lua5.4_5.4.4.orig.tar.gz lua-5.4.4; S=$SRC/lua-5.4.4/src
  I=(-I"$S" "-Dluai_makeseed(L)=0")
  for file in "$S"/*.c; do [[ $file == */lua.c || $file == */luac.c ]] || compile "${I[@]}" "$file"; done ;;
pugixml)
  unpack pugixml_1.14.orig.tar.gz pugixml-1.14; S=$SRC/pugixml-1.14/src
  I=(-I"$S"); CC=$CXX compile "$S/pugixml.cpp" ;;
yaml-cpp)
  unpack yaml-cpp_0.8.0+dfsg.orig.tar.xz jbeder-yaml-cpp-f732014; S=$SRC/jbeder-yaml-cpp-f732014
  I=(-I"$S/include"); CC=$CXX compile "${I[@]}" "$S"/src/*.cpp ;;
esac
ar rcs library.a ./*.o
LIBRARY=(library.a); [ -z "${WHOLE:-}" ] || LIBRARY=("-Wl,--whole-archive" library.a "-Wl,--no-whole-archive")
# shellcheck disable=SC2086  # These two hold several words.
if [ -f "$ENGINE" ]; then $CC -c "$ENGINE" -o main.o; ENGINE=main.o; fi
# shellcheck disable=SC2086
$LINKER $CFLAGS -w "${I[@]}" "$HARNESS" "${LIBRARY[@]}" $ENGINE -lz -lm -o "$PROGRAM"
