# A result that two studies share is named once.
REPORTED := $(sort $(TABLE1) $(SHOT_SWEEP) $(BY_MODEL) $(TRANSFER) $(DARD_POOLS) $(DARD_TRAINING) $(BACKDOOR) \
  $(REMOVALS))

.PHONY: paper report
report: $(call publish,report.html,$(call file_by,$(call stem,tables/report,$(REPORTED)).html,$(REPORTED), \
  icl report --out $$@ $(REPORTED)))
paper: table1 shots models transfer dard backdoor report ## both papers, and report.html
