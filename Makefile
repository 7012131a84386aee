PYTHON ?= python3
BIN := .venv/bin
# The newest Python that has wheels for Numba, LightGBM and XGBoost.
NEWEST_PYTHON ?= 3.15
NEWEST_ENV ?= .venv-newest
HOST_TESTS := $(wildcard tests/hosts tests/model/test_export.py tests/faults/test_serving.py tests/faults/test_settings.py)
# One test process's idle OpenMP threads would otherwise spin on the cores that the other needs.
pytest = OMP_WAIT_POLICY=passive $(1)/bin/pytest --numprocesses 2 --dist loadgroup

.PHONY: demo test test-newest newest-env

demo: .venv/demo.installed
	$(BIN)/gbrank compare configs/demo.yaml --overwrite
	$(BIN)/gbrank compare configs/demo_ids.yaml --overwrite

test: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(call pytest,.venv)

test-newest: newest-env
	$(call pytest,$(NEWEST_ENV)) $(HOST_TESTS)

newest-env:
	test -x $(NEWEST_ENV)/bin/python$(NEWEST_PYTHON) || \
		micromamba create --quiet --yes --prefix $(abspath $(NEWEST_ENV)) --channel conda-forge python=$(NEWEST_PYTHON) pip
	$(NEWEST_ENV)/bin/pip install --quiet --disable-pip-version-check --upgrade --editable ".[host-tests]" lightgbm \
		$(if $(filter Linux,$(shell uname)),xgboost-cpu,xgboost)

.venv/%.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@
