# What the user chooses, and the names that follow from it. Nothing here asks pkg-config.

VERSION := $(shell sed -n 's/^.define P3L_VERSION "\(.*\)"/\1/p' engine/include/p3l/p3l.h)
SOVERSION := 0

# The environment's LUA often means something else, so only the command line sets it.
LUA = lua5.4
LUA_VERSION = $(if $(findstring luajit,$(notdir $(LUA))),5.1,5.4)
LUA_PACKAGE = $(if $(filter 5.1,$(LUA_VERSION)),luajit,lua5.4)

comma := ,
VARIANT := $(if $(filter luajit,$(LUA_PACKAGE)),-luajit)$(SANITIZE:%=-%)
BUILD = build$(subst $(comma),-,$(VARIANT:-%=/%))
OBJ := $(BUILD)/obj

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

.PHONY: FORCE
