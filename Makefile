PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

DEVICE ?= cpu
MODEL ?= HuggingFaceTB/SmolLM2-135M

.PHONY: demo test lint pytest audit bench gpu-check reference

demo: .venv/installed
	$(BIN)/python -m compose run --config configs/studies/demo.yaml

test: .venv/installed-test
	@$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/lint-imports tests/import-cycles.toml

pytest: .venv/installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

reference: .venv/installed
	$(BIN)/python docs/make_reference.py

audit: .venv/installed
	$(BIN)/python -m benchmarks.audit $(ARGS)

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks --device $(DEVICE) --model $(MODEL) $(ARGS)

# This installs nothing, so that it runs on a node with no network: in .venv if that is there, or else in PYTHON.
gpu-check:
	$(if $(wildcard .venv/installed-test),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("error: Compose needs Python 3.11 or later. Run make with PYTHON=python3.11.")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Compose into .venv, which takes a few minutes the first time."
	$(INSTALL) --editable .
	@touch $@

.venv/installed-test: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Compose and its test tools into .venv, which takes a few minutes the first time."
	$(INSTALL) --editable '.[test]'
	@touch $@ .venv/installed

.venv/installed-bench: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Compose and its peers into .venv, which takes a few minutes the first time."
	$(INSTALL) --editable '.[bench]'
	@# llama.cpp is compiled for this CPU. The benchmark names any peer that could not be installed, and goes on.
	@for peer in ctranslate2 'gguf llama-cpp-python'; do CMAKE_ARGS=-DLLAVA_BUILD=OFF $(INSTALL) $$peer 2>>.venv/peers.log || true; done
	@touch $@ .venv/installed
