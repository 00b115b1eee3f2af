# Compiler flags, and the rule for every object.

CFLAGS ?= -O3 -g

# Libraries' headers are system headers, so that their warnings are not ours.
package_cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --silence-errors --cflags $(1)))
package_libs = $(or $(shell $(PKG_CONFIG) --silence-errors --libs $(1)), \
	$(error pkg-config does not find $(1); `make deps` installs what p3l needs))

WARNINGS := -Wall -Wextra -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SANITIZER_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)

P3L_CPPFLAGS := -D_GNU_SOURCE -Iengine -Iengine/include -I$(BUILD)/gen \
	-idirafter $(BUILD)/gen/gcc $(call package_cflags,libzmq libsodium)

# Contracting a*b+c would make results depend on where the compiler inlined a kernel.
P3L_CFLAGS := -std=c11 -ffp-contract=off -fvisibility=hidden -fPIC -pthread $(WARNINGS) \
	$(SANITIZER_FLAGS)

# PART_CFLAGS is set for each target that needs more.
COMPILE = $(CC) $(P3L_CPPFLAGS) $(CPPFLAGS) $(P3L_CFLAGS) $(CFLAGS) $(PART_CFLAGS)
LINK = $(CC) -pthread $(SANITIZER_FLAGS) $(CFLAGS) $(LDFLAGS) -Wl,--as-needed
# Unloading the engine would take libzmq from under its own threads.
LINK_SHARED = $(LINK) -shared -Wl,-z,nodelete

# $(call objects,SOURCES)
objects = $(patsubst %.c,$(OBJ)/%.o,$(1))

# Other flags rebuild everything.
FLAGS_STAMP := $(OBJ)/flags
$(FLAGS_STAMP): FORCE
	$(call update,$(CC) $(CPPFLAGS) $(P3L_CFLAGS) $(CFLAGS) $(LDFLAGS) $(LUA_PACKAGE))

# Nodes refuse a driver of another build, which this hash tells them.
BUILD_ID_HEADER := $(BUILD)/gen/build_id.h
BUILD_ID = $(shell cat $(sort $(wildcard engine/*/*.[ch] engine/include/p3l/*.h)) | \
	sha256sum | cut -c1-32)
hash := \#
$(BUILD_ID_HEADER): FORCE
	$(call update,$(hash)define P3L_BUILD_ID "$(BUILD_ID)")

# libbacktrace comes with gcc. clang must see its header, but not the others in that folder.
BACKTRACE_HEADER := $(BUILD)/gen/gcc/backtrace.h
$(BACKTRACE_HEADER):
	@install -D -m 644 "$$($(CC) -print-file-name=include/backtrace.h)" $@

GENERATED_HEADERS := $(BUILD_ID_HEADER) $(BACKTRACE_HEADER)

$(OBJ)/%.o: %.c $(FLAGS_STAMP) | $(GENERATED_HEADERS)
	$(call step,CC) $(COMPILE) -MMD -MP -c $< -o $@
