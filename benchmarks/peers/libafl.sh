#!/bin/bash
# libafl.sh FOLDER: build LibAFL's replacement for libFuzzer's runtime, as FOLDER/libFuzzer.a.
# The crate libafl_libfuzzer holds the runtime's source, with a manifest for LibAFL's own checkout.
set -euo pipefail
mkdir -p "$1"; cd "$1"
cargo info "libafl_libfuzzer@$VERSION" >/dev/null  # This downloads and unpacks the crate.
crates=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"libafl_libfuzzer-$VERSION")
cp -a "${crates[0]}/runtime/." .
sed -E "s|path = \"\.\./[a-z_]+\"|version = \"=$VERSION\"|" Cargo.toml.template > Cargo.toml
printf '\n[workspace]\n' >> Cargo.toml
# The default features include the hooks that show it the operands of memcmp and strcmp.
CARGO_PROFILE_RELEASE_DEBUG=false cargo build --release --features fork
cp target/release/libafl_libfuzzer_runtime.a libFuzzer.a
