# The engine: libp3l, its headers, and the worker program for hosts without Lua.

NODE_MAIN := engine/runtime/node_main.c
ENGINE_SOURCES := $(filter-out $(NODE_MAIN),$(wildcard engine/*/*.c))
ENGINE_OBJECTS := $(call objects,$(ENGINE_SOURCES))
ENGINE_PACKAGES := libzmq libsodium
ENGINE_LIBS = $(call package_libs,$(ENGINE_PACKAGES)) -lbacktrace -ldl -lm

ifneq ($(findstring thread,$(SANITIZE)),)
ENGINE_OBJECTS += $(call objects,tests/sanitizers/thread_hints.c)
ENGINE_LIBS += -Wl,--wrap=zmq_send,--wrap=zmq_msg_recv,--wrap=pthread_clockjoin_np
endif

# Internal names are still visible in this one, for tests.
ENGINE_ARCHIVE := $(OBJ)/engine.a

SONAME := libp3l.so.$(SOVERSION)
SHARED_LIBRARY := $(BUILD)/lib/libp3l.so.$(VERSION)
LIBRARY_LINKS := $(BUILD)/lib/$(SONAME) $(BUILD)/lib/libp3l.so
STATIC_LIBRARY := $(BUILD)/lib/libp3l.a
NODE_PROGRAM := $(BUILD)/libexec/p3l/p3l-node
PKG_CONFIG_FILE := $(BUILD)/lib/pkgconfig/p3l.pc
HEADERS := $(patsubst engine/%,$(BUILD)/%,$(wildcard engine/include/p3l/*.h))

.PHONY: library headers
headers: $(HEADERS)
library: $(HEADERS) $(SHARED_LIBRARY) $(LIBRARY_LINKS) $(STATIC_LIBRARY) $(NODE_PROGRAM) \
	$(PKG_CONFIG_FILE)

$(PKG_CONFIG_FILE): mk/p3l.pc.in engine/include/p3l/p3l.h
	$(call step,GEN) sed -e '/^#/d' -e 's|@VERSION@|$(VERSION)|' \
		-e 's|@LIBS@|$(strip $(filter-out -lbacktrace,$(ENGINE_LIBS)))|' $< > $@

$(HEADERS): $(BUILD)/%: engine/%
	@install -D -m 644 $< $@

$(ENGINE_ARCHIVE): $(ENGINE_OBJECTS)
	$(call step,AR) rm -f $@ && $(AR) rcs $@ $^

$(SHARED_LIBRARY): $(ENGINE_OBJECTS)
	$(call step,LINK) $(LINK_SHARED) -Wl,-soname,$(SONAME) -Wl,--exclude-libs,ALL \
		-o $@ $^ $(ENGINE_LIBS)

$(LIBRARY_LINKS): $(SHARED_LIBRARY)
	@ln -sf $(<F) $@

# One object, libbacktrace included, in which only the public names are global: no name of ours can
# then clash with one of the host's.
$(OBJ)/libp3l.o: $(ENGINE_OBJECTS)
	$(call step,LINK) $(CC) -r -nostdlib -o $@ $^ -lbacktrace && \
		$(OBJCOPY) --localize-hidden --wildcard --keep-global-symbol='p3l_*' $@

$(STATIC_LIBRARY): $(OBJ)/libp3l.o
	$(call step,AR) rm -f $@ && $(AR) rcs $@ $^

$(NODE_PROGRAM): $(call objects,$(NODE_MAIN)) $(ENGINE_ARCHIVE)
	$(call step,LINK) $(LINK) -o $@ $^ $(ENGINE_LIBS)
