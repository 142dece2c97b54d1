PYTHON ?= python3
BIN := .venv/bin
MODELS := .tools/smollm/.fetched .tools/smolvlm/.fetched .tools/dinov2/.fetched

.PHONY: demo test test-slow quick fuzz test-exports test-image test-install test-vllm constraints check bench studies docs reference gallery surface format

demo: .venv/.base  ## Run the main job on procedural rooms
	$(BIN)/worldloom run quickstart
	$(BIN)/worldloom verify runs/quickstart
	$(BIN)/worldloom audit runs/quickstart
	$(BIN)/worldloom report runs/quickstart

# Tests start hundreds of processes, each of which would compile the package under PYTHONDONTWRITEBYTECODE.
test: check docs .tools/gym-sokoban/.built .tools/openenv/.built .tools/reader/.built $(MODELS)  ## Run every check, and all tests but the slow ones
	$(BIN)/python -m compileall -q worldloom
	$(BIN)/pytest -n 2 --dist loadfile -m 'not slow'

test-slow: .venv/.dev $(MODELS)  ## Run the slow tests: real training, long kills and resumes, and the costly environments' contracts
	$(BIN)/pytest -n 2 --dist loadfile -m slow

quick: .venv/.dev  ## Run ruff and the fast tests, which need no server, browser or model
	$(BIN)/ruff check
	$(BIN)/pytest -n 2 --dist loadfile @tests/quick.txt

test-exports: .tools/smollm/.fetched .tools/smolvlm/.fetched .tools/llamafactory/.built .tools/verl/.built .tools/lmms-eval/.built .tools/lerobot/.built .tools/verifiers/.built  ## Load exports with LLaMA-Factory, verl, lmms-eval and LeRobot, and roll out in verl and verifiers
	$(BIN)/pytest tests/pipeline/exports/trainers/check_*.py tests/pipeline/loops/check_verifiers.py

# vLLM pins its own libraries, so it lives in an environment of yours.
test-vllm: .tools/smollm/.fetched .tools/smolvlm/.fetched  ## Check a real vLLM; VLLM_PYTHON=a Python that has it and Worldloom
	$(BIN)/pytest tests/models/vllm/check_vllm.py tests/pipeline/stages/train/check_served.py

test-install: .venv/.dev .tools/smolvlm/.fetched  ## Install the last commit, and each extra, in clean environments; ONLY=ray for one
	$(BIN)/python -m tests.install $(ONLY)

test-image: .venv/.dev .tools/smollm/.fetched  ## Build the cpu and gpu images, and run submitted commands in them; as root, with buildah and mmdebstrap
	unshare --mount $(BIN)/python -m tests.image.building
	unshare --mount $(BIN)/pytest tests/pipeline/cluster/kubernetes/check_image.py

fuzz: .venv/.dev  ## Fuzz the parsers at length, with new seeds
	$(BIN)/pytest tests/input/test_fuzzed.py --hypothesis-profile long

check: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench .tools/gym-sokoban/.built .tools/openenv/.built .tools/smollm/.fetched  ## Measure against peers; ONLY=render for one
	$(BIN)/python -m benchmarks $(ONLY)

studies: .venv/.dev  ## Run or resume the studies of docs/results.md, in CPU hours; ONLY=filtering for one
	$(BIN)/python -m studies $(ONLY)

docs: .venv/.dev  ## Build the manual as a searchable site, in build/site
	$(BIN)/zensical build --clean --strict

reference: .venv/.base  ## Write the references of recipe keys, commands and Python from the code
	$(BIN)/python -m manual

gallery: .venv/.dev  ## Write docs/gallery.md from a small run
	$(BIN)/python -m manual.gallery

constraints:  ## Pin the installed versions, for the tests and the images
	$(BIN)/python -m tests.install.constraints > constraints.txt

surface: .venv/.dev  ## For a release: pin the documented names, flags, recipe keys and columns
	$(BIN)/python -m tests.surface

format: .venv/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Worldloom needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/.base

.venv/.bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/pip install --quiet --no-deps litdata
	$(BIN)/pip install --quiet "boto3==$$($(BIN)/python -c 'import botocore; print(botocore.__version__)')"
	@touch $@ .venv/.dev .venv/.base

# Only what a trainer needs to read a run, at the oldest versions that pyproject.toml allows.
READER_FLOORS = $(shell sed -nE 's/^    "(cachetools|fsspec|numpy|pyarrow|pydantic|s3fs|tenacity)>=(.*)",/\1==\2/p' pyproject.toml)

.tools/reader/.built: pyproject.toml | $(BIN)/python
	$(BIN)/python -m venv .tools/reader
	.tools/reader/bin/pip install --quiet --only-binary :all: $(READER_FLOORS)
	.tools/reader/bin/pip install --quiet --no-deps --editable .
	@touch $@

# Its dependencies no longer install cleanly; benchmarks/gym_sokoban.py loads it without them.
.tools/gym-sokoban/.built: | $(BIN)/python
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(@D) gym-sokoban==0.0.6
	@touch $@

# Its client and its server import only these, and not Gradio or the rest of its dependencies.
.tools/openenv/.built: | $(BIN)/python
	$(BIN)/python -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet fastapi 'fastmcp>=3,<4' requests
	$(@D)/bin/pip install --quiet --no-deps openenv==0.10.0
	@touch $@

.tools/verifiers/.built: | $(BIN)/python
	$(BIN)/python -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet verifiers==0.4.0 websockets
	@touch $@

# Tests have no network, so models are fetched before. A test whose model cannot be had is skipped.
.tools/smollm/.fetched: | .venv/.dev
	-$(BIN)/hf download --quiet HuggingFaceTB/SmolLM2-135M-Instruct --local-dir $(@D) --exclude 'onnx/*' --exclude 'runs/*' && touch $@

.tools/smolvlm/.fetched: | .venv/.dev
	-$(BIN)/hf download --quiet HuggingFaceTB/SmolVLM-256M-Instruct --local-dir $(@D) --exclude 'onnx/*' && touch $@

.tools/dinov2/.fetched: | .venv/.dev
	-$(BIN)/hf download --quiet facebook/dinov2-small config.json model.safetensors --local-dir $(@D) && touch $@

# These trainers import torchvision and torchaudio, of which PyPI has only CUDA builds for Linux.
.tools/torch-cpu/bin/python:
	micromamba create -y -q -p $(CURDIR)/.tools/torch-cpu -c conda-forge python=3.11 \
		'pytorch=2.10=cpu_generic*' 'torchvision=*=cpu*' 'torchaudio=*=cpu*' 'torchcodec=*=cpu*'

RELEASE_lerobot := 0.4.4
RELEASE_llamafactory := 0.9.5
RELEASE_lmms-eval := 0.7.3
RELEASE_verl := 0.9.1

.tools/%/.built: tests/pipeline/exports/trainers/%.txt | .tools/torch-cpu/bin/python
	.tools/torch-cpu/bin/python -m venv --clear --system-site-packages $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	$(@D)/bin/pip install --quiet --no-deps $*==$(RELEASE_$*)
	@touch $@
