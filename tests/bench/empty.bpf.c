/* The floor under any scheduler tracer: programs that do nothing, on the same tracepoints. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

SEC("tp_btf/sched_switch")
int on_switch(void)
{
    return 0;
}

SEC("tp_btf/sched_waking")
int on_waking(void)
{
    return 0;
}

char LICENSE[] SEC("license") = "GPL";
