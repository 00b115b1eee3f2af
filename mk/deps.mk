# Installs packages.
deps:
