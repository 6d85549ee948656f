PYTHON ?= python3
# A command to run whatever starts Ray or Chromium under, such as a network sandbox.
SANDBOX ?=
# Which of benchmarks/ to run. docs/benchmarks.md has the others.
BENCH ?= ordinary episode_cpu waiting vision_step throughput sharing pages footprint android sampler driver slow_model
# What benchmarks/dashboard is built with.
DASHBOARD := react@18.3.1 react-dom@18.3.1 @mui/material@5.16.7 chart.js@4.4.4 \
	@fontsource/roboto@5.1.0 mixpanel-browser@2.55.1 vanilla-cookieconsent@3.0.1
BIN := .venv/bin
# Or `uv pip`.
INSTALLER ?= $(BIN)/pip
INSTALL := $(INSTALLER) install --quiet --constraint constraints.txt

# The peers' venvs are made by uv, which shares its files between them.
install_in = VIRTUAL_ENV=$(1) $(BIN)/uv pip install --quiet $(2)

.PHONY: demo shop quick unit test lint ruff types layers docs bench setup setup-dev

demo: setup
	$(SANDBOX) $(BIN)/rollout run conf/demo.yaml

shop: setup
	$(INSTALL) --editable '.[shop]'
	$(SANDBOX) $(BIN)/rollout run conf/oscar.yaml

quick: .venv/dev
	$(MAKE) --jobs --output-sync --no-print-directory lint unit

unit: .venv/dev
	$(BIN)/pytest --quiet --numprocesses=2 --dist=worksteal tests/unit $(ARGS)

# The long end-to-end files go first.
test: setup-dev
	$(SANDBOX) $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder -m 'not long' $(ARGS)

lint: ruff types layers

ruff: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: .venv/dev
	$(BIN)/mypy

layers: .venv/dev
	$(BIN)/lint-imports

docs: .venv/base
	$(INSTALL) --editable '.[docs]'
	$(BIN)/mkdocs build

bench: setup-dev .venv-browser-use/ready .venv-browsergym/ready
	scripts/fetch_widgets.sh $(DASHBOARD)
	for name in $(BENCH); do PYTHONPATH=. $(SANDBOX) $(BIN)/python benchmarks/$$name.py || exit; done

setup: .venv/base
	$(BIN)/python scripts/install_browser.py

setup-dev: setup .venv/dev .venv-gcs/ready .venv-openenv/ready .venv-verl/ready
	$(BIN)/hf download --quiet HuggingFaceTB/SmolLM2-135M-Instruct --exclude 'onnx/*' --exclude 'runs/*'
	$(BIN)/hf download --quiet HuggingFaceTB/SmolVLM-256M-Instruct --exclude 'onnx/*'
	$(call install_in,.venv-verl,--reinstall-package gui-rollout-client ./client)
	scripts/fetch_adbd.sh
	scripts/fetch_browsergym.sh
	scripts/fetch_seaweedfs.sh
	scripts/fetch_widgets.sh

.venv/base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# The `webarena` extra pins an older pydantic and python-dateutil than ours, but works on ours.
.venv/dev: .venv/base
	$(INSTALL) --editable '.[agents,android-world,dev,docs,llm,mobilegym,rllib,serve,shop]'
	$(call install_in,.venv,--overrides constraints.txt webarena-verified)
	touch $@

.venv-gcs/ready:
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-gcs
	$(call install_in,.venv-gcs,gcp-storage-emulator==2026.7.19)
	touch $@

.venv-openenv/ready:
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-openenv
	$(call install_in,.venv-openenv,openenv==0.10.0)
	touch $@

.venv-browser-use/ready:
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-browser-use
	$(call install_in,.venv-browser-use,browser-use==0.13.14)
	touch $@

# With another Ray than ours, as a trainer would have.
.venv-verl/ready:
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-verl
	$(call install_in,.venv-verl,verl==0.9.1 torch==2.13.0 torchvision 'ray==2.55.*' \
		TransferQueue==0.1.11 cachetools fastapi uvicorn)
	touch $@

# BrowserGym pins an old Playwright, so it gets a venv of its own.
.venv-browsergym/ready:
	$(PYTHON) -m venv .venv-browsergym
	.venv-browsergym/bin/pip install --quiet browsergym-core==0.14.3 browsergym-miniwob==0.14.3 psutil
	touch $@
