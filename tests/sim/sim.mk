# The simulator: the real compiler and scheduler, with simulated time, nodes and faults.
#
#   make sim [SEEDS=COUNT | SEEDS=FIRST-LAST] [V=1]     V=1 prints every message

SIM := $(BUILD)/tests/sim/sim
SEEDS = 100000

$(SIM): $(call objects,$(wildcard tests/sim/*.c)) $(ENGINE_ARCHIVE)
	$(call step,LINK) $(LINK) -o $@ $^ $(ENGINE_LIBS)

TEST_TARGETS += test-sim
.PHONY: sim test-sim
test-sim: $(SIM)
	$(call suite,sim) $< $(if $(SANITIZE),1500,10000)
sim: $(SIM)
	$< $(if $(V),--verbose) $(SEEDS)
