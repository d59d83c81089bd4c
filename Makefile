ifneq ($(filter 3.%,$(MAKE_VERSION)),)
$(error icl needs GNU Make 4 or later, and Python 3.11 or later. On macOS: brew install make python, then use gmake)
endif

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:
.PHONY: help install demo test test-served test-oldest test-textattack test-guard wheels bench bench-guard bench-verdicts bench-injection bench-answers bench-stores bench-scan check-device reference

PYTHON ?= python3
ifneq ($(shell $(PYTHON) -c 'import sys; print(sys.version_info >= (3, 11))' 2>&1),True)
$(error icl needs Python 3.11 or later, which $(PYTHON) is not. Name one, as in: make PYTHON=python3.12)
endif

VENV := .venv/installed
PEERS := .venv-textattack/installed
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

MODEL ?= HuggingFaceTB/SmolLM2-135M
OUT ?= results

help: ## list these targets; the studies' variables are in docs/studies.md
	@grep -h '^[a-z0-9-]*:.*## ' Makefile studies/findings.mk | sed 's/:.*## /\t/' | expand -t 22

install: $(VENV) ## create .venv, with icl in it

$(VENV): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q $(PIP) -c constraints.txt -e '.[datasets,xlsx,cluster,lora,test,dev]'
	touch $@

# TextAttack holds transformers below 5, so it has an environment of its own.
$(PEERS): pyproject.toml constraints-textattack.txt
	$(PYTHON) -m venv .venv-textattack
	.venv-textattack/bin/pip install -q $(PIP) -c constraints-textattack.txt -e '.[textattack,bench,test]'
	touch $@

# The example fails its audit, which is exit status 1.
demo: $(VENV) ## audit the example application, a ticket router
	icl audit --config examples/router/icl.toml --out $(OUT)/demo || [ $$? = 1 ]

test: $(VENV) ## ruff, mypy and pytest
	ruff check
	ruff format --check
	mypy
	pytest -q -n 2 --dist loadfile

LLAMA := .venv-llama/bin/llama-server
$(LLAMA):
	micromamba create -q -y -p $(CURDIR)/.venv-llama -c conda-forge 'llama.cpp=*=cpu*'

test-served: $(VENV) $(LLAMA) ## the served back end against a real llama-server; needs micromamba
	bash scripts/with_llama_server.sh $(LLAMA) pytest -q -m served tests/models/test_llama_server.py

test-oldest: $(VENV) ## the command line on the oldest small libraries that pyproject.toml admits
	rm -rf build/oldest && pip install -q --no-warn-conflicts --target build/oldest $$(python scripts/oldest.py)
	PYTHONPATH=$(CURDIR)/build/oldest pytest -q tests/cli/test_cli.py \
	  -k 'not (slow_stdin or failing or triggers or mistake)'

test-textattack: $(PEERS) ## the TextAttack bridge, and the core on transformers 4.57
	.venv-textattack/bin/python -m pytest -q tests/peers tests/models/test_engine.py tests/models/test_tokens.py tests/system/test_predict.py \
	  -m 'not real'

wheels: $(VENV) ## build icltools and the light icltools-guard into dist/
	bash scripts/wheels.sh dist

test-guard: wheels ## each wheel in a new environment, with the libraries that pip chooses
	rm -rf build/light && $(PYTHON) -m venv build/light
	build/light/bin/pip install -q $(PIP) dist/icltools_guard-*.whl
	rm -rf build/audit && $(PYTHON) -m venv build/audit
	build/audit/bin/pip install -q $(PIP) "$$(echo dist/icltools_guard-*.whl)[audit]"
	rm -rf build/whole && $(PYTHON) -m venv build/whole
	build/whole/bin/pip install -q $(PIP) "$$(grep '^torch==' constraints.txt)" dist/icltools-*.whl
	ICL_TEST_LIGHT=$(CURDIR)/build/light ICL_TEST_AUDIT=$(CURDIR)/build/audit ICL_TEST_WHOLE=$(CURDIR)/build/whole \
	  pytest -q tests/guard/test_light.py

bench-guard: $(VENV) ## how long a guard takes to load and to answer, with DATA/sst2 as its pool
	python -m benchmarks.guard $(or $(DATA),examples/data)

bench-verdicts: $(VENV) ## the audit's verdicts on applications whose true ASR is known; DATA adds real ones
	python -m benchmarks.verdicts $(or $(DATA),examples/data) $(OUT)/verdicts

bench-injection: $(VENV) ## the search for an injection, and the training against it, on DATA
	python -m benchmarks.injection $(or $(DATA),$(error give DATA)) $(OUT)/injection

bench-answers: $(VENV) ## audits of tags, tool calls and unlabelled texts, on DATA
	python -m benchmarks.answers $(or $(DATA),$(error give DATA)) $(OUT)/answers $(PARTS)

bench-stores: $(VENV) ## typos that steer a retriever, and rows that an attacker adds, on DATA; PARTS names some
	python -m benchmarks.stores $(or $(DATA),$(error give DATA)) $(OUT)/stores $(PARTS)

bench-scan: $(VENV) ## train suspects from MODEL on DATA, and scan each; another SEED draws other triggers
	python -m benchmarks.scan $(MODEL) $(or $(DATA),$(error give DATA)) $(OUT)/suspects $(or $(SET),judged) $(or $(SEED),2)

check-device: $(VENV) ## compare the engine with plain passes and train a few steps, on a GPU if there is one
	python -m benchmarks.device $(MODEL)

bench: $(VENV) $(PEERS) ## compare requests and speed with TextAttack and other peers
	.venv-textattack/bin/python -m benchmarks --model $(MODEL) --data $(or $(DATA),examples/data) --work $(OUT)/bench $(BENCH)

reference: $(VENV) ## write docs/commands.md from the commands' own help
	python scripts/command_reference.py > docs/commands.md

audit: ## `icl audit` of MODEL on TASK and DATA: results/audit.html
estimate: ## the jobs of STUDY, and their hours by a few timed records; it submits nothing
table1: ## every attack against every predictor
shots: ## ASR over the number of shots
models: ## the same attacks on each of MODELS
transfer: ## attacks on MODEL, judged by the other MODELS
dard: ## whether DARD helps
backdoor: ## plant, measure, find and remove a backdoor
backdoor-effects: ## a part of that: the trigger's effect in other templates, and the harm to other tasks
backdoor-models: ## a part of that: the same backdoor in each of MODELS
backdoor-objectives: ## a part of that: the three ways to train a backdoor in
backdoor-removal: ## a part of that: what training on plain text does to a backdoor
defenses: ## each defence against the attacks that it is meant for
report: ## run both papers, and write only report.html
paper: ## both papers, and report.html

include studies/findings.mk

# studies/ writes the rules for the goals that are asked for. A trigger or a phrase is handed over as typed.
STUDIES := estimate audit table1 shots models transfer dard backdoor backdoor-effects backdoor-models backdoor-objectives backdoor-removal defenses report paper
.PHONY: $(STUDIES)
ifneq ($(filter $(STUDIES),$(MAKECMDGOALS)),)
unexport TRIGGER PHRASE TARGET
typed = $(if $(filter TRIGGER PHRASE TARGET,$1),$(value $1),$($1))
given = $(if $(filter command,$(origin $1)),'$1=$(subst ','\'',$(call typed,$1))')
PLAN := $(shell $(PYTHON) -m studies $(filter $(STUDIES),$(MAKECMDGOALS)) $(foreach name,$(.VARIABLES),$(call given,$(name))))
include $(or $(PLAN),$(error the study could not be planned))
endif
