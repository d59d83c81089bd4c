# What the studies share. Each function defines the rule for one file and gives its path.
# A file's name ends in a checksum of its command and inputs, so a changed variable never meets a stale file.

ifdef TASK
TASKS ?= $(TASK)
endif
TASK ?= sst2
TASKS ?= sst2 rte mr cr mnli trec
MODELS ?= $(MODEL)
SHOTS ?= 8
SEEDS ?= 1 13 42
N ?= 200
JOBS ?= 2

SEED := $(firstword $(SEEDS))
WORD_ATTACKS := textbugger textfooler bert-attack
space := $(subst ,, )

quoted = '$(subst ','\'',$(strip $1))'
stem = $(OUT)/$(subst $(space),-,$(strip $1))-$(firstword $(shell printf %s $(call quoted,$2) | cksum))

# Unfinished work is resumed, unless an input has changed since.
drop_stale = for new in $^; do for old in $@.{partial,attacks,work} $(basename $@).partial; do \
  [[ ! -e $$old || ! $$old -ot $$new ]] || rm -r $$old; done; done
define rule
ifndef defined.$1
defined.$1 := yes
$1: $2 | $(VENV)
	@mkdir -p $$(@D); $$(drop_stale)
	$3
endif
endef
file_by = $(eval $(call rule,$1,$(strip $2),$(strip $3)))$1

# $(call quick,NAME,INPUTS,COMMAND[,SUFFIX]): the command's stdout.
quick = $(call file_by,$(call stem,$1,$2 $3).$(or $4,jsonl),$2,$3 > $$@.tmp && mv $$@.tmp $$@)

# $(call slow,NAME,INPUTS,COMMAND): a resumable command that reads the first input, mapped if EXECUTOR is set.
slow = $(call file_by,$(call stem,$1,$2 $3).jsonl,$2,$(if $(EXECUTOR),$(mapped),$(direct)))
direct = rm -f $$@ && $3 --out $$@ < $$<
mapped = icl map --executor $(EXECUTOR) --jobs $(JOBS) $(MAP) --work $$@.work -- $(call quoted,$3) \
  < $$< > $$@.tmp && mv $$@.tmp $$@ && rm -r $$@.work

# $(call trained,NAME,INPUTS,COMMAND[,LAST OPTIONS]): a model folder, with its log beside it as FOLDER.log.
trained = $(basename $(call file_by,$(call stem,models/$1,$2 $3 $(LAUNCH) $(TRAIN) $4).log,$2, \
  $(LAUNCH) $3 $(TRAIN) $4 --overwrite --out $$(basename $$@) > $$@.tmp && mv $$@.tmp $$@))

# $(call publish,NAME,FILE): a name that stays the same, for the file that today's variables give.
define link
$(if $(filter $(notdir $2),$(notdir $(shell readlink $(OUT)/$1))),,.PHONY: $(OUT)/$1)
$(OUT)/$1: $2
	ln -sf $(patsubst $(OUT)/%,%,$2) $$@
	$(if $(filter %.md,$1),@cat $$@)
endef
publish = $(eval $(call link,$1,$(strip $2)))$(OUT)/$1

# $(call table,NAME,RESULTS[,OPTIONS]): the figures of `icl asr` as Markdown.
table = $(call publish,$1.md,$(call quick,tables/$1,$2,icl asr $3 --format markdown $(strip $2),md))

name = $(notdir $(patsubst %.toml,%,$(patsubst %/,%,$1)))
weights = $(if $(filter $(OUT)/models/%,$1),$1.log,$(wildcard $1/*.safetensors $1/*.bin $1/*.json))
judged_by = --model $1 $(SCORE)
options_of = $(if $(and $(SYNONYMS),$(filter textbugger textfooler advicl,$1)),--synonyms $(SYNONYMS))

# $(call records,TASK,train|test[,SAMPLE]). `icl split` calls the training part pool.jsonl.
source = $(if $(DATA),$(firstword $(wildcard $(part) $(part:%/train.jsonl=%/pool.jsonl)) $(part)))
part = $(DATA)/$(call name,$1)/$2.jsonl
records = $(call quick,data/$(call name,$1) $2 $3,$(source) $(filter %.toml,$1), \
  icl build-pool --task $1 $(or $(source),--hub --split $2) $(if $3,--sample $3))

# $(call retrieved,NAME,QUERIES,POOL,METHOD,OPTIONS)
retrieved = $(call quick,retrieved/$1 $4,$2 $3,icl retrieve --pool $3 --method $4 $5 < $2)

# $(call attacked,NAME,RECORDS,RECIPE,MODEL[,OPTIONS]) and $(call scored,NAME,RECORDS,MODEL[,OPTIONS])
attacked = $(call slow,attacked/$1 $3,$2 $(call weights,$4) $(SYNONYMS), \
  icl attack --recipe $3 $(call options_of,$3) $5 $(call judged_by,$4))
scored = $(call slow,scored/$1,$2 $(call weights,$3),icl score $4 $(call judged_by,$3))
