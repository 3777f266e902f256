#!/bin/bash
. "$(dirname "$0")/../common.sh"
# Builds the unmodified program, with XPath, schemas, HTML and the rest of its own features. Only
# what needs another library, the network or the system's catalogs is compiled out.
SRC=$SRC/full; mkdir -p "$SRC"  # The libxml2 recipe configures its copy differently.
unpack libxml2_2.9.14+dfsg.orig.tar.xz libxml2-2.9.14; X=$SRC/libxml2-2.9.14
[ -f "$X/config.h" ] || (cd "$X" && host ./configure -q --disable-shared --disable-dependency-tracking \
  --without-{python,http,ftp,catalog,zlib,lzma,iconv,icu,threads,modules,readline,docbook,legacy,writer} >/dev/null)
$CC $CFLAGS -w -DHAVE_CONFIG_H -I"$X" -I"$X/include" -c \
  "$X"/{SAX,SAX2,buf,chvalid,dict,encoding,entities,error,globals,hash,list,parser,parserInternals,threads,tree,uri,valid}.c \
  "$X"/{HTMLparser,HTMLtree,c14n,debugXML,pattern,relaxng,schematron,xinclude,xpath,xpointer}.c \
  "$X"/xml{IO,lint,memory,reader,regexp,save,schemas,schemastypes,string,unicode}.c
$CC $CFLAGS ./*.o -lm -o "$OUT/xmllint-full"
