/* Tells the daemon when the kernel's symbols change. */
#pragma once

#include "sample_ring.h"

static __always_inline int send_modules_changed(void)
{
    struct record_header record = record_header_now(RECORD_MODULES_CHANGED);
    sample_ring_send(&record, sizeof(record));
    return 0;
}

SEC("tp_btf/module_load")
int on_module_load(void *context)
{
    (void)context;
    return send_modules_changed();
}

SEC("tp_btf/module_free")
int on_module_free(void *context)
{
    (void)context;
    return send_modules_changed();
}
