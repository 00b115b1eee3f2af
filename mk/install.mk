# Installing and packaging. No file holds the prefix, so installing is copying.

in_tree = $(patsubst $(BUILD)/%,%,$(1))
PROGRAM_FILES := $(call in_tree,$(COMMAND) $(NODE_PROGRAM) $(SHARED_LIBRARY) $(CORE_MODULE) \
	$(PLUGINS))
DATA_FILES := $(call in_tree,$(HEADERS) $(STATIC_LIBRARY) $(PKG_CONFIG_FILE) $(LUA_FILES) \
	$(MAN_PAGES))
LINK_FILES := $(call in_tree,$(LIBRARY_LINKS))
LEFT_OUT_FILES := $(patsubst cfuncs/%.c,lib/p3l/%.so,$(LEFT_OUT_SOURCES))
OWN_FOLDERS := include/p3l lib/p3l libexec/p3l \
	$(call in_tree,$(MODULE_FOLDER)/p3l $(C_MODULE_FOLDER)/p3l)

# The shell expands no ~ in `make install PREFIX=~/x` unless it is bash.
DESTINATION := $(DESTDIR)$(if $(filter ~/%,$(firstword $(PREFIX))),$(subst ~,$(HOME),$(PREFIX)),$(PREFIX))

# $(call copy,MODE,FILES OF THE TREE,FOLDER)
copy = for file in $(2); do \
	install -D -m $(1) $(BUILD)/$$file $(call quote,$(3))/$$file || exit; done

.PHONY: install uninstall install-rock dist rock
install: all
	@$(call copy,755,$(PROGRAM_FILES),$(DESTINATION))
	@$(call copy,644,$(DATA_FILES),$(DESTINATION))
	@for link in $(LINK_FILES); do \
		ln -sf $(notdir $(SHARED_LIBRARY)) $(call quote,$(DESTINATION))/$$link || exit; done
	@echo Installed in $(call quote,$(DESTINATION))

uninstall:
	@cd $(call quote,$(DESTINATION)) && \
		rm -f $(PROGRAM_FILES) $(DATA_FILES) $(LINK_FILES) $(LEFT_OUT_FILES) && \
		for folder in $(OWN_FOLDERS); do \
			[ ! -d $$folder ] || find $$folder -type d -empty -delete; done

# LuaRocks deploys only modules and commands. So the tree, without the C library, lies in the
# module's folder beside core.so, and the deployed command is a script that starts the one there.
install-rock: plugins module command
	@$(call copy,755,$(call in_tree,$(COMMAND) $(PLUGINS)),$(LIBDIR)/p3l)
	@$(call copy,644,$(call in_tree,$(HEADERS) $(LUA_FILES)),$(LIBDIR)/p3l)
	@install -m 755 $(CORE_MODULE) $(call quote,$(LIBDIR)/p3l)
	@cp -R $(MODULE_FOLDER)/p3l $(call quote,$(LUADIR))
	@sed 's/@LUA_VERSION@/$(LUA_VERSION)/' mk/rock_command.in > $(call quote,$(BINDIR)/p3l)
	@chmod 755 $(call quote,$(BINDIR)/p3l)

ROCKSPEC := p3l-$(VERSION)-1.rockspec
TARBALL := $(BUILD)/p3l-$(VERSION).tar.gz
DIST_FILES := $(wildcard Makefile LICENSE *.md $(ROCKSPEC) mk engine lua cfuncs examples tests docs \
	.ci .busted .clang-format .clang-tidy .gitignore .luacheckrc .luarc.json)

dist:
	@mkdir -p $(BUILD)
	@tar --create --gzip --file $(TARBALL) --sort=name --owner=0 --group=0 --numeric-owner \
		--exclude-backups --transform 's|^|p3l-$(VERSION)/|S' $(DIST_FILES)
	@echo $(TARBALL)

# LuaRocks wants the archive's whole path.
rock: dist
	@sed "s|file://|&$$(realpath $(BUILD))/|" $(ROCKSPEC) > $(BUILD)/$(ROCKSPEC)
	@cd $(BUILD) && luarocks pack $(ROCKSPEC)
