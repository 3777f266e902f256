#!/bin/sh
# demo.sh DIR [OPTION]...: build the example parser in DIR, fuzz it, and show its bugs.
set -eu
here=$(dirname "$0")
work=$1
shift
[ $# -gt 0 ] || set -- --duration 15s
mkdir -p "$work"
rm -rf "$work/campaign"

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

show kraken-cc -O1 -fsanitize=fuzzer,address "$here/config.c" "$here/fuzz_config.c" -o "$work/fuzz_config"
status=0
show kraken fuzz -o "$work/campaign" -i "$here/seeds" "$@" -- "$work/fuzz_config" || status=$?
[ $status = 1 ] # it found bugs, as it should
printf '\nTo see one crash: %s %s/bugs/ID/input\n' "$work/fuzz_config" "$work/campaign"
