#!/bin/bash
# A recipe is given this as its compiler. It compiles nothing. Instead, it preprocesses each C file
# into $PREPROCESSED, under that file's own path.
set -euo pipefail
flags=() files=()
for word; do
  case $word in
    -[DIU]*) flags+=("$word") ;;
    *.c) files+=("$(realpath "$word")") ;;
  esac
done
for file in "${files[@]}"; do
  mkdir -p "$PREPROCESSED/${file%/*}"
  clang -E -P -w "${flags[@]}" "$file" -o "$PREPROCESSED/$file"
done
