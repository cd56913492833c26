# make            build/profd and build/profctl
# make install    with PREFIX and DESTDIR; make uninstall undoes it
# make deb        a Debian package, in build/deb
# make demo, make test, make bench, make lint
#                 as root, each first installs what it lacks; see docs/testing.md

BUILD ?= build
CLANG ?= clang
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
WERROR ?= -Werror
# Distribution packages serve this interpreter, and the python3 on PATH may be another.
PYTHON ?= /usr/bin/python3
ifndef BPFTOOL
BPFTOOL := $(shell packaging/find-bpftool)
endif

MACHINE := $(shell $(CC) -dumpmachine 2>/dev/null)
ARCH := $(if $(filter aarch64-%,$(MACHINE)),arm64,x86)
# Sources that end in an architecture's name are for that one alone.
FOREIGN := %_$(filter-out $(ARCH),x86 arm64).c
x86_FLAGS := -fcf-protection
x86_LIBRARIES := -lZydis
arm64_FLAGS := -mbranch-protection=standard -fsigned-char

LIBRARIES := glib-2.0 json-c zlib libdeflate libbpf libelf libdw liblzma libseccomp libsystemd inih libprotobuf-c
WARNINGS := -Wall -Wextra $(WERROR) -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
INCLUDES := -D_GNU_SOURCE -Iinclude -Iuserspace -Idaemon -isystem $(BUILD)/bpf -isystem $(BUILD)/proto \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES) 2>/dev/null))
LDLIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(LIBRARIES) 2>/dev/null) \
	-liberty $($(ARCH)_LIBRARIES) -lm -pthread
BPF_FLAGS := -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra $(WERROR) -Iinclude \
	-D__TARGET_ARCH_$(ARCH) \
	-idirafter $(shell $(CC) -print-sysroot 2>/dev/null)/usr/include/$(shell $(CC) -print-multiarch 2>/dev/null)

HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection $($(ARCH)_FLAGS)
# Fortifying needs the optimiser, and a packager's own level stands.
ifeq ($(findstring _FORTIFY_SOURCE,$(CPPFLAGS) $(CFLAGS)),)
HARDENING += $(if $(filter-out -O0,$(filter -O%,$(CFLAGS))),-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif
LINK = $(CC) $(CFLAGS) -pie -Wl,-z,relro,-z,now,-z,noexecstack $(LDFLAGS) -o $@ $^ $(LDLIBS)

objects = $(patsubst %.c,$(BUILD)/%.o,$(1))
MAINS := daemon/main.c userspace/profctl/main.c userspace/push/main.c
LIBRARY_OBJECTS := $(call objects,$(filter-out $(MAINS) $(FOREIGN),$(wildcard daemon/*.c daemon/*/*.c userspace/*/*.c)))
SKELETONS := $(patsubst %.bpf.c,$(BUILD)/%.skel.h,$(wildcard bpf/*.bpf.c))
PROTO_SOURCES := $(patsubst userspace/%.proto,$(BUILD)/proto/%.pb-c.c,$(wildcard userspace/*/*.proto))
LIBRARY_OBJECTS += $(PROTO_SOURCES:.c=.o)
GENERATED := $(SKELETONS) $(PROTO_SOURCES)

.PHONY: all clean
.SECONDARY:
.DELETE_ON_ERROR:
MAKEFLAGS += --no-builtin-rules --no-print-directory

all: $(BUILD)/profd $(BUILD)/profctl $(BUILD)/profctl-push

$(BUILD)/profd: $(BUILD)/daemon/main.o $(BUILD)/libprofd.a
	@echo "LD $@"
	@$(LINK)

$(BUILD)/profctl: $(BUILD)/userspace/profctl/main.o $(BUILD)/libprofd.a
	@echo "LD $@"
	@$(LINK)

# Only this program links libcurl.
$(BUILD)/profctl-push: $(BUILD)/userspace/push/main.o $(BUILD)/libprofd.a
	@echo "LD $@"
	@$(LINK) -lcurl

$(BUILD)/libprofd.a: $(LIBRARY_OBJECTS)
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(BUILD)/dependencies.checked $(GENERATED)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) -std=gnu11 $(WARNINGS) $(HARDENING) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) -MD -MP -c -o $@ $<

$(BUILD)/proto/%.pb-c.c $(BUILD)/proto/%.pb-c.h: userspace/%.proto | $(BUILD)/dependencies.checked
	@mkdir -p $(BUILD)/proto
	@protoc-c -Iuserspace --c_out=$(BUILD)/proto $<

$(BUILD)/proto/%.o: $(BUILD)/proto/%.c
	@$(CC) -std=gnu11 $(HARDENING) $(INCLUDES) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

# The assembler embeds these.
$(BUILD)/userspace/export/html_page.o: $(wildcard userspace/report/*)

$(BUILD)/%.bpf.o: %.bpf.c | $(BUILD)/dependencies.checked
	@mkdir -p $(@D)
	@echo "BPF $<"
	@$(CLANG) $(BPF_FLAGS) -MD -MP -c -o $@ $<

$(BUILD)/bpf/%.skel.h: $(BUILD)/bpf/%.bpf.o
	@$(BPFTOOL) gen object $(@D)/$*.linked.o $<
	@$(BPFTOOL) gen skeleton $(@D)/$*.linked.o name $*_bpf > $@

$(BUILD)/dependencies.checked: packaging/packages.txt
	@packaging/dependencies check build
	@mkdir -p $(@D) && touch $@

clean:
	rm -rf $(BUILD)

include packaging/install.mk packaging/deb.mk packaging/lint.mk tests/tests.mk
-include $(shell find $(BUILD) -name '*.d' -type f 2>/dev/null)
