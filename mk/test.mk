# Tests.

UNIT_SOURCES := $(wildcard tests/unit/$(or $(UNIT),*)_test.c)
UNIT_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(UNIT_SOURCES))

TREE := $(abspath $(BUILD))
TEST_ENV := P3L_PREFIX=$(TREE) \
	LUA_PATH='$(abspath $(MODULE_FOLDER))/?.lua;$(abspath $(MODULE_FOLDER))/?/init.lua;;' \
	LUA_CPATH='$(abspath $(C_MODULE_FOLDER))/?.so;;'

.PHONY: test test-unit test-spec
test: test-unit test-spec

$(UNIT_PROGRAMS): $(BUILD)/%: $(OBJ)/%.o $(ENGINE_ARCHIVE)
	$(call step,LINK) $(LINK) -o $@ $^ $(call package_libs,cmocka) $(ENGINE_LIBS)

test-unit: $(UNIT_PROGRAMS) $(HEADERS)
	@for program in $(UNIT_PROGRAMS); do $(TEST_ENV) timeout 120 $$program || exit; done

test-spec: all
	$(TEST_ENV) timeout 600 $(LUA) "$$(command -v busted)" $(SPEC:%=tests/spec/%_spec.lua)
