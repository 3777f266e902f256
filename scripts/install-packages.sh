#!/bin/sh
# install-packages.sh PACKAGE...: install those of these Debian packages that are missing.
set -eu
if ! command -v dpkg-query >/dev/null; then
  echo "This is not a Debian system. Make sure that you have the equivalents of: $*" >&2
  exit 0
fi
missing=
for package; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
if [ "$(id -u)" != 0 ]; then
  sudo=sudo
  if ! command -v sudo >/dev/null; then
    echo "Some packages are missing. As root, run: apt-get install$missing" >&2
    exit 1
  fi
fi
echo "Installing:$missing" >&2
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
