C_FILES := $(sort $(shell find bpf daemon include tests userspace -name '*.[ch]' 2>/dev/null))
SHELL_SCRIPTS = $(shell grep -rlE '^\#!/bin/(ba|busybox )?sh' .ci packaging tests)
# pytest's files need no annotations; the programs and libraries beside them do.
TYPED_PYTHON = $(shell find tests -name '*.py' ! -name 'test_*' ! -name conftest.py)
TIDY := $(addprefix tidy/,$(filter %.c,$(C_FILES)))

.PHONY: lint lint-format lint-scripts lint-manuals $(TIDY)

lint:
	@packaging/dependencies install lint
	@$(MAKE) $(PARALLEL) --keep-going --output-sync lint-format lint-scripts lint-manuals $(TIDY)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-scripts:
	$(PYTHON) -m black --quiet --check --diff tests
	$(PYTHON) -m flake8 --max-line-length=88 --extend-ignore=E203 tests
	$(PYTHON) -m mypy --strict --cache-dir=$(BUILD)/mypy $(TYPED_PYTHON)
	shellcheck $(SHELL_SCRIPTS) packaging/completion.bash
	tsc --project userspace/report/jsconfig.json
	NODE_PATH=/usr/share/nodejs eslint --format unix userspace/report

# The level below "warning" depends on which other manuals the machine has.
lint-manuals:
	mandoc -Tlint -Wwarning $(wildcard docs/*.[1-8])

# One file: make tidy/daemon/main.c
$(TIDY): tidy/%: | $(GENERATED)
	@echo "TIDY $*"
	@clang-tidy --quiet $* -- -fno-caret-diagnostics \
		$(if $(filter %.bpf.c,$*),$(BPF_FLAGS),-std=gnu11 $(INCLUDES))
