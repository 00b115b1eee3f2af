# `make test-cluster [SPEC=name] [FILTER=pattern]`, as root. Each suite gets a cluster of its own
# from tests/cluster/bed/run.

TEST_CLUSTER := tests/cluster/bed/run
CLUSTER_SPECS := $(patsubst tests/cluster/%_spec.lua,%,$(wildcard tests/cluster/*_spec.lua))
# These specs of one machine must also hold when every worker is on another host.
BORROWED_SPECS := property processes channels eden vectors recursion streams running closures \
	errors kernels values

chosen_specs = $(if $(SPEC),$(filter $(SPEC),$(1)),$(1))
CLUSTER_SUITES := $(addprefix cluster/,$(call chosen_specs,$(CLUSTER_SPECS)))
BORROWED_SUITES := $(addprefix cluster/,$(call chosen_specs,$(BORROWED_SPECS)))
CLUSTER_BUSTED = $(BUSTED) --lpath='tests/spec/?.lua;tests/cluster/?.lua' \
	$(if $(FILTER),--filter=$(call quote,$(FILTER)))
STRANGER := $(BUILD)/tests/cluster/stranger

CI_TARGETS += test-cluster

.PHONY: test-cluster $(CLUSTER_SUITES) $(BORROWED_SUITES)
test-cluster: $(CLUSTER_SUITES) $(BORROWED_SUITES)

$(STRANGER): $(call objects,tests/cluster/fixtures/stranger.c) $(ENGINE_ARCHIVE)
	$(call step,LINK) $(LINK) -o $@ $^ $(ENGINE_LIBS)

cluster/safety: $(STRANGER)
cluster/slurm: BED_FLAGS := --slurm

$(CLUSTER_SUITES): cluster/%: tests/cluster/%_spec.lua all $(SANITIZED_LUA)
	$(call suite,$@) $(TEST_CLUSTER) $(BED_FLAGS) $(CLUSTER_BUSTED) $<

$(BORROWED_SUITES): cluster/%: tests/spec/%_spec.lua all $(SANITIZED_LUA)
	$(call suite,$@) $(TEST_CLUSTER) env TMPDIR=/run/shared P3L_SEEDS=$${P3L_SEEDS:-100} \
		$(CLUSTER_BUSTED) --helper=tests/cluster/across_hosts.lua $<
