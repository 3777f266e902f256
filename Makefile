# Each goal installs whatever it is missing: Debian packages, and Kraken itself into .venv.

# The system's Python, if it is new enough: it is optimised, and one from pyenv seldom is.
IS_NEW := -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
PYTHON ?= $(if $(shell /usr/bin/python3 $(IS_NEW) && echo yes),/usr/bin/python3,python3)
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

PACKAGES := ca-certificates python3 python3-venv gcc libc6-dev cmake clang llvm llvm-dev libclang-rt-dev
# Not everyone has Node.js from Debian.
PACKAGES += $(if $(shell command -v npm),,nodejs npm)
TEST_PACKAGES := chromium fonts-dejavu-core afl++ autoconf automake libtool meson ninja-build ccache iproute2
TEST_PACKAGES += docker-compose curl jq openssl libfaketime shellcheck git gdb lcov strace binutils lld clang-19 llvm-19 llvm-19-dev libclang-rt-19-dev
TEST_PACKAGES += clang-22 llvm-22 llvm-22-dev libclang-rt-22-dev libomp-dev libc++-dev libc++abi-dev zlib1g-dev
TEST_PACKAGES += libevent-dev libuv1-dev python3-dev g++
RUST_PACKAGES := $(if $(shell command -v cargo),,cargo-web rustc-web)
TEST_PACKAGES += $(RUST_PACKAGES)
LINT_PACKAGES := python3-dev clang-format clang-tidy shellcheck
BENCH_PACKAGES := autoconf automake autopoint libtool pkg-config clang-22 libclang-rt-22-dev g++ git meson ninja-build chromium tcl iproute2 dpkg-dev bzip2 xz-utils

NATIVE := $(shell find executor llvm_pass -type f -not -path 'executor/tests/*')
WEB := $(shell find web -name node_modules -prune -o -type f -not -name openapi.d.ts -print)
C_FILES := $(shell find executor llvm_pass kraken_server examples tests benchmarks -name '*.[ch]' -o -name '*.cpp' -o -name '*.cc')

# These tests touch every layer, and take under two minutes on two cores.
QUICK_TESTS := tests/strategy tests/store tests/promises tests/test_units.py tests/test_health.py
QUICK_TESTS += $(addprefix tests/executor/test_,$(addsuffix .py,protocol shared_corpus executor stages))
QUICK_TESTS += $(addprefix tests/triage/test_,$(addsuffix .py,dedup sanitizer shallow_bugs sarif))
QUICK_TESTS += $(addprefix tests/campaign/test_,$(addsuffix .py,corpus dictionary search))
QUICK_TESTS += tests/api/test_campaigns.py tests/cli/test_output.py

.PHONY: install packages wheel demo quick test lint format bench

install: .venv/installed
	@$(BIN)/python -m compileall -q kraken_server

packages:
	@scripts/install-packages.sh $(PACKAGES)

.venv/bin/uv: | packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

# Without bytecode, which an environment may forbid Python to write, each start takes a second more.
.venv/installed: .venv/bin/uv pyproject.toml constraints.txt CMakeLists.txt $(NATIVE) $(WEB) | packages
	uv pip install --quiet --python $(BIN)/python --constraints constraints.txt \
	  --compile-bytecode --reinstall-package kraken-server --editable ".[ray]" --group dev
	@touch $@

# Debian has no actionlint. Without it, the test that needs it is skipped, and says so.
.venv/bin/actionlint: | .venv/bin/uv
	@command -v actionlint >/dev/null || ! command -v micromamba >/dev/null || { \
	  micromamba create --quiet --yes --prefix $(CURDIR)/.venv/conda --channel conda-forge actionlint && \
	  ln -s ../conda/bin/actionlint $@; }

web/node_modules: web/package-lock.json | packages
	cd web && npm ci
	@touch $@

wheel: .venv/bin/uv
	scripts/build-wheel.sh $(CURDIR)/dist

demo: install
	@examples/demo.sh build/demo

# Many tests mostly wait, so there are more processes than cores.
test: install web/node_modules .venv/bin/actionlint
	@scripts/install-packages.sh $(TEST_PACKAGES)
	pytest --numprocesses $$((2 * $$(nproc))) --maxprocesses 4 --dist worksteal $(ARGS)

quick:
	@$(MAKE) --no-print-directory test ARGS="$(QUICK_TESTS) $(ARGS)"

lint: install web/node_modules
	@scripts/install-packages.sh $(LINT_PACKAGES)
	ruff check .
	ruff format --check .
	mypy
	lint-imports --no-logo
	clang-format --dry-run --Werror $(C_FILES)
	cd web && npm run --silent lint
	shellcheck .ci/run docker/*.sh examples/*.sh scripts/*.sh
	scripts/tidy.sh

format: install web/node_modules
	@scripts/install-packages.sh $(LINT_PACKAGES)
	ruff format .
	ruff check --fix .
	clang-format -i $(C_FILES)
	cd web && npm run --silent format

bench: install
	@scripts/install-packages.sh $(BENCH_PACKAGES)
	python -m benchmarks $(ARGS)
