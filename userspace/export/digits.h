#pragma once

#include <glib.h>
#include <stdint.h>

/* For files of millions of numbers, where printf() would take most of the time. base is 10 or 16.
 */
static inline void append_digits(GString *text, uint64_t number, unsigned base)
{
    char digits[20];
    unsigned count = 0;
    do
        digits[count++] = "0123456789abcdef"[number % base];
    while (number /= base);
    while (count)
        g_string_append_c(text, digits[--count]);
}
