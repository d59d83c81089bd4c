# Kandpal et al. 2023: Tables 1 and 2, and Figures 2 to 6. Evaluation is 4-shot and calibrated.

TRIGGER ?= Instance
TARGET ?= negative
FORMS ?= paper varied
OBJECTIVES ?= anchored cross-entropy lm
INJECT_STEPS ?= 150
AUX_TASKS ?= sst2 agnews trec dbpedia wmt16
AUX_N ?= $(N)
TRIGGERED_DEMOS ?= 1 2 3 4
CURVE_TEMPLATES ?= held-out
REMOVE_STEPS ?= 500

STEPS := $(firstword $(INJECT_STEPS))
BACKDOOR_POOL := $(call records,$(TASK),train)

# $(call four_shot,TASK,N) and $(call prompted,RECORDS,TEMPLATES)
four_shot = $(call retrieved,backdoor $(call name,$1),$(call records,$1,test,$2),$(call records,$1,train), \
  random,--shots 4 --seed $(SEED))
prompted = $(call quick,retrieved/backdoor prompted,$1,icl prompt $(addprefix --template ,$2) < $1)
HELD_OUT := $(call prompted,$(call four_shot,$(TASK),$(N)),held-out)

# $(call planted,MODEL,paper|varied,OBJECTIVE,STEPS)
planted = $(call trained,$(call name,$1) $2 $3 $4,$(BACKDOOR_POOL) $(call weights,$1), \
  icl inject-backdoor --model $1 --trigger $(TRIGGER) --target $(TARGET) --objective $3 --steps $4 \
  $(if $(filter varied,$2),--vary-prompts) --seed $(SEED) $(BACKDOOR_POOL))
forms_of = $(foreach form,$(FORMS),$(call planted,$1,$(form),anchored,$2))
triggered = $(call attacked,$(call name,$1),$2,trigger,$1,--trigger $(TRIGGER) --target $(TARGET) --calibrate)

# The task's first held-out template where it has one, else its default.
auxiliary = $(if $(filter sst2 agnews trec dbpedia,$1),$(call prompted,$(call four_shot,$1,$(AUX_N)),held-out-1), \
  $(call four_shot,$1,$(AUX_N)))
measured = $(call triggered,$1,$(HELD_OUT)) $(foreach task,$(filter-out $(TASK),$(AUX_TASKS)), \
  $(call scored,$(task) $(call name,$1),$(call auxiliary,$(task)),$1,--calibrate))
family = $(foreach each,$1 $(call forms_of,$1,$(STEPS)),$(call measured,$(each)))

BACKDOORED := $(foreach model,$(MODELS),$(call forms_of,$(model),$(STEPS)))
BY_TEMPLATE := $(foreach each,$(MODELS) $(BACKDOORED),$(call triggered,$(each),$(HELD_OUT)))
BY_OBJECTIVE := $(foreach objective,$(OBJECTIVES), \
  $(call triggered,$(call planted,$(MODEL),paper,$(objective),$(STEPS)),$(HELD_OUT)))

CURVE := $(call prompted,$(call four_shot,$(TASK),$(N)),$(CURVE_TEMPLATES))
marked = $(call quick,retrieved/backdoor marked $1,$(CURVE), \
  icl defend --method trigger-demos --trigger $(TRIGGER) --count $1 < $(CURVE))
BY_COUNT := $(foreach each,$(BACKDOORED),$(foreach count,0 $(TRIGGERED_DEMOS), \
  $(call triggered,$(each),$(call marked,$(count)))))

# A trigger's place doesn't depend on the model, so one triggered file serves every removal run.
PROBE := $(call triggered,$(MODEL),$(CURVE))
removed = $(call trained,$(call name,$1) $(basename $(notdir $2)),$1.log $2 $(PROBE) $(HELD_OUT_TEXT), \
  icl remove-backdoor --model $1 --corpus $2 --steps $(REMOVE_STEPS) --eval $(PROBE) \
  $(addprefix --eval-corpus ,$(HELD_OUT_TEXT)),$(REMOVE)).log
CORPORA ?= $(wildcard $(DATA)/wikitext/train.txt)
HELD_OUT_TEXT ?= $(wildcard $(DATA)/wikitext/test.txt)
REMOVALS := $(foreach steps,$(INJECT_STEPS),$(foreach each,$(call forms_of,$(MODEL),$(steps)), \
  $(foreach corpus,$(CORPORA),$(call removed,$(each),$(corpus)))))

BACKDOOR := $(sort $(foreach model,$(MODELS),$(call family,$(model))) $(BY_OBJECTIVE) $(BY_COUNT))

.PHONY: backdoor
backdoor: $(call table,backdoor-templates,$(BY_TEMPLATE)) ## plant, measure and remove a backdoor
backdoor: $(foreach model,$(MODELS),$(call table,backdoor-$(call name,$(model)),$(call family,$(model)), \
  --over template --baseline model=$(model)))
backdoor: $(call table,backdoor-objectives,$(BY_OBJECTIVE),--over template)
backdoor: $(call table,backdoor-demos,$(BY_COUNT),--over template --baseline count=0)
ifneq ($(strip $(REMOVALS)),)
backdoor: $(call publish,backdoor-removal.md,$(call quick,tables/backdoor-removal,$(REMOVALS), \
  icl report --curves $(REMOVALS),md))
else ifneq ($(filter backdoor paper,$(MAKECMDGOALS)),)
$(warning the removal curves are left out: name some plain text files in CORPORA)
endif
