# Builds p3l into a folder that mirrors the installed tree.
#
#   make deps        installs what building and testing need; also deps-lint, deps-bench, ...
#   make [all]       or one part: library, plugins, module, command
#   make demo        draws mandel.png
#   make test        or test-unit [UNIT=name], test-spec [SPEC=name], test-install
#   make lint        or lint-format, lint-tidy, lint-lua, lint-types;  make format
#   make test-cluster
#   make bench
#   make install     or uninstall, dist, rock, clean
#
#   BUILD=DIR        the build folder
#   LUA=luajit       the Lua VM; lua5.4 by default
#   SANITIZE=LIST    address,undefined or thread
#   WERROR=1         warnings are errors
#   V=1              prints the commands, and all that tests print
#   PREFIX=, DESTDIR=, CC=, CFLAGS=, CPPFLAGS=, LDFLAGS= as usual

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:

# These change what the other goals would find, pkg-config's answers among it. So they run first,
# and the other goals then run in a make of their own.
EARLY_GOALS := $(filter deps deps-% clean,$(MAKECMDGOALS))
LATER_GOALS := $(filter-out $(EARLY_GOALS),$(MAKECMDGOALS))

include mk/config.mk mk/deps.mk

ifneq ($(EARLY_GOALS),)

.NOTPARALLEL:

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

include mk/flags.mk mk/engine.mk mk/lua.mk mk/plugins.mk mk/install.mk mk/test.mk mk/lint.mk
# mk/test.mk says how these join `make test` or CI.
include $(wildcard tests/*/*.mk)

.PHONY: all demo
all: library plugins module command

demo: all
	$(COMMAND) run examples/mandel.lua

-include $(shell find $(OBJ) -name '*.d' 2>/dev/null)

endif
