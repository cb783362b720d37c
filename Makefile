PYTHON ?= python3
# Test processes, of one thread each. The tests' models are too small to share out, and many tests mostly wait.
JOBS ?= 3
BIN := .venv/bin
UV := $(or $(shell command -v uv),.uv/bin/uv)
INSTALL := $(UV) pip install -q --compile-bytecode --python .venv -c constraints.txt

.PHONY: demo test lint pytest gpu-check

demo: .venv/.installed
	$(BIN)/structattack-batch examples/news.jsonl --out runs/demo --overwrite

test: lint pytest

lint: .venv/.dev structattack
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=. $(BIN)/mypy -p structattack

pytest: .venv/.dev structattack
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n $(JOBS) --dist loadgroup

# Installs nothing: it runs on the packages that $(PYTHON) has.
gpu-check: structattack
	@test -n "$(DATA)" || { echo "Usage: make gpu-check DATA=FILE, a CoNLL file with gold entities"; exit 2; }
	$(PYTHON) -m pytest -q tests/cuda
	$(PYTHON) -m structattack.bench.gpu_check "$(DATA)" $(if $(JSON),--json "$(JSON)")

# uv finds the Python that .python-version names, or fetches it. The short timeout makes that fail soon when offline.
# An environment of another Python is replaced.
.venv/.python: .python-version | $(UV)
	@$(BIN)/python -V 2>/dev/null | grep -qF " $$(cat $<)." || \
		UV_HTTP_CONNECT_TIMEOUT=5 UV_HTTP_RETRIES=0 $(UV) venv -q --clear --python "$$(cat $<)" .venv || { \
		echo "structattack needs Python $$(cat $<), and none was found or could be fetched. Install it, and try again." >&2; \
		exit 2; }
	@touch $@

.venv/.installed: .venv/.python pyproject.toml constraints.txt | $(UV)
	$(INSTALL) -e .
	touch $@

.venv/.dev: .venv/.installed | $(UV)
	$(INSTALL) -e ".[dev,spacy]"
	touch $@

.uv/bin/uv:
	$(PYTHON) -m pip install -q --root-user-action ignore --target .uv uv

# The installed layout, as links: mypy follows it, and it makes a bare checkout importable.
structattack:
	mkdir $@
	for part in engine kernels bench cli; do ln -s ../$$part $@/$$part; done
