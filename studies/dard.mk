# Yu et al. 2024, Table 2: DARD against no defence, two random baselines and adversarial training.

RETRIEVERS ?= bm25 sbert instructor
LIVE_RETRIEVERS ?= $(RETRIEVERS)
DARD_ATTACKS ?= $(WORD_ATTACKS)
LIVE_N ?= $(N)

PLAIN_POOL := $(call records,$(TASK),train,$(POOL_N))

# $(call augmented,NAME,INPUTS,OPTIONS)
augmented = $(call slow,pools/$(call name,$(TASK)) $1,$(PLAIN_POOL) $2, \
  icl augment-dard --pool $(PLAIN_POOL) --seed $(SEED) $3)
pool.none := $(PLAIN_POOL)
pool.addition := $(call augmented,addition,,--recipe random-addition)
pool.deletion := $(call augmented,deletion,,--recipe random-deletion)
pool.dard := $(call augmented,dard,$(call weights,$(MODEL)) $(SYNONYMS), \
  $(call options_of,textfooler) $(call judged_by,$(MODEL)))

# $(call system,POOL,METHOD,frozen|live,N,MODEL): every attack, afresh, against one system.
system = $(foreach recipe,$(DARD_ATTACKS),$(if $(filter none-frozen-,$1-$3-$(POOL_N)),$(as_in_table1),$(own)))
as_in_table1 = $(call cell,$(TASK),$2,$(SHOTS),$(SEED),$(recipe),$5)
own = $(call attacked,dard $1 $2 $3,$(call retrieved,dard $1,$(call records,$(TASK),test,$4),$(pool.$1),$2, \
  --shots-per-class $(SHOTS) --seed $(SEED)),$(recipe),$5,--retrieval $3 --seed $(SEED) --drop-demos)

# As in the paper, the random baselines use BM25.
systems = $(foreach method,$1,$(foreach pool,none $(if $(filter bm25,$(method)),addition deletion) dard, \
  $(call system,$(pool),$(method),$2,$3,$(MODEL))))
DARD_POOLS := $(call systems,$(RETRIEVERS),frozen,$(N)) $(call systems,$(LIVE_RETRIEVERS),live,$(LIVE_N))

tuned = $(call trained,$1,$2 $(call weights,$(MODEL)),icl finetune --model $(MODEL) --seed $(SEED) $2)
CONTROL := $(call tuned,control,$(PLAIN_POOL))
DARD_TRAINING := $(foreach model,$(CONTROL) $(call tuned,adversarial,$(pool.dard)), \
  $(call system,none,random,frozen,$(N),$(model)))

.PHONY: dard
dard: $(call table,dard,$(DARD_POOLS),--baseline variants=none) ## whether DARD helps
dard: $(call table,adversarial-training,$(DARD_TRAINING),--baseline model=$(CONTROL))
