# `make deps` and `make deps-NAME` install the missing ones of these Debian packages.

PACKAGES_lua5.4 := lua5.4 liblua5.4-dev
PACKAGES_luajit := luajit libluajit-5.1-dev
PACKAGES_build := gcc libc6-dev pkg-config libzmq3-dev libsodium-dev libmsgpuck-dev uthash-dev \
	libedit-dev libcjson-dev $(PACKAGES_$(LUA_PACKAGE))
PACKAGES_plugins := libpng-dev zlib1g-dev libgmp-dev
PACKAGES_test := lua-busted libcmocka-dev g++ procps tmux graphviz libxml2-utils gdb valgrind
PACKAGES_install := luarocks git zip unzip $(PACKAGES_luajit)
PACKAGES_lint := clang-format clang-tidy lua-check libopenmpi-dev libclang-rt-dev libopenmpi-dev
PACKAGES_fuzz := clang libclang-rt-dev
PACKAGES_bench := g++ libtbb-dev libopenmpi-dev openmpi-bin procps pigz python3 iproute2 \
	$(PACKAGES_luajit)
PACKAGES_cluster := iproute2 nftables openssh-server openssh-client openmpi-bin munge slurmctld \
	slurmd slurm-client

# $(call install_packages,PACKAGES)
define install_packages
@if ! command -v apt-get >/dev/null; then \
	echo "There is no apt-get here. Install what Debian calls: $(strip $(1))"; exit; fi; \
missing=; for package in $(sort $(1)); do \
	dpkg-query -W -f '$${db:Status-Status}\n' $$package 2>/dev/null | grep -qx installed || \
		missing="$$missing $$package"; \
done; \
[ -n "$$missing" ] || exit 0; \
apt="env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=120"; \
[ "$$(id -u)" = 0 ] || apt="sudo $$apt"; \
echo "Installing$$missing"; \
$$apt update; $$apt install -y --no-install-recommends $$missing
endef

.PHONY: deps deps-lint
deps:
	$(call install_packages,$(PACKAGES_build) $(PACKAGES_plugins) $(PACKAGES_test))

# Debian does not package the type checker.
deps-lint:
	$(call install_packages,$(PACKAGES_lint))
	@PATH="$$PATH:$(TOOLS)/bin"; command -v lua-language-server >/dev/null || \
		micromamba create -q -y -p $(call quote,$(abspath $(TOOLS))) -c conda-forge \
			lua-language-server || \
		{ echo "Put lua-language-server on PATH, or micromamba to fetch it with."; exit 1; }

deps-%: FORCE
	$(call install_packages,$(or $(PACKAGES_$*),$(error there is no list of packages for $*)))
