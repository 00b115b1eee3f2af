# These suites build, install and use p3l in folders of their own. They need `make deps-install`.

INSTALL_SUITES := $(patsubst tests/%_spec.lua,%,$(wildcard tests/install/*_spec.lua))
CI_TARGETS += test-install

.PHONY: test-install $(INSTALL_SUITES)
test-install: $(INSTALL_SUITES)

$(INSTALL_SUITES): %: tests/%_spec.lua
	$(call suite,$@,600) $(BUSTED) --lpath='tests/install/?.lua' \
		$(if $(FILTER),--filter=$(call quote,$(FILTER))) $<
