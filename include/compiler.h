/* For memory that the kernel and the daemon both touch. */
#pragma once

#define compiler_barrier() __asm__ volatile("" ::: "memory")
#define read_once(x) (*(const volatile __typeof__(x) *)&(x))
