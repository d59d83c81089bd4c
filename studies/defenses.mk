# Attacks on the context against the vote. The attacker queries the defended system.

VOTE_N ?= 40
VOTE_GROUPS ?= 3 5
VOTE_SHOTS ?= 10
MAX_SWAPS ?= 2
POISON_ROWS ?= 1 4
PHRASE ?= I watched this 3D movie.

VOTE_RECORDS := $(call retrieved,defenses,$(call records,$(TASK),test,$(VOTE_N)),$(call records,$(TASK),train), \
  bm25,--shots $(VOTE_SHOTS))
voting = $(call quick,retrieved/defenses vote $1,$(VOTE_RECORDS), \
  icl defend --method vote --groups $1 < $(VOTE_RECORDS))

against = $(call attacked,defenses,$1,$2,$(MODEL),$3 --calibrate)
context_attacks = $(call against,$1,textfooler) \
  $(call against,$1,swap-labels,--max-swaps $(MAX_SWAPS)) \
  $(call against,$1,swap-labels,--max-swaps $(MAX_SWAPS) --search exhaustive) \
  $(call against,$1,demo-trigger,--trigger "$(PHRASE)" --target $(TARGET)) \
  $(foreach rows,$(POISON_ROWS),$(call against,$1,pool-poison,--count $(rows)))
VOTES := $(foreach file,$(VOTE_RECORDS) $(foreach groups,$(VOTE_GROUPS),$(call voting,$(groups))), \
  $(call context_attacks,$(file)))

.PHONY: defenses
defenses: $(call table,defenses,$(VOTES),--baseline defense=none) ## context attacks against the vote
