/* ADDRESS_SANITIZER is 1 in a build with AddressSanitizer, by gcc or by clang, and otherwise 0. */
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define ADDRESS_SANITIZER 0
#endif
