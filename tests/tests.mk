UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
WORKLOADS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/workloads/*.c))
PARALLEL = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

export PROFD_BUILD := $(abspath $(BUILD))
export PYTHONPATH := $(CURDIR)/tests/lib
export PYTHONDONTWRITEBYTECODE := 1

-include tests/fixtures/*.mk

.PHONY: test test-host demo bench unit live guest test-programs

# Make starts anew after an install, so that it finds the new libraries and tools.
test:
	@$(NEEDS_ROOT)
	@packaging/dependencies install test
	@$(MAKE) $(PARALLEL) test-programs $(UNIT_TESTS)
	@$(MAKE) unit
	@$(MAKE) live
	@$(MAKE) guest

# What a host can do to profd. Each guest's target adds itself to HOST_GUESTS.
test-host:
	@$(NEEDS_ROOT)
	@packaging/dependencies install test
	@$(MAKE) $(PARALLEL) test-programs
	@tests/isolate $(PYTHON) -m pytest tests/host $(ARGS)
	@$(if $(HOST_GUESTS),$(MAKE) $(PARALLEL) --output-sync $(HOST_GUESTS))

demo:
	@$(NEEDS_ROOT)
	@packaging/dependencies install demo
	@$(MAKE) $(PARALLEL) all
	@tests/isolate $(PYTHON) tests/demo/demo.py

bench:
	@$(NEEDS_ROOT)
	@packaging/dependencies install bench
	@$(MAKE) -s $(PARALLEL) all $(WORKLOADS) $(BUILD)/tests/bench/attach $(BUILD)/tests/bench/empty.bpf.o
	@unshare --mount $(PYTHON) tests/bench/switches.py $(RUNS)
	@$(PYTHON) tests/bench/interrupts.py $(RUNS)
	@tests/isolate $(PYTHON) tests/bench/folding.py $(RUNS)
	@$(MAKE) $(RUNTIME_FIXTURES)
	@tests/isolate $(PYTHON) tests/bench/standing_cost.py $(RUNS)
	@tests/isolate $(PYTHON) tests/bench/scaling.py
	@$(MAKE) $(BUILD)/tests/bench/replay
	@$(BUILD)/tests/bench/replay
	@tests/isolate $(PYTHON) tests/bench/sampling.py $(RUNS)
	@tests/isolate $(PYTHON) tests/bench/python_frames.py
	@tests/isolate $(PYTHON) tests/bench/names.py
	@$(MAKE) $(BUILD)/tests/fixtures/simulate
	@$(PYTHON) tests/bench/exports.py $(RUNS)
	@$(MAKE) $(MONITORING_FIXTURES)
	@$(PYTHON) tests/bench/monitoring.py $(RUNS)
	@$(MAKE) $(BUILD)/tests/bench/busy_host
	@$(PYTHON) tests/bench/history.py $(RUNS)
	@tests/isolate $(PYTHON) tests/bench/commands.py $(RUNS)
	@$(MAKE) $(REPORT_SCENES)
	@$(PYTHON) tests/bench/report.py $(RUNS)
	@tests/isolate $(PYTHON) tests/bench/diffs.py
	@tests/isolate $(PYTHON) tests/bench/why.py

NEEDS_ROOT = $(IS_ROOT) || { echo "Loading BPF programs needs root. Run: sudo make $@" >&2; exit 1; }

test-programs: all $(WORKLOADS) $(FIXTURES)

unit: $(UNIT_TESTS)
	@status=0; for test in $^; do $$test || status=1; done; exit $$status

live: test-programs
	@if $(BUILD)/profd --config /dev/null --check-host && tests/isolate true; then \
		tests/isolate $(PYTHON) -m pytest tests/live $(ARGS); \
	else \
		echo "This host cannot run profd, so the live tests run in a guest."; \
		$(PYTHON) tests/guest/run.py --live $(ARGS); \
	fi

guest: test-programs
	@$(PYTHON) tests/guest/run.py $(ARGS)

$(UNIT_TESTS): | $(FIXTURES)

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(UNIT_SUPPORT) $(BUILD)/libprofd.a
	@echo "LD $@"
	@$(LINK) -lcmocka

# Built as distributions build, and whatever CFLAGS says: the tests know these programs' stacks.
$(BUILD)/tests/workloads/%: tests/workloads/%.c $(wildcard tests/workloads/*.h)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=gnu11 -D_GNU_SOURCE $(WARNINGS) -O2 -fomit-frame-pointer -fno-builtin \
		-fno-optimize-sibling-calls -U_FORTIFY_SOURCE $(WORKLOAD_FLAGS) -o $@ $< -pthread

$(BUILD)/tests/bench/attach: $(BUILD)/tests/bench/attach.o
	@$(LINK)

$(BUILD)/tests/bench/busy_host: $(BUILD)/tests/bench/busy_host.o $(BUILD)/libprofd.a
	@$(LINK)

$(BUILD)/tests/bench/replay: $(call objects,tests/bench/replay.c tests/unit/simulated_host.c) $(BUILD)/libprofd.a
	@$(LINK)
