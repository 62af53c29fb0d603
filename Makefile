PYTHON ?= python3
UV ?= $(or $(shell command -v uv),.uv/bin/uv)
BIN := .venv/bin
READY := .venv/.installed
example = "$$($(BIN)/python -c 'from hf_tryon import examples; print(examples.$(1))')"

.PHONY: demo app test lint

demo: $(READY)
	$(BIN)/hf-tryon video $(call example,CLIP) $(call example,GARMENT) -o demo.mp4

app: $(READY)
	$(BIN)/hf-tryon-app

# Most tests keep only one core busy, so two processes of one thread each are faster.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

# uv finds the interpreter that .python-version names, and downloads it if there is none.
# Without bytecode, each process that may not cache it spends 10 s compiling torch and transformers.
$(READY): pyproject.toml .python-version | $(filter .uv/%,$(UV))
	"$(UV)" venv --allow-existing .venv
	"$(UV)" pip install --compile-bytecode --python .venv -e ".[dev]"
	touch $@

# Runs in /, because pyenv refuses to start python3 here if it lacks the version in .python-version.
.uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet uv
