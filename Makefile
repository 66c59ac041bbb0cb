# Without PYTHON, each task first sets up .venv. With it, as in `make bench PYTHON=python3`,
# the task uses that interpreter and installs nothing: it only builds the CPU loops in place.
ifeq ($(origin PYTHON),command line)
READY := loops
INSTALLED := loops
else
PYTHON := .venv/bin/python
READY := .venv/ready
INSTALLED := .venv/installed
endif

ARCHITECTURES := 75 90 120
PYTEST_FLAGS ?=
BENCH ?=
FIRST_SEED ?= 0
SECONDS ?= 300
PLATFORMS ?= manylinux2014_x86_64 manylinux2014_aarch64 win_amd64
LOOPS := $(shell find loops kernels -type f)

.PHONY: run test test-gpu test-emulated test-asan test-windows loops wheels sanitize fuzz bench lint kernels figure setup clean
# Builds share folders, and each already uses every core.
.NOTPARALLEL:

run: $(INSTALLED)
	$(PYTHON) -m gpuseg segment sample_images

test: $(READY)
	$(PYTHON) -m pytest $(PYTEST_FLAGS)

# Fails where there is no GPU.
test-gpu: $(READY)
	$(PYTHON) -m pytest --gpu $(PYTEST_FLAGS)

# The same tests, with the kernels compiled for the CPU by g++.
test-emulated: $(READY)
	$(PYTHON) -m tests.emulator pytest --gpu $(PYTEST_FLAGS)

# The tests of the compiled code, which is built aside under AddressSanitizer and UBSan.
test-asan: $(READY)
	$(PYTHON) -m tests.cpu.sanitized $(PYTEST_FLAGS)

# Tests the Windows wheel in Windows Python. Needs wine and micromamba; see docs/install.md.
test-windows: wheel-win_amd64
	$(PYTHON) -m tests.wine dist/*-win_amd64.whl $(PYTEST_FLAGS)

# Compiles what has changed. With CXX=zig, zig does so.
loops:
	$(PYTHON) setup.py --quiet build_ext --inplace

wheels: $(PLATFORMS:%=wheel-%)

wheel-%: $(READY)
	rm -f dist/*-$*.whl
	GPUSEG_PLATFORM=$* $(PYTHON) -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist .

sanitize: $(READY)
	for tool in memcheck racecheck; do \
	  compute-sanitizer --tool $$tool --error-exitcode 1 $(PYTHON) -m tests.cuda.every_kernel || exit; \
	done

# Random and damaged JPEG and LZW files, through the emulated kernels under AddressSanitizer.
fuzz: $(READY)
	EMULATED_SANITIZER=1 $(PYTHON) -m tests.emulator tests.cuda.fuzz_decoders $(FIRST_SEED) $(SECONDS)

bench: $(READY)
	$(PYTHON) -m gpuseg bench $(BENCH)

lint: $(READY)
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy

# Compiles every kernel with NVRTC for each architecture, and with nvcc for one. A warning fails.
kernels: $(READY)
	$(PYTHON) -m tests.cuda.compile_all $(ARCHITECTURES)

# Redraws the pictures in the README and in docs/examples.md.
figure: $(READY)
	PYTHONPATH=. $(PYTHON) docs/before_after.py
	$(PYTHON) docs/example_pictures.py

setup: $(READY)

.venv/ready: .venv/installed
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

# Installing builds the loops.
.venv/installed: setup.cfg setup.py pyproject.toml $(LOOPS)
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --editable .
	@# Where the GPU cannot be set up, this says why, and the CPU serves.
	@.venv/bin/python -m gpuseg.cuda.install || true
	touch $@

clean:
	rm -rf .venv build dist sample_images_seg *.egg-info gpuseg/system/_loops.*
