/* For memory that the kernel and the daemon both touch. */
#pragma once

#define compiler_barrier() __asm__ volatile("" ::: "memory")
/* Has a bounds check apply to the very register that is used, as the verifier needs. */
#define keep_value(x) __asm__ volatile("" : "+r"(x))
#define read_once(x) (*(const volatile __typeof__(x) *)&(x))
