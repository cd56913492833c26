#include "kernel/loaded_programs.h"

#include <bpf/bpf.h>

#include "base/fd.h"

enum {
    MOST_FUNCTIONS = 256
};

void loaded_programs_describe(struct kernel_symbols *symbols)
{
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
        uint64_t addresses[MOST_FUNCTIONS];
        uint32_t sizes[MOST_FUNCTIONS];
        struct bpf_prog_info info = {
            .nr_jited_ksyms = MOST_FUNCTIONS,
            .jited_ksyms = (uintptr_t)addresses,
            .nr_jited_func_lens = MOST_FUNCTIONS,
            .jited_func_lens = (uintptr_t)sizes,
        };
        uint32_t info_size = sizeof(info);
        auto_fd int fd = bpf_prog_get_fd_by_id(id);
        if (bpf_obj_get_info_by_fd(fd, &info, &info_size) || !info.jited_ksyms ||
            !info.jited_func_lens)
            continue;
        for (uint32_t i = 0; i < MIN(info.nr_jited_ksyms, MOST_FUNCTIONS); i++) {
            struct kernel_name name;
            // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): the kernel filled the arrays
            if (!kernel_symbols_find(symbols, addresses[i], &name) || name.offset)
                continue;
            g_autofree char *function = g_strdup(name.function);
            kernel_symbols_add(symbols, addresses[i], sizes[i], function);
        }
    }
}
