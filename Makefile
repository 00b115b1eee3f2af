# Builds p3l into $(BUILD), which mirrors the installed tree. `make help` lists the targets.
#
#   BUILD=DIR        the build folder
#   LUA=luajit       the Lua VM; lua5.4 by default
#   SANITIZE=LIST    address,undefined or thread
#   WERROR=1         warnings are errors
#   PREFIX=, DESTDIR=, CC=, CFLAGS=, CPPFLAGS=, LDFLAGS= as usual;  V=1 prints the commands
#
# Every tests/*/*.mk is included last. mk/test.mk says how one joins `make test` or CI.

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:

# These change what the other goals would find, pkg-config's answers among it. So they run first,
# and the other goals then run in a make of their own.
EARLY_GOALS := $(filter deps deps-% clean,$(MAKECMDGOALS))
LATER_GOALS := $(filter-out $(EARLY_GOALS),$(MAKECMDGOALS))

include mk/config.mk

ifneq ($(EARLY_GOALS),)

.NOTPARALLEL:
include mk/deps.mk

.PHONY: clean later-goals $(LATER_GOALS)
clean:
	rm -rf $(BUILD)
$(LATER_GOALS): later-goals
	@:
later-goals: $(EARLY_GOALS)
	@$(MAKE) $(LATER_GOALS)

else

# A -j on the command line wins, and a make started by another shares its jobs.
ifeq ($(filter -j%,$(shell echo "$$MAKEFLAGS") $(MAKEFLAGS)),)
MAKEFLAGS += -j$(shell nproc)
endif

include mk/flags.mk mk/engine.mk mk/lua.mk mk/plugins.mk mk/test.mk
include $(wildcard tests/*/*.mk)

.PHONY: all demo
all: library plugins module command

demo: all
	$(COMMAND) run examples/mandel.lua

-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)

endif
