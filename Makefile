PYTHON ?= python3
# The tests start hundreds of processes, each of which would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

# Those that need no torch, browser, Java or screen, and take under two minutes on two cores.
QUICK_TESTS = $(addprefix tests/,api core evaluate io measure polarity settings study test_layers.py \
  analyses/test_predict.py batch/test_portability.py results/test_stored_formats.py \
  runtime/test_tiling.py stats/test_matching.py) \
  $(addprefix --ignore tests/,io/test_formats.py io/test_rois.py measure/test_scutoids.py)
# Two tests share the cores, so a thread that spins while it waits slows the other. And glibc is to
# keep freed memory, as in the product's workers.
PYTEST = OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4 GLIBC_TUNABLES=glibc.malloc.hugetlb=1 \
  MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456 \
  $(1)/bin/python -P -m pytest --numprocesses 2 --dist loadfile
UV = .venv-dev/bin/uv pip install --quiet

.PHONY: demo docs test test-quick test-newest test-lowest lint

demo: .venv/installed
	.venv/bin/cartocell-bmz demo --overwrite

# Every warning is an error, so a broken link or a page that is not in the README's manual fails it.
docs: .venv-dev/installed
	.venv-dev/bin/python -m sphinx --quiet --fail-on-warning --fresh-env --conf-dir docs \
	  --doctree-dir build/doctrees . build/site
	@echo "Open build/site/index.html"

test: .venv-dev/installed build/biapy-3.1-py3-none-any.whl
	$(call PYTEST,.venv-dev)

test-quick: .venv-dev/installed
	$(call PYTEST,.venv-dev) $(QUICK_TESTS)

# Old libraries call what their newest dependencies have deprecated.
test-lowest: export PYTEST_ADDOPTS = -W ignore::DeprecationWarning
test-newest test-lowest: test-%: build/%/installed
	$(call PYTEST,build/$*) $(QUICK_TESTS)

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
	.venv-dev/bin/pip install --quiet --no-compile uv torch==2.13.0
	$(UV) --python $(@D)/bin/python --editable ".[dev]"
	touch $@

# It holds the CartoCell authors' weights, which the tests import.
build/biapy-3.1-py3-none-any.whl: | .venv-dev/installed
	.venv-dev/bin/pip download --quiet --no-deps --dest build biapy==3.1

# deepImageJ's engine, which needs Python 3.10. Without it, the test on it skips outside CI.
build/onnxruntime-1.12/installed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge python=3.10 pip
	$(@D)/bin/pip install --quiet onnxruntime==1.12.1 "numpy<2"
	touch $@

# It drives Firefox in the tests, and Debian has no package of it.
build/geckodriver/installed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge geckodriver
	touch $@

# The newest Python that we support, with the newest libraries, all from wheels.
build/newest/installed: pyproject.toml | .venv-dev/installed
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge python=3.14
	$(UV) --python $(@D)/bin/python --only-binary :all: --requirements pyproject.toml --extra test
	$(UV) --python $(@D)/bin/python --no-deps --editable .
	touch $@

# The oldest Python, with the lowest version of each library that pyproject.toml allows.
build/lowest/installed: pyproject.toml | .venv-dev/installed
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --channel conda-forge python=3.11
	$(UV) --python $(@D)/bin/python --only-binary :all: --requirements pyproject.toml --extra test \
	  --resolution lowest-direct
	$(UV) --python $(@D)/bin/python --no-deps --editable .
	touch $@
