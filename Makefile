# Each target first installs what it needs into .venv, at the versions in constraints.txt where those have wheels.
PYTHON ?= python3
BIN := .venv/bin
PINS := $(shell $(PYTHON) -c 'import sys; sys.platform == "linux" and sys.version_info < (3, 15) and print("--constraint constraints.txt")')
PIP_INSTALL := -m pip install --disable-pip-version-check --quiet --compile --prefer-binary $(PINS)
INSTALL := $(BIN)/python $(PIP_INSTALL)
TORCH := $(shell sed -n "s/^torch==//p" constraints.txt)
# Hundreds of test processes would each compile the package, and torch, again.
unexport PYTHONDONTWRITEBYTECODE
# The two test processes own the cores.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 -ra

.PHONY: demo install install-deep install-dev lint test test-deep test-deploy test-system

demo: install
	$(BIN)/htvw demo --out runs/demo

test: install-dev
	$(PYTEST) -m "not system"

# A test whose server is neither on PATH nor in .tools/bin is skipped; .ci/run shows how to get them all.
test-system: install-dev
	PATH="$(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$$PATH" $(PYTEST) -m system --dist loadfile

# Real pretrained models. torch gets an environment of its own, so that the other targets stay free of it.
test-deep: .venv-deep/.installed
	.venv-deep/bin/python -m pytest -ra tests/index/test_real_model.py

# Real containers, a kubelet, SLURM and three hosts, as root. docs/guides/kubernetes.md lists what it needs.
test-deploy: install-dev
	$(BIN)/python -m tests.deploy.images
	PATH="$(CURDIR)/$(BIN):$(CURDIR)/.tools/bin:$$PATH" unshare --net --uts --pid --fork --mount-proc \
		tini -- $(BIN)/python -m pytest -ra tests/deploy/test_real.py tests/deploy/test_hosts.py

# The pages' scripts. This alone needs Node.
test-page: export PATH := $(CURDIR)/.tools/bin:$(PATH)
test-page:
	npm install --silent --no-package-lock --prefix tests/page
	tests/page/node_modules/.bin/eslint --config tests/page/eslint.config.js htvw_dask tests/page
	node --test tests/page/state.test.js

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

install: .venv/.installed
install-dev: .venv/.installed-dev

# On Linux pip's usual torch brings gigabytes of CUDA. Unless pip can find the CPU build, uv fetches that.
install-deep: install
	$(INSTALL) 'torch==$(TORCH)+cpu' 2>/dev/null || \
		{ $(INSTALL) uv && $(BIN)/uv pip install --quiet --python $(BIN)/python --torch-backend cpu torch==$(TORCH); }
	$(INSTALL) --editable '.[deep]'

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "htvw needs Python 3.11 or newer; name one with: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev,s3]'
	@touch .venv/.installed $@

# It borrows all other packages from .venv.
.venv-deep/.installed: .venv/.installed-dev
	$(PYTHON) -m venv .venv-deep
	$(BIN)/python -c 'import site; print(f"import site; site.addsitedir({site.getsitepackages()[0]!r})")' \
		> "$$(.venv-deep/bin/python -c 'import site; print(site.getsitepackages()[0])')/borrowed.pth"
	.venv-deep/bin/python $(filter-out --compile,$(PIP_INSTALL)) --no-compile --editable '.[deep]'
	@touch $@
