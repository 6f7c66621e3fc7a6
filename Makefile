.PHONY: install demo test lint types bench pretrain finetune

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FRACTALGEN := $(BIN)/fractalgen
INSTALLED := $(VENV)/.installed

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy needs the package's name on disk.
types: $(INSTALLED)
	mkdir -p build/src/fractalgen
	ln -sfn ../../../cli.py ../../../generator ../../../trainer build/src/fractalgen/
	$(BIN)/mypy -p fractalgen
