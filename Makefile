PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
TRIAL := target/trial
PEERS := target/peers
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: demo test lint fuzz cross bench figures wheel try-wheel install dev

demo: install
	$(BIN)/sifs-rs demo

# The command's tests start Python a hundred times, which needs its byte code kept.
test: install $(VENV)/.test
	cargo test
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -q -n 2 --dist loadfile

# Checking the fuzz target needs no libFuzzer, so a path is named to skip building it.
lint: $(VENV)/.lint install
	cargo fmt --check
	cargo clippy --all-targets --features python -- -D warnings
	cargo clippy --all-targets -- -D warnings
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	CUSTOM_LIBFUZZER_PATH=unused/libfuzzer.a \
		cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Ten minutes each. `make -j2 fuzz` runs them side by side.
FUZZ_SECONDS ?= 600
fuzz: fuzz-text fuzz-models
.PHONY: fuzz-text fuzz-models

fuzz-text:
	cargo install --quiet --locked --root target/tools cargo-fuzz
	target/tools/bin/cargo-fuzz run --sanitizer none libsvm -- \
		-max_total_time=$(FUZZ_SECONDS) -rss_limit_mb=1024 -dict=fuzz/libsvm.dict

fuzz-models: install $(VENV)/.fuzz
	$(BIN)/python fuzz/model_files.py fuzz/corpus/models \
		-max_total_time=$(FUZZ_SECONDS) -rss_limit_mb=3000 -max_len=20000

# Checks the crate and its bindings for other platforms, and runs the Rust tests for Arm Linux under
# emulation. It needs rustup, and Debian's qemu-user and gcc-aarch64-linux-gnu. Naming the lzma
# library skips its C code, which a check does not need.
ARM_LINUX := aarch64-unknown-linux-gnu
TARGETS := $(ARM_LINUX) aarch64-apple-darwin x86_64-apple-darwin x86_64-pc-windows-msvc
CROSS_CARGO := CARGO_TARGET_DIR=target/cross cargo
cross:
	rustup target add $(TARGETS)
	for target in $(TARGETS); do \
		PYO3_NO_PYTHON=1 $(CROSS_CARGO) check --locked --features python --target $$target \
			--config "target.$$target.lzma.rustc-link-lib=['lzma']" || exit; \
	done
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER="qemu-aarch64 -L /usr/aarch64-linux-gnu" \
		$(CROSS_CARGO) test --locked --lib --target $(ARM_LINUX)

bench:
	cargo bench

# Measures the tables of the docs, or only those named in TABLES, and writes them into their pages.
figures: install $(VENV)/.figures $(PEERS)/.ready
	$(if $(DATA),,$(error give the directory of the data sets, as in: make figures DATA=directory))
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python benches/figures.py "$(DATA)" $(TABLES)

# adelie and skglm need an older Python and NumPy, so they have an environment of their own.
$(PEERS)/.ready: pyproject.toml
	micromamba create --yes --quiet --prefix $(abspath $(PEERS)) --channel conda-forge python=3.12 pip
	$(PEERS)/bin/python -m pip install --quiet "pip>=26.3"
	$(PEERS)/bin/python -m pip install --quiet --group path-peers
	touch $@

# On Linux, Zig links against an old C library, so that the wheel installs on old systems too.
MANYLINUX := $(if $(filter Linux,$(shell uname)),--zig --compatibility manylinux2014)
wheel: $(VENV)/.wheel
	rm -rf dist
	$(BIN)/maturin sdist --out dist
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/maturin build --release --locked --out dist $(MANYLINUX)

# Installs the wheel with no Rust on the PATH, and then the source archive, and runs the demo of each.
try-wheel: wheel
	$(PYTHON) -m venv --clear $(TRIAL)
	PATH= $(TRIAL)/bin/python -m pip install --quiet dist/*.whl
	PATH= $(TRIAL)/bin/sifs-rs demo
	$(TRIAL)/bin/python -m pip install --quiet --force-reinstall --no-deps dist/*.tar.gz
	$(TRIAL)/bin/sifs-rs demo

# Builds the extension, optimised, into the virtual environment.
install: $(VENV)/.build
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --release --quiet

# The same, rebuilt in parts after a change.
dev: $(VENV)/.build
	VIRTUAL_ENV=$(abspath $(VENV)) $(BIN)/maturin develop --profile quick --quiet

$(VENV)/.build: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=26.3" "maturin>=1.17.3,<2"
	touch $@

$(addprefix $(VENV)/.,test lint fuzz figures wheel): $(VENV)/.%: $(VENV)/.build
	$(BIN)/python -m pip install --quiet --no-compile --group $*
	touch $@
