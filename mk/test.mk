# Tests. Each program or spec file is a suite, and suites run side by side.
#
# A fragment tests/NAME/NAME.mk adds its own like this:
#
#     TEST_TARGETS += test-sim      # part of `make test`, so CI runs it in every variant; or
#     CI_TARGETS += test-fuzz       # CI runs it once, in the plain build
#     .PHONY: test-sim
#     test-sim: $(BUILD)/tests/sim/sim
#     	$(call suite,sim) $< --seeds 2000
#
# tests/tally says how a suite is counted. Its Debian packages go in mk/deps.mk.

DEADLINE = 300

TREE := $(abspath $(BUILD))
TEST_ENV := P3L_PREFIX=$(call quote,$(TREE)) \
	LUA_PATH=$(call quote,$(abspath $(MODULE_FOLDER))/?.lua;$(abspath $(MODULE_FOLDER))/?/init.lua;;) \
	LUA_CPATH=$(call quote,$(abspath $(C_MODULE_FOLDER))/?.so;;)

# $(call suite,NAME [,SECONDS]) starts a recipe line; the rest of the line is the command.
suite = @$(TEST_ENV) tests/tally suite $(1)$(VARIANT:-%=@%) $(or $(2),$(DEADLINE))

ifneq ($(SANITIZE),)
# Tests crash workers on purpose, and ask for more memory than there is.
SANITIZER_OPTIONS := handle_segv=0:handle_sigbus=0:handle_sigfpe=0:allocator_may_return_null=1
suppressions = $(call quote,suppressions="$(abspath tests/sanitizers/$(1).supp)")
SANITIZER_RUNTIME := $(if $(findstring thread,$(SANITIZE)),libtsan.so,libasan.so)
SANITIZED_LUA := $(BUILD)/tests/bin/$(notdir $(LUA))
TEST_ENV += P3L_SANITIZE=$(SANITIZE) PATH=$(call quote,$(TREE)/tests/bin):"$$PATH" \
	ASAN_OPTIONS=$(SANITIZER_OPTIONS) UBSAN_OPTIONS=print_stacktrace=1 \
	LSAN_OPTIONS=$(call suppressions,leak):print_suppressions=0 \
	TSAN_OPTIONS=$(call suppressions,thread):$(SANITIZER_OPTIONS)

# The stock interpreter with the sanitizer loaded first. LD_PRELOAD would also reach the compilers
# and shells that tests start.
$(SANITIZED_LUA): $(FLAGS_STAMP)
	$(call step,GEN) printf '#!/bin/sh\nexec ld.so --preload %s --argv0 "$$0" %s "$$@"\n' \
		"$$($(CC) -print-file-name=$(SANITIZER_RUNTIME))" "$$(command -v $(LUA))" > $@
	@chmod +x $@
endif

# The busted script would pick whatever `lua` is.
BUSTED = $(or $(SANITIZED_LUA),$(LUA)) "$$(command -v busted)" --output=TAP

UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
ALL_UNITS := $(UNIT_PROGRAMS:$(BUILD)/tests/unit/%_test=%)
ALL_SPECS := $(patsubst tests/spec/%_spec.lua,%,$(wildcard tests/spec/*_spec.lua))
UNIT_SUITES := $(addprefix unit/,$(or $(UNIT),$(ALL_UNITS)))
SPEC_SUITES := $(addprefix spec/,$(or $(SPEC),$(ALL_SPECS)))

TEST_TARGETS := test-unit test-spec
CI_TARGETS :=

.PHONY: test test-unit test-spec ci-targets $(UNIT_SUITES) $(SPEC_SUITES)
test:
	@tests/tally total $(MAKE) --keep-going $(TEST_TARGETS)
test-unit: $(UNIT_SUITES)
test-spec: $(SPEC_SUITES)
ci-targets:
	@echo $(CI_TARGETS)

$(UNIT_PROGRAMS): $(BUILD)/%: $(OBJ)/%.o $(ENGINE_ARCHIVE)
	$(call step,LINK) $(LINK) -o $@ $^ $(call package_libs,cmocka) $(ENGINE_LIBS)

$(UNIT_SUITES): unit/%: $(BUILD)/tests/unit/%_test $(HEADERS)
	$(call suite,$@) $<

# FILTER=PATTERN runs only the tests whose names match.
$(SPEC_SUITES): spec/%: tests/spec/%_spec.lua all $(SANITIZED_LUA)
	$(call suite,$@) $(BUSTED) $(if $(FILTER),--filter=$(call quote,$(FILTER))) $<
