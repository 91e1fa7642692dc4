# Each target sets up what it needs. ARGS goes to pytest or to the benchmark runner.
PYTHON ?= python3

.PHONY: demo test lint bench

demo: .venv/.base
	.venv/bin/python examples/demo.py

test: .venv/.test
	.venv/bin/python -m pytest -n auto --dist worksteal $(ARGS)

lint: .venv/.lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy src

# The rivals have an environment of their own, so that no test can come to depend on them.
bench: .venv-bench/.bench
	.venv-bench/bin/python benchmarks/run.py --kind forward $(ARGS)

.venv/.base .venv-bench/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("numstage needs Python 3.11 or later; name one with make PYTHON=...")'
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

# A stamp is named after the extra that it installs.
INSTALL_EXTRA = $(@D)/bin/python -m pip install --quiet --disable-pip-version-check \
	--editable '.[$(subst .,,$(@F))]' && touch $@

.venv/.test .venv/.lint: .venv/.base
	$(INSTALL_EXTRA)

.venv-bench/.bench: .venv-bench/.base
	$(INSTALL_EXTRA)

# Two installs into one environment must not overlap.
.NOTPARALLEL:
