PYTHON ?= python3
DATA ?= $(or $(MADLE_DATA),../shared/data)
BIN = .venv/bin

.PHONY: demo test lint bench evidence demonstration-model speaker-encoder

demo: .venv/installed
	$(BIN)/madle-stream --demo

test: .venv/installed
	$(BIN)/pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p madle

bench: .venv/installed
	$(BIN)/pytest benches --benchmark-columns=median,rounds --benchmark-time-unit=ms

evidence: .venv/installed
	$(BIN)/python -m benches.evidence $(MODEL)

demonstration-model: .venv/installed
	$(BIN)/madle train $(DATA)/eatd --out madle/assets/demonstration.safetensors --force --name EATD-Corpus \
		--terms "Shen, Yang and Lin, ICASSP 2022; published with no stated licence, so for research only" \
		--scale "approximate: the Zung SDS index mapped through 25 to 0, 53 to 10 and 100 to 24; not a validated crosswalk"

speaker-encoder: .venv/installed
	$(BIN)/madle train-voices $(DATA)/control $(DATA)/eatd --out madle/assets/voices.safetensors --force

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
