#!/bin/bash
. "$(dirname "$0")/../common.sh"
$CC $CFLAGS "$HERE/harness.c" $ENGINE -o "$OUT/empty"
