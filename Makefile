PYTHON ?= python3

.PHONY: demo test lint

demo: .venv/installed
	.venv/bin/cartocell-bmz demo --overwrite

test: .venv-dev/installed build/biapy-3.1-py3-none-any.whl
	.venv-dev/bin/pytest --numprocesses 2 --dist loadfile

lint: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable .
	touch $@

.venv-dev/installed: pyproject.toml
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/pip install --quiet torch==2.13.0 --editable ".[dev]"
	touch $@

# It holds the CartoCell authors' weights, which the tests import.
build/biapy-3.1-py3-none-any.whl: | .venv-dev/installed
	.venv-dev/bin/pip download --quiet --no-deps --dest build biapy==3.1

# deepImageJ's engine, which needs Python 3.10. Without it, the test on it skips outside CI.
build/onnxruntime-1.12/installed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge python=3.10 pip
	$(@D)/bin/pip install --quiet onnxruntime==1.12.1 "numpy<2"
	touch $@
