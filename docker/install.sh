#!/bin/sh
# install.sh DIR [EXTRA]: install this checkout into a virtual environment there.
set -eu
top=$(cd "$(dirname "$0")/.." && pwd)
python3 -m venv "$1"
"$1/bin/pip" install --quiet --disable-pip-version-check --constraint "$top/constraints.txt" "$top${2:+[$2]}"
