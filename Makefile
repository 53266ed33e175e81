PYTHON ?= python3
DATA ?= $(or $(MADLE_DATA),../shared/data)
WORKERS ?= 2
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet --constraint constraints.txt
PIN = $(BIN)/uv pip compile --quiet pyproject.toml --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make constraints"

# `make demo CPU=1` takes PyTorch's CPU-only build, and none of CUDA's libraries.
CPU_INDEX ?= https://download.pytorch.org/whl/cpu

PLATFORMS = x86_64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc
PYTHONS = 3.11 3.12 3.13 3.14

.PHONY: demo test lint mutants bench evidence demonstration-model speaker-encoder constraints check-constraints test-lowest

demo: .venv/runnable
	$(BIN)/madle-stream --demo

test: .venv/installed .venv/pipecat/installed
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	for platform in linux darwin win32; do \
		$(BIN)/mypy -p madle --platform $$platform --cache-dir .mypy_cache/$$platform || exit; \
	done

mutants: .venv/installed
	$(BIN)/python -m tests.mutants

bench: .venv/installed
	$(BIN)/pytest benches --benchmark-columns=median,rounds --benchmark-time-unit=ms

evidence: .venv/installed
	$(BIN)/python -m benches.evidence $(MODEL) $(MANIFEST)
	$(BIN)/python -m benches.speakers

demonstration-model: .venv/installed
	$(BIN)/madle train $(DATA)/eatd --out madle/assets/demonstration.safetensors --force --recipe mel --name EATD-Corpus \
		--terms "Shen, Yang and Lin, ICASSP 2022; published with no stated licence, so for research only" \
		--scale "approximate: the Zung SDS index mapped through 25 to 0, 53 to 10 and 100 to 24; not a validated crosswalk"

speaker-encoder: .venv/installed
	$(BIN)/python -m benches.speakers --manifest .venv/voices.csv
	$(BIN)/madle train-voices .venv/voices.csv --out madle/assets/voices.safetensors --force

# Keeps the pins that still fit; UPGRADE=--upgrade renews them all. Each build of torch names its own CUDA libraries.
# Pipecat holds soxr, protobuf and soundfile back, so it has pins of its own, which otherwise follow ours.
constraints:
	$(PIN) --extra dev --extra pyaudio --output-file constraints.txt $(UPGRADE)
	cp constraints.txt constraints-pipecat.txt
	$(PIN) --extra pipecat --output-file constraints-pipecat.txt
	for pins in constraints.txt constraints-pipecat.txt; do \
		grep -v -E '^(nvidia|cuda)-' $$pins > $$pins.new && mv $$pins.new $$pins || exit; \
	done

# The pins must resolve everywhere, to wheels, so that nobody needs a compiler. Only metadata is downloaded.
check-constraints: .venv/installed
	for platform in $(PLATFORMS); do for python in $(PYTHONS); do \
		echo "$$platform, Python $$python"; \
		MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile --quiet pyproject.toml --extra dev --only-binary :all: \
			--constraint constraints.txt --python-platform $$platform --python-version $$python >/dev/null || exit; \
	done; done
	$(BIN)/uv pip compile --quiet pyproject.toml --extra pipecat --constraint constraints-pipecat.txt >/dev/null

# The tests, or those named in TESTS, on the oldest release of each dependency that pyproject.toml allows.
test-lowest: .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(BIN)/uv pip compile --quiet pyproject.toml --extra cluster --no-deps --resolution lowest-direct --only-binary :all: \
		--python .venv/lowest --no-annotate > .venv/lowest/bounds.txt
	$(BIN)/uv pip install --quiet --python .venv/lowest $(if $(CPU),--torch-backend cpu) \
		--constraint .venv/lowest/bounds.txt --editable '.[dev]'
	.venv/lowest/bin/pytest $(TESTS)

.venv/runnable: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(if $(CPU),$(INSTALL) --no-deps --index-url $(CPU_INDEX) torch)
	$(INSTALL) --editable .
	touch $@

.venv/installed: .venv/runnable
	$(INSTALL) --editable '.[dev]'
	touch $@

# Pipecat alone. Our client needs nothing that it lacks, so no second PyTorch is installed.
.venv/pipecat/installed: constraints-pipecat.txt | .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/pipecat
	$(BIN)/uv pip install --quiet --python .venv/pipecat --constraint constraints-pipecat.txt pipecat-ai
	touch $@
