# Each target sets up its own environment. They need only Python 3.11 or later, and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint docs gpu-check

demo: $(VENV)/.core
	$(BIN)/visctx demo

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(PYTEST_ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

# On a machine with an NVIDIA GPU. CUDA=13 takes the other CuPy; PEER=path adds pytorch_hmax.
CUDA ?= 12
gpu-check: $(VENV)/.test $(VENV)/.cuda$(CUDA)
	$(BIN)/python -c "from visctx.backend import select; select('cuda')"
	$(BIN)/python -m pytest tests/features tests/backend -k cuda
	$(BIN)/python benchmarks/features.py --device cuda $(if $(PEER),--pytorch-hmax $(PEER))

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet -e .
	@echo > $@

# A stamp such as .test stands for the extra of that name.
$(VENV)/.%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	@echo > $@
