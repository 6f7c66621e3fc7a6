.PHONY: install demo test test-lowest lint types bench gpu-check pretrain finetune weights

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FRACTALGEN := $(BIN)/fractalgen
LOWEST ?= build/lowest

# Without a GPU, torch's CPU build saves 5 GB. Set TORCH_INDEX empty to use only pip's own indexes.
# On a login node, GPU=1 installs for the GPU nodes.
GPU := $(shell nvidia-smi -L 2>/dev/null | grep -m1 -o ^GPU)
INSTALLED := $(VENV)/.installed$(if $(GPU),-cuda)
CPU_TORCH ?= torch==2.13.0
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

SHARDS ?= shards
RUN ?= runs/pretrain
DATASET ?= demo
DATA ?= data/$(DATASET)
OUT ?= runs/$(DATASET)
INIT ?= $(if $(wildcard $(RUN)/weights.safetensors),$(RUN))
TRAINING = $(if $(PRESET),--preset $(PRESET)) $(if $(STEPS),--steps $(STEPS)) $(if $(MODEL),--model $(MODEL))

install: $(INSTALLED)

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(if $(GPU),,-$(BIN)/pip install -q --retries 1 $(if $(TORCH_INDEX),--extra-index-url $(TORCH_INDEX)) $(CPU_TORCH))
	$(BIN)/pip install -q -e ".[train,test,lint]"
	touch $@

# An environment that was made on a machine without a GPU has torch's CPU build, which is replaced.
$(VENV)/.installed-cuda: $(VENV)/.installed
	cpu=$$($(BIN)/python -c "import torch; print('' if torch.version.cuda else torch.__version__)") && \
		{ [ -z "$$cpu" ] || $(BIN)/pip install -q "torch!=$$cpu"; } || \
		{ echo "torch is a CPU build: run 'make install GPU=1' where pip can download" >&2; exit 1; }
	touch $@

DEMO_CLASSES := ground=2 vegetation=5,3,4 building=6 vehicle=64 other=1,14,15

demo: $(INSTALLED)
	$(FRACTALGEN) finetune demo --data demo/tiles --classes "$(DEMO_CLASSES)" --out demo/run --steps 200
	$(FRACTALGEN) predict demo/tiles/test --weights demo/run --keep none --out demo/classified
	$(FRACTALGEN) show demo/classified/tile_8.laz --out demo/classified.png
	$(FRACTALGEN) evaluate shipped --data demo/tiles --classes "$(DEMO_CLASSES)"
	$(FRACTALGEN) evaluate demo/run --data demo/tiles --classes "$(DEMO_CLASSES)"
	@echo "The last two tables score the test tiles before and after tuning. demo/classified.png shows one."

pretrain: MODEL ?= $(if $(GPU),kpconv,kpconv-lite)
pretrain: $(INSTALLED)
	$(FRACTALGEN) pretrain --shards "$(SHARDS)" --out "$(RUN)" $(TRAINING) $(if $(GPU),--device cuda)

finetune: $(INSTALLED)
	$(FRACTALGEN) finetune $(DATASET) --data "$(DATA)" --out "$(OUT)" $(TRAINING) \
		$(if $(CLASSES),--classes "$(CLASSES)") $(if $(INIT),--init "$(INIT)")
	$(FRACTALGEN) evaluate "$(OUT)" --data "$(DATA)"

# The shipped model, from nothing.
weights: $(INSTALLED)
	$(FRACTALGEN) build --recipe survey --scenes 4800 --config trainer/weights/scenes.toml --out runs/shipped-shards
	$(FRACTALGEN) pretrain --shards runs/shipped-shards --config trainer/weights/training.toml --out runs/shipped
	cp runs/shipped/weights.safetensors trainer/weights/voxel-unet.safetensors

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadfile

# The tests at the lowest versions that pyproject.toml allows. That torch takes 5 GB.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) --resolution lowest-direct -e ".[train,test]"
	$(LOWEST)/bin/pytest -q $(TESTS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy needs the package's name on disk.
types: $(INSTALLED)
	mkdir -p build/src/fractalgen
	ln -sfn ../../../cli.py ../../../generator ../../../trainer build/src/fractalgen/
	$(BIN)/mypy -p fractalgen

bench: $(INSTALLED)
	$(BIN)/python benchmarks/backbones.py

gpu-check: $(INSTALLED)
	$(BIN)/python benchmarks/gpu_check.py
