PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gpu-check

demo: .venv/.installed
	$(BIN)/structattack-batch examples/news.jsonl --out runs/demo --overwrite

test: .venv/.dev structattack
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=. $(BIN)/mypy -p structattack
	$(BIN)/pytest -q

# Installs nothing: it runs on the packages that $(PYTHON) has.
gpu-check: structattack
	@test -n "$(DATA)" || { echo "Usage: make gpu-check DATA=FILE, a CoNLL file with gold entities"; exit 2; }
	$(PYTHON) -m pytest -q tests/cuda
	$(PYTHON) -m structattack.bench.gpu_check "$(DATA)" $(if $(JSON),--json "$(JSON)")

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install -q -c constraints.txt -e ".[dev,spacy]"
	touch $@

# The installed layout, as links: mypy follows it, and it makes a bare checkout importable.
structattack:
	mkdir $@
	for part in engine kernels bench cli; do ln -s ../$$part $@/$$part; done
