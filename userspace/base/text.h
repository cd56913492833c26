/* Names from profiled processes are arbitrary bytes. All output passes them through here. */
#pragma once

/*
 * A copy that is valid UTF-8 and stays on its line: broken characters become U+FFFD, and those that
 * control a terminal or the direction of text become '?'. The caller frees it.
 */
char *text_printable(const char *bytes);
