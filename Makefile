BUILD ?= build
CLANG ?= clang
BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
CFLAGS ?= -O2 -g

LIBRARIES := glib-2.0 json-c zlib libbpf libelf libdw liblzma libseccomp libsystemd inih
WARNINGS := -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
INCLUDES := -D_GNU_SOURCE -Iinclude -Iuserspace -Idaemon -isystem $(BUILD)/bpf \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(LIBRARIES)))
LDLIBS := -Wl,--as-needed $(shell pkg-config --libs $(LIBRARIES)) -liberty -lm -pthread
BPF_ARCH := $(if $(filter aarch64,$(shell uname -m)),arm64,x86)
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra -Werror -Iinclude \
	-D__TARGET_ARCH_$(BPF_ARCH) -idirafter /usr/include/$(shell $(CC) -print-multiarch)

objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
MAINS := daemon/main.c userspace/profctl/main.c
LIBRARY_OBJECTS := $(call objects,$(filter-out $(MAINS),$(wildcard daemon/*.c daemon/*/*.c userspace/*/*.c)))
SKELETONS := $(patsubst %.bpf.c,$(BUILD)/%.skel.h,$(wildcard bpf/*.bpf.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(call objects,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))

.DEFAULT_GOAL := all
.PHONY: all unit clean
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/profd $(BUILD)/profctl

$(BUILD)/profd: $(BUILD)/daemon/main.o $(BUILD)/libprofd.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/profctl: $(BUILD)/userspace/profctl/main.o $(BUILD)/libprofd.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/libprofd.a: $(LIBRARY_OBJECTS)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WARNINGS) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_FLAGS) -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.skel.h: $(BUILD)/bpf/%.bpf.o
	$(BPFTOOL) gen object $(@D)/$*.linked.o $<
	$(BPFTOOL) gen skeleton $(@D)/$*.linked.o name $*_bpf > $@

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(UNIT_SUPPORT) $(BUILD)/libprofd.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) -lcmocka

-include tests/fixtures/*.mk

$(UNIT_TESTS): | $(FIXTURES)

unit: $(UNIT_TESTS)
	set -e; for test in $^; do $$test; done

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
