#!/bin/bash
# build.sh SERVER FOLDER: builds a server from Debian's source, unchanged, as FOLDER/server.
set -euo pipefail
rm -rf "$2"; mkdir -p "$2/source"; cd "$2/source"
tar --extract --strip-components=1 --file "$DL/$1"_*.orig.tar.?z
case $1 in
dnsmasq)
  make -j "$(nproc)" CC=kraken-cc
  ln -s source/src/dnsmasq ../server ;;
lighttpd)
  cmake -B build -G Ninja -DCMAKE_C_COMPILER=kraken-cc -DCMAKE_C_FLAGS=-O2 -DWITH_{PCRE2,ZLIB}=OFF
  ninja -C build lighttpd mod_{accesslog,auth,authn_file,dirlisting,status,webdav}
  ln -s source/build/build/lighttpd ../server ;;
mosquitto)
  make -j "$(nproc)" -C src mosquitto CC=kraken-cc WITH_{TLS,TLS_PSK,CJSON}=no
  ln -s source/src/mosquitto ../server ;;
esac
