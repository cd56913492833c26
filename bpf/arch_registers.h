/* All that the kernel programs know about an architecture. */
#pragma once

#include "kernel.h"
#include "unwind_frame.h"

const volatile __u64 code_address_mask;

#if ARCH_ARM64
#include "arch_arm64.h"
#else
#include "arch_x86.h"
#endif
