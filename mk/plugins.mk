# The bundled plugins. One that needs a library says so in a line such as
#     /* pkg-config: libpng */
# and is left out, with a message, where that library is missing.

plugin_packages = $(shell sed -n 's|^/\* pkg-config: \(.*\) \*/$$|\1|p' $(1))
plugin_can_build = $(if $(call plugin_packages,$(1)), \
	$(shell $(PKG_CONFIG) --exists $(call plugin_packages,$(1)) && echo yes),yes)

ALL_PLUGIN_SOURCES := $(wildcard cfuncs/*.c)
PLUGIN_SOURCES := $(foreach source,$(ALL_PLUGIN_SOURCES), \
	$(if $(strip $(call plugin_can_build,$(source))),$(source)))
LEFT_OUT_SOURCES := $(filter-out $(PLUGIN_SOURCES),$(ALL_PLUGIN_SOURCES))
PLUGINS := $(patsubst cfuncs/%.c,$(BUILD)/lib/p3l/%.so,$(PLUGIN_SOURCES))

.PHONY: plugins
plugins: $(PLUGINS)
	@$(foreach source,$(LEFT_OUT_SOURCES),echo "The plugin $(basename $(notdir $(source))) is \
		left out: pkg-config does not find $(call plugin_packages,$(source)).";) :

# As `p3l build` does it, with -O3, so that the loop around a kernel is vectorised.
$(call objects,$(PLUGIN_SOURCES)): PART_CFLAGS = -O3 \
	$(if $(call plugin_packages,$<),$(call package_cflags,$(call plugin_packages,$<)))

$(PLUGINS): $(BUILD)/lib/p3l/%.so: $(OBJ)/cfuncs/%.o
	$(call step,LINK) $(LINK) -shared -o $@ $^ -lm \
		$(foreach package,$(call plugin_packages,cfuncs/$*.c),$(call package_libs,$(package)))
