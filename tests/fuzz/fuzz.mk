# libFuzzer on the engine's decoders, under AddressSanitizer and UBSan.
#
#   make test-fuzz [FUZZ=name] [FUZZ_SECONDS=N]
#
# The corpus grows in $(BUILD)/fuzz/NAME, and an input that fails is left beside that folder.

FUZZ = message link batch signature table image plugin
FUZZ_SECONDS = 3
FUZZ_CC = clang

FUZZ_TREE := $(BUILD)/fuzz
FUZZER := $(FUZZ_TREE)/fuzz
FUZZ_SUITES := $(addprefix fuzz/,$(FUZZ))
FUZZ_FLAGS := -O1 -g -pthread -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_SOURCES := $(wildcard tests/fuzz/*.c engine/values/*.c engine/skeletons/*.c \
	engine/interpreter/*.c engine/transport/*codec.c engine/transport/narrow*.c) \
	$(addprefix engine/image/,plugin.c elf_file.c loader.c) \
	$(addprefix engine/base/,base.c error.c files.c machine_limits.c msgpuck.c wire.c words.c)

$(OBJ)/fuzz/%.o: %.c $(FLAGS_STAMP) | $(GENERATED_HEADERS)
	$(call step,CC) $(FUZZ_CC) $(P3L_CPPFLAGS) -std=c11 $(WARNINGS) $(FUZZ_FLAGS) \
		-fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

$(FUZZER): $(FUZZ_SOURCES:%.c=$(OBJ)/fuzz/%.o)
	$(call step,LINK) $(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $@ $^ \
		$(call package_libs,libsodium) -ldl -lm

$(FUZZ_TREE)/plugin/seed: $(BUILD)/lib/p3l/mandel.so
	$(call step,GEN) $(OBJCOPY) --strip-all $< $@
fuzz/plugin: $(FUZZ_TREE)/plugin/seed

CI_TARGETS += test-fuzz
.PHONY: test-fuzz $(FUZZ_SUITES)
test-fuzz: $(FUZZ_SUITES)
$(FUZZ_SUITES): fuzz/%: $(FUZZER)
	@mkdir -p $(FUZZ_TREE)/$*
	$(call suite,$@,$$(($(FUZZ_SECONDS) + $(DEADLINE)))) $(FUZZER) --target=$* -seed=1 -timeout=30 \
		-verbosity=0 -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=$(FUZZ_TREE)/$*- $(FUZZ_TREE)/$*
