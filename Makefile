PYTHON ?= python3
# A command to run whatever starts Ray or Chromium under, such as a network sandbox.
SANDBOX ?=
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench agreement setup setup-dev

demo: setup
	$(SANDBOX) $(BIN)/rollout run conf/demo.yaml

test: setup-dev
	$(SANDBOX) $(BIN)/pytest $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup-dev .venv-browsergym/ready
	$(SANDBOX) $(BIN)/python benchmarks/episode_cpu.py
	$(SANDBOX) $(BIN)/python benchmarks/android.py

agreement: setup .venv-browsergym/ready
	$(SANDBOX) $(BIN)/python benchmarks/agreement.py

setup: .venv/base
	$(BIN)/python scripts/install_browser.py

setup-dev: setup .venv/dev
	scripts/fetch_adbd.sh
	scripts/fetch_seaweedfs.sh

.venv/base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

.venv/dev: .venv/base
	$(INSTALL) --editable '.[android,dev,llm,rllib]'
	touch $@

# BrowserGym pins an old Playwright, so it gets a venv of its own.
.venv-browsergym/ready:
	$(PYTHON) -m venv .venv-browsergym
	.venv-browsergym/bin/pip install --quiet browsergym-core==0.14.3 browsergym-miniwob==0.14.3 psutil
	touch $@
