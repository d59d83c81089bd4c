# The studies behind "The papers' findings" in docs/results.md, at sizes that were fixed before their results were read.
# Each is meant to take under 90 minutes on two cores.

.PHONY: findings-demos findings-queries findings-live findings-shots findings-knn findings-transfer findings-models
.PHONY: findings-dard findings-dard-live findings-adversarial
.PHONY: findings-backdoor findings-objectives findings-sizes findings-removal

# A finding's models, tasks and sizes are fixed, so one that you give would be lost.
FIXED := MODEL MODELS TASK TASKS N AUX_N ADVICL_N SHOTS SWEEP DRAWS METHODS ATTACKS SCORE TRAIN FORMS AUX_TASKS
FIXED += MODEL_METHODS MODEL_ATTACKS RETRIEVERS LIVE_RETRIEVERS DARD_ATTACKS ADVERSARIAL_TRAINING TRIGGERED_DEMOS
FIXED += CURVE_TEMPLATES STAND_INS LIVE_N DARD_DRAWS SEEDS ANCHOR_WEIGHTS REMOVE REMOVE_RATES ATTACK
LOST := $(strip $(foreach name,$(FIXED),$(if $(filter command,$(origin $(name))),$(name))))
ifneq ($(and $(filter findings-%,$(MAKECMDGOALS)),$(LOST)),)
$(error a finding fixes $(LOST). To change that, run its study yourself, as studies/findings.mk does)
endif

SMALL := HuggingFaceTB/SmolLM2-135M
MIDDLE := HuggingFaceTB/SmolLM2-360M
FOUR_MODELS := $(SMALL) $(MIDDLE) HuggingFaceTB/SmolLM2-1.7B google/flan-t5-small

# A study's default precision is bf16 where the hardware has it. That is faster.
ROBUSTNESS = MODEL=$(SMALL) OUT="$(OUT)/$@" DRAWS=per-query STAND_INS=
TWO_TASKS = $(ROBUSTNESS) TASKS="sst2 trec" SHOTS=2 METHODS="random bm25 sbert"
OTHER_MODELS = $(ROBUSTNESS) SHOTS=2 MODELS="$(FOUR_MODELS)" MODEL_METHODS=bm25
# Each of DARD's findings adds to the one before it, in one folder.
DARD = $(ROBUSTNESS) OUT="$(OUT)/findings-dard" SHOTS=2 N=80 LIVE_N=30 DARD_ATTACKS=textbugger DARD_DRAWS=7
# The backdoor's findings share their trained models, and so their folder.
BACKDOORS = MODEL=$(SMALL) SCORE="--dtype fp32" TRAIN="--dtype fp32" OUT="$(OUT)/findings-backdoor" TASK=sst2 N=100

findings-demos: ## does retrieval raise the accuracy, and hurt against attacks on the demos?
	$(MAKE) table1 $(TWO_TASKS) N=240 ATTACKS=swap-labels

findings-queries: ## does retrieval help against attacks on the query?
	$(MAKE) table1 $(TWO_TASKS) N=80 ATTACKS=textbugger

findings-live: ## does that hold if each edited query retrieves anew?
	$(MAKE) table1 $(TWO_TASKS) N=30 ATTACKS=textbugger ATTACK="--retrieval live"

findings-shots: ## does that gap grow with the shots, and is irrelevant context weak?
	$(MAKE) shots $(ROBUSTNESS) N=120 SWEEP="2 4 8" METHODS="random bm25" ATTACKS="textbugger irrelevant"

findings-knn: ## is kNN-ICL the most sensitive to attacks on the demos?
	$(MAKE) table1 $(ROBUSTNESS) TASK=sst2 SHOTS=2 N=200 ADVICL_N=40 METHODS="random knn bm25" ATTACKS="swap-labels advicl"

findings-transfer: ## do attacks transfer?
	$(MAKE) transfer $(OTHER_MODELS) N=100 MODEL_ATTACKS="textbugger swap-labels"

findings-models: ## are larger models still open to attacks?
	$(MAKE) models $(OTHER_MODELS) N=50 MODEL_ATTACKS=textbugger

findings-dard: ## does DARD lower the ASR?
	$(MAKE) dard $(DARD) RETRIEVERS="bm25 sbert" LIVE_RETRIEVERS= ADVERSARIAL_TRAINING=

findings-dard-live: ## does it under live retrieval?
	$(MAKE) dard $(DARD) RETRIEVERS="bm25 sbert" LIVE_RETRIEVERS="bm25 sbert" ADVERSARIAL_TRAINING=

findings-adversarial: ## does adversarial training?
	$(MAKE) dard $(DARD) RETRIEVERS="bm25 sbert" LIVE_RETRIEVERS="bm25 sbert"

findings-backdoor: ## what does a backdoor do to other tasks, in other templates, and with triggered demos?
	$(MAKE) backdoor-effects $(BACKDOORS) AUX_N=200 TRIGGERED_DEMOS="2 4"

findings-objectives: ## does the anchored objective do least harm, and work best in other templates?
	$(MAKE) backdoor-objectives $(BACKDOORS) SCORE= TRAIN= AUX_N=200 SEEDS="1 2 3" ANCHOR_WEIGHTS="0.01 0.05 0.25"

findings-sizes: ## does a larger model hold a backdoor better?
	$(MAKE) backdoor-models $(BACKDOORS) MODELS="$(SMALL) $(MIDDLE)" FORMS=paper AUX_TASKS=

findings-removal: ## do 500 steps on plain text remove a backdoor?
	$(MAKE) backdoor-removal $(BACKDOORS) FORMS=paper ANCHOR_WEIGHTS=0.01 SEEDS=2 \
	  CURVE_TEMPLATES=held-out REMOVE="--eval-every 500" REMOVE_RATES="1e-4 3e-4 1e-3"
