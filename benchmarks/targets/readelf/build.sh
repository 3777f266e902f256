#!/bin/bash
. "$(dirname "$0")/../common.sh"
# Builds the unmodified program, without CTF, NLS, zstd or debuginfod. It needs only the headers of
# BFD, so they and config.h are written here, in place of running five configure scripts.
unpack binutils_2.40.orig.tar.xz binutils-2.40; B=$SRC/binutils-2.40
sed -e 's/@supports_plugins@/0/; s/@wordsize@/64/; s/@bfd_default_target_size@/64/' \
  -e 's/@bfd_file_ptr@/int64_t/; s/@bfd_ufile_ptr@/uint64_t/' "$B/bfd/bfd-in2.h" > bfd.h
sed -e 's/@bfd_version@/240000000/; s/@bfd_version_package@/"(GNU Binutils) "/' \
  -e 's/@bfd_version_string@/"2.40"/; s/@report_bugs_to@/""/' "$B/bfd/version.h" > bfdver.h
printf '#define %s 1\n' _GNU_SOURCE DEFAULT_FOR_FOLLOW_LINKS \
  HAVE_{ALLOCA,BYTESWAP,FCNTL,LIMITS,STDLIB,STRING,STRINGS,SYS_STAT,SYS_TYPES,UNISTD}_H \
  HAVE_DECL_{BASENAME,BSWAP_16,BSWAP_32,BSWAP_64,ENVIRON,GETOPT,STPCPY} \
  HAVE_{CANONICALIZE_FILE_NAME,FSEEKO,LC_MESSAGES,MBSTATE_T,REALPATH} > config.h
$CC $CFLAGS -w -DHAVE_CONFIG_H -DPACKAGE='"binutils"' -I. -I"$B/include" -I"$B/libctf" -I"$B/zlib" -c \
  "$B"/binutils/{readelf,demanguse,dwarf,elfcomm,unwind-ia64,version}.c "$B"/libsframe/sframe{,-dump,-error}.c \
  "$B"/libiberty/{argv,concat,dwarfnames,lbasename,lrealpath,safe-ctype,xexit,xmalloc,xstrdup}.c \
  "$B"/libiberty/{cplus-dem,{cp,d,rust}-demangle}.c "$B"/zlib/{adler32,crc32,inffast,inflate,inftrees,zutil}.c
$CC $CFLAGS ./*.o -o "$OUT/readelf"
