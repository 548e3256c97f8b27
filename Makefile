# Each target installs what it needs into .venv, once. `make test ARGS="-k shop"` passes arguments on.
PYTHON ?= python3
# Tests spend much of their time waiting for other processes, so three share two cores well.
JOBS ?= 3
BIN := .venv/bin
# Without a cache of bytecode, every process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

# uv is much quicker, but only pip reads pip's configuration, such as a private index.
# $(call install,ENVIRONMENT,ARGUMENTS)
install = $(BIN)/uv pip install --python $(1)/bin/python $(2) || $(1)/bin/python -m pip install $(2)

.PHONY: demo install kernels test soak lint packages bench constraints

demo: install
	$(BIN)/freshrank demo $(ARGS)

install: .venv/.installed

# Once, rather than in every process that the tests start.
kernels: .venv/.installed-dev
	$(BIN)/python -c 'from freshrank.cli.warm_up import warm_up; warm_up({})'

test: kernels
	$(BIN)/python -m pytest -n $(JOBS) --dist loadfile $(ARGS)

soak: kernels
	FRESHRANK_TEST_SOAK=1 $(BIN)/python -m pytest tests/soak -s -o faulthandler_timeout=0 $(ARGS)

packages: install
	$(BIN)/python -m tests.packages

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install .venv-peers/.installed
	$(BIN)/python -m benchmarks.run $(ARGS)

# Pins new dependencies and keeps the present pins; ARGS=--upgrade moves them all.
# torch chooses its own CUDA packages, which differ by platform and build.
constraints: | $(BIN)/uv
	cp constraints.txt .venv/constraints.txt
	echo uv | $(BIN)/uv pip compile pyproject.toml - --extra dev --extra gpu --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file .venv/constraints.txt $(ARGS)
	grep -Ev '^(nvidia-|cuda-|triton=)' .venv/constraints.txt > constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("freshrank needs Python 3.11 or later: name one, as in make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt uv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,.venv,-c constraints.txt -e .)
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,.venv,-c constraints.txt -e '.[dev]')
	@touch $@ .venv/.installed

.venv-peers/.installed: benchmarks/peers.txt | $(BIN)/uv
	$(BIN)/python -m venv .venv-peers
	$(call install,.venv-peers,-r benchmarks/peers.txt)
	@touch $@
