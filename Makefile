PYTHON ?= python3
CONFIG ?= quick
PIP = -m pip install --quiet
INSTALL ?= .venv/bin/python $(PIP)
site_packages = $$($(1)/bin/python -c "import sysconfig; print(sysconfig.get_path('purelib'))")
# Such an environment holds only what differs from .venv, and takes the rest from there.
venv_on_top = .venv/bin/python -m venv --clear --without-pip $(1) \
	&& echo "import site; site.addsitedir('$(call site_packages,.venv)')" > "$(call site_packages,$(1))/shared.pth"

# Without this index, Linux gets torch with gigabytes of CUDA. Set it empty to take that build.
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu
TORCH = $(shell grep '^torch==' constraints.txt)
install_torch = { [ -z "$(TORCH_INDEX)" ] || $(1)/bin/python $(PIP) --no-index --no-deps $(2) 2>/dev/null \
	|| $(1)/bin/python $(PIP) --no-deps --retries 0 --timeout 10 --index-url $(TORCH_INDEX) $(2) \
	|| echo "No CPU build of torch was found, so the default one is installed."; }

.PHONY: train test test-rl test-bounds test-lowest lint bench docs

train: .venv/.train
	.venv/bin/python train.py $(CONFIG)

test: .venv/.dev
	OMP_NUM_THREADS=1 .venv/bin/pytest -q -n 2 --dist loadgroup

# RLlib pins an older Gymnasium, and Tianshou older tools, so they get an environment of their own.
test-rl: .venv-rl/.ready
	OMP_NUM_THREADS=1 .venv-rl/bin/python -m pytest -q tests/rl

test-bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 $(MAKE) test

# The oldest releases have wheels for Python 3.11 only.
test-lowest: .venv-lowest/.ready
	OMP_NUM_THREADS=1 .venv-lowest/bin/pytest -q -n 2 --dist loadgroup

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache --no-logo

docs: .venv/.dev
	.venv/bin/python docs/make_api.py

bench: .venv-peers/.ready
	for script in peers jax_games engine open_core; do .venv-peers/bin/python benchmarks/$$script.py || exit; done

.venv/.train .venv/.dev: .venv/.%: pyproject.toml constraints.txt
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	$(call install_torch,.venv,$(TORCH))
	$(INSTALL) -c constraints.txt -e '.[$*]'
	touch $@

.venv-rl/.ready: .venv/.dev tests/rl/requirements.txt
	$(call venv_on_top,.venv-rl)
	.venv-rl/bin/python $(PIP) -r tests/rl/requirements.txt
	touch $@

.venv-lowest/.ready: pyproject.toml tests/lowest_versions.py
	$(PYTHON) -m venv --clear .venv-lowest
	$(PYTHON) tests/lowest_versions.py > .venv-lowest/lowest.txt
	$(call install_torch,.venv-lowest,$$(grep '^torch==' .venv-lowest/lowest.txt))
	.venv-lowest/bin/python $(PIP) -c .venv-lowest/lowest.txt -e '.[dev]'
	touch $@

.venv-peers/.ready: .venv/.dev benchmarks/requirements.txt
	$(call venv_on_top,.venv-peers)
	.venv-peers/bin/python $(PIP) -c constraints.txt -r benchmarks/requirements.txt $(if $(shell command -v nvidia-smi),'jax[cuda12]')
	touch $@
