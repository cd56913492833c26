#pragma once

/* For comparison functions: negative, zero or positive, as a is below, at or above b. */
static inline int order_of(__int128 a, __int128 b)
{
    return (a > b) - (a < b);
}
