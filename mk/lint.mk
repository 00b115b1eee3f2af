# Format, static analysis and types.

SOURCE_FOLDERS := $(wildcard engine lua cfuncs examples tests)
C_FILES := $(shell find $(SOURCE_FOLDERS) -name '*.[ch]' -o -name '*.cpp' -o -name '*.hpp')
TIDY_STAMPS := $(patsubst %.c,$(OBJ)/%.tidy,$(filter %.c,$(C_FILES)))
TIDY_FLAGS = $(P3L_CPPFLAGS) -std=c11 $(WARNINGS) $(COMMAND_CFLAGS) \
	$(call package_cflags,$(call plugin_packages,$<))

.PHONY: lint lint-format lint-tidy lint-lua lint-types format
lint: lint-format lint-tidy lint-lua lint-types

format:
	clang-format -i $(C_FILES)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-tidy: $(TIDY_STAMPS)

# Most kernels have no use for their context.
$(OBJ)/tests/%.tidy $(OBJ)/examples/%.tidy: WARNINGS += -Wno-unused-parameter

# A fragment gives its files more flags with `$(OBJ)/tests/NAME/%.tidy: PART_CFLAGS = ...`.
$(TIDY_STAMPS): $(OBJ)/%.tidy: %.c .clang-tidy $(filter %.h,$(C_FILES)) | $(GENERATED_HEADERS)
	$(call step,TIDY) clang-tidy --quiet $< -- $(TIDY_FLAGS) $(PART_CFLAGS) > $@ 2>&1 || \
		{ grep -v ' generated\.$$' $@; exit 1; }

lint-lua:
	@luacheck --quiet --no-color $(SOURCE_FOLDERS) $(ROCKSPEC) .busted .luacheckrc

# It writes for a terminal, with colours and a progress bar, whatever its output is.
lint-types:
	@mkdir -p $(BUILD)/types
	@PATH="$$PATH:$(TOOLS)/bin" lua-language-server --check=lua --checklevel=Warning \
		--configpath=$(call quote,$(abspath .luarc.json)) \
		--logpath=$(call quote,$(TREE)/types/log) --metapath=$(call quote,$(TREE)/types/meta) \
		> $(BUILD)/types/report || { sed 's/\x1b\[[0-9]*m//g; s/.*\r//' $(BUILD)/types/report; exit 1; }
