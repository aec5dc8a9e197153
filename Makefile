# A thin front for the presets in CMakePresets.json.

PYTHON ?= python3
PICTURE ?= examples/upscale/astronaut.png
FUZZ_SECONDS ?= 1200
CLANG ?= clang++-22
CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22

PACKAGES = ninja-build ca-certificates libfmt-dev libhwy-dev libprotozero-dev libcli11-dev \
           nlohmann-json3-dev libxxhash-dev libstb-dev
TEST_PACKAGES = libgtest-dev python3-dev python3-venv
SOURCES = $(shell git ls-files '*.cpp' '*.h' '*.cu' '*.cuh')

# Parsing the standard library takes much of clang-tidy's time, so these headers are parsed once for all files.
TIDY_HEADERS = algorithm array bit chrono cmath filesystem functional map memory mutex numeric optional random ranges \
               set span string unordered_map variant vector
TIDY_FLAGS = -std=c++23 -O2 -fPIC -fvisibility-inlines-hidden

.PHONY: build demo test test-build test-sanitize test-threads test-aarch64 fuzz lint format clean

build:
	@scripts/install-packages $(PACKAGES)
	cmake --preset release
	cmake --build --preset release

demo: build
	build/release/examples/upscale/upscale examples/upscale/espcn.onnx "$(PICTURE)" build/demo

test: test-build
	ctest --preset test
	PYTHONPATH="$(CURDIR)/build/release/python" .venv/bin/python -m pytest

test-build: .venv/ready
	@scripts/install-packages $(PACKAGES) $(TEST_PACKAGES)
	cmake --preset test
	cmake --build --preset test

test-aarch64: TEST_PACKAGES += qemu-user
test-sanitize test-threads test-aarch64: test-%:
	@scripts/install-packages $(PACKAGES) $(TEST_PACKAGES)
	cmake --preset $*
	cmake --build build/$*
	ctest --test-dir build/$* --output-on-failure

FUZZERS = onnx engine tensor options
fuzz: test-build
	@scripts/install-packages clang-22 libclang-rt-22-dev
	cmake --preset fuzz
	cmake --build build/fuzz --target $(FUZZERS:%=%_fuzzer)
	PYTHONPATH="$(CURDIR)/build/release/python" .venv/bin/python tests/fuzz/seeds.py build/fuzz/corpus
	cd build/fuzz && for name in $(FUZZERS); do \
	  tests/fuzz/$${name}_fuzzer corpus/$$name -fork=1 -timeout=10 -max_len=4096 -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

lint: test-build
	$(CLANG_FORMAT) --dry-run --Werror $(SOURCES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	printf '#include <%s>\n' $(TIDY_HEADERS) >build/tidy.h
	$(CLANG) $(TIDY_FLAGS) -fpch-instantiate-templates -x c++-header build/tidy.h -o build/tidy.pch
	git ls-files '*.cpp' | xargs -P "$$(nproc)" -n 4 $(CLANG_TIDY) -p build/release --quiet \
	  $(addprefix --extra-arg=,$(TIDY_FLAGS) -include-pch $(CURDIR)/build/tidy.pch)

format: .venv/ready
	$(CLANG_FORMAT) -i $(SOURCES)
	.venv/bin/ruff format

clean:
	rm -rf build .venv

# It sees PYTHON's own packages, so the tests that need PyTorch run if that is among them.
.venv/ready: requirements-dev.txt
	@scripts/install-packages $(TEST_PACKAGES)
	$(PYTHON) -m venv --system-site-packages .venv
	.venv/bin/python -m pip install --quiet -r requirements-dev.txt
	touch $@
