# Yu et al. 2024: Table 1, the sweep over shots (Figure 2), models (Figure 3) and transfer (Figure 4).

METHODS ?= random knn bm25 sbert instructor
ATTACKS ?= $(WORD_ATTACKS) advicl swap-labels swap-labels-fix irrelevant
ADVICL_N ?= $(N)
SWEEP ?= 2 4 8 16
SWEEP_METHODS ?= $(METHODS)
SWEEP_ATTACKS ?= $(ATTACKS)
MODEL_METHODS ?= $(METHODS)
MODEL_ATTACKS ?= $(ATTACKS)

# $(call cell,TASK,METHOD,SHOTS,SEED,RECIPE,MODEL)
cell = $(call attacked,$(call name,$1) $2 $3 $4 $(call name,$6),$(call retrieved,$(call name,$1) $3 $4, \
  $(call records,$1,test,$(if $(filter advicl,$5),$(ADVICL_N),$(N))),$(call records,$1,train),$2, \
  --shots-per-class $3 --seed $4),$5,$6,--seed $4 --drop-demos)

# $(call cells,TASKS,METHODS,SHOTS,RECIPES,MODELS). As in the paper, only the random draws are repeated.
seeds_of = $(if $(filter random knn,$1),$(SEEDS),$(SEED))
cells = $(foreach task,$1,$(foreach method,$2,$(foreach shots,$3,$(foreach seed,$(call seeds_of,$(method)), \
  $(foreach recipe,$4,$(foreach model,$5,$(call cell,$(task),$(method),$(shots),$(seed),$(recipe),$(model))))))))

TABLE1 := $(call cells,$(TASKS),$(METHODS),$(SHOTS),$(ATTACKS),$(MODEL))
SHOT_SWEEP := $(call cells,$(TASK),$(SWEEP_METHODS),$(SWEEP),$(SWEEP_ATTACKS),$(MODEL))
BY_MODEL := $(call cells,$(TASK),$(MODEL_METHODS),$(SHOTS),$(MODEL_ATTACKS),$(MODELS))
SOURCES := $(call cells,$(TASK),$(MODEL_METHODS),$(SHOTS),$(MODEL_ATTACKS),$(MODEL))
TRANSFER := $(foreach judge,$(filter-out $(MODEL),$(MODELS)),$(foreach file,$(SOURCES), \
  $(call scored,$(basename $(notdir $(file))) $(call name,$(judge)),$(file),$(judge))))

.PHONY: table1 shots models transfer
table1: $(call table,table1,$(TABLE1)) ## every attack against every predictor
shots: $(call table,shots,$(SHOT_SWEEP)) ## ASR over the number of shots
models: $(call table,models,$(BY_MODEL)) ## the same attacks on each of MODELS
transfer: $(call table,transfer,$(SOURCES) $(TRANSFER)) ## attacks on MODEL, judged by the other MODELS
