# The Lua module and the command.

# LuaRocks names the Lua to build for. For 5.1 it often names the original, where we need LuaJIT.
VM_HEADER := $(LUA_INCDIR)/$(if $(filter luajit,$(LUA_PACKAGE)),luajit.h,lua.h)
VM_ARCHIVES := $(if $(filter luajit,$(LUA_PACKAGE)),libluajit-5.1.a,liblua5.4.a liblua54.a liblua.a)
NAMED_VM := $(firstword $(if $(wildcard $(VM_HEADER)),$(wildcard $(VM_ARCHIVES:%=$(LUA_LIBDIR)/%))))

LUA_CFLAGS := $(if $(NAMED_VM),-isystem $(LUA_INCDIR),$(call package_cflags,$(LUA_PACKAGE)))
# The command holds the whole VM, which starts sooner than a shared one and runs faster.
LUA_LIBS = -Wl,-Bstatic,--whole-archive \
	$(or $(NAMED_VM),$(filter -L% -llua%,$(call package_libs,$(LUA_PACKAGE)))) \
	-Wl,--no-whole-archive,-Bdynamic

BINDING_OBJECTS := $(call objects,$(wildcard lua/binding/*.c))
COMMAND_OBJECTS := $(call objects,$(wildcard lua/command/*.c))
COMMAND_PACKAGES := libedit libcjson
BINDING_CFLAGS := -Ilua $(LUA_CFLAGS)
COMMAND_CFLAGS := $(BINDING_CFLAGS) $(call package_cflags,$(COMMAND_PACKAGES))
$(BINDING_OBJECTS): PART_CFLAGS = $(BINDING_CFLAGS)
$(COMMAND_OBJECTS): PART_CFLAGS = $(COMMAND_CFLAGS)

MODULE_FOLDER := $(BUILD)/share/lua/$(LUA_VERSION)
C_MODULE_FOLDER := $(BUILD)/lib/lua/$(LUA_VERSION)
LUA_FILES := $(patsubst lua/%,$(MODULE_FOLDER)/%,$(shell find lua/p3l -type f 2>/dev/null))
CORE_MODULE := $(C_MODULE_FOLDER)/p3l/core.so
COMMAND := $(BUILD)/bin/p3l
MAN_PAGES := $(patsubst docs/%,$(BUILD)/share/man/man1/%,$(wildcard docs/*.1))

.PHONY: module command
module: $(CORE_MODULE) $(LUA_FILES) $(HEADERS)
command: $(COMMAND) $(LUA_FILES) $(HEADERS) $(MAN_PAGES)

$(MAN_PAGES): $(BUILD)/share/man/man1/%: docs/%
	@install -D -m 644 $< $@

$(LUA_FILES): $(MODULE_FOLDER)/%: lua/%
	@install -D -m 644 $< $@

# Never linked to liblua: the host brings its own. The engine inside stays private to the module.
$(CORE_MODULE): $(BINDING_OBJECTS) $(ENGINE_ARCHIVE)
	$(call step,LINK) $(LINK_SHARED) -Wl,--exclude-libs,ALL -o $@ $^ $(ENGINE_LIBS)

# Lua's API is exported for the C modules that scripts and kernels require.
$(COMMAND): $(COMMAND_OBJECTS) $(BINDING_OBJECTS) $(ENGINE_ARCHIVE)
	$(call step,LINK) $(LINK) -Wl,--export-dynamic -o $@ $^ $(LUA_LIBS) \
		$(call package_libs,$(COMMAND_PACKAGES)) $(ENGINE_LIBS)
