# What the user chooses, and the names that follow from it. Nothing here asks pkg-config.

VERSION := $(shell sed -n 's/^.define P3L_VERSION "\(.*\)"/\1/p' engine/include/p3l/p3l.h)
SOVERSION := 0

# The environment's LUA often means something else, so only the command line sets it.
LUA = lua5.4
# Before `make deps` there may be no interpreter to ask, only its name.
LUA_VERSION := $(or $(shell $(LUA) -e 'io.write(_VERSION:sub(5))' 2>/dev/null),$(strip \
	$(if $(findstring luajit,$(LUA)),5.1,5.4)))
LUA_PACKAGE_5.1 := luajit
LUA_PACKAGE_5.4 := lua5.4
LUA_PACKAGE := $(or $(LUA_PACKAGE_$(LUA_VERSION)), \
	$(error p3l needs Lua 5.4 or LuaJIT, and $(LUA) is Lua $(LUA_VERSION)))

comma := ,
VARIANT := $(if $(filter luajit,$(LUA_PACKAGE)),-luajit)$(SANITIZE:%=-%)
BUILD = build$(subst $(comma),-,$(VARIANT:-%=/%))
OBJ := $(BUILD)/obj
# Programs that `make deps-lint` fetches, shared by all variants.
TOOLS = build/tools

PREFIX ?= /usr/local
PKG_CONFIG ?= pkg-config
OBJCOPY ?= objcopy

# $(call step,VERB) starts a recipe line: it prints the verb and the target, or the command if V=1.
step = $(if $(V),,@printf '  %-5s %s\n' $(1) $(@:$(BUILD)/%=%); )mkdir -p $(@D) &&
# $(call quote,TEXT) is one word for the shell.
quote = '$(subst ','\'',$(1))'
# $(call update,TEXT) is a recipe that leaves the target's time alone if it already holds TEXT.
update = @mkdir -p $(@D); text=$(call quote,$(1)); \
	[ "$$text" = "$$(cat $@ 2>/dev/null)" ] || printf '%s\n' "$$text" > $@

.PHONY: FORCE help
help:
	@sed -n '/^$$/q; s/^# \{0,1\}//p' Makefile
