#include "export/html_page.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/gzip_stream.h"

#define FILE_OF(name) ".incbin \"userspace/report/" name "\"\n"
#define EMBED(symbol, files) \
    __asm__(".pushsection .rodata\n" #symbol ":\n" files ".byte 0\n.popsection")

extern const char report_body[], report_style[], report_script[];
EMBED(report_body, FILE_OF("body.html"));
EMBED(report_style, FILE_OF("style.css"));
EMBED(report_script,
      FILE_OF("data.js") FILE_OF("widgets.js") FILE_OF("frames.js") FILE_OF("flame.js")
          FILE_OF("heat.js") FILE_OF("lanes.js") FILE_OF("summary.js") FILE_OF("main.js"));

static char *hash_of(const char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize size = sizeof(digest);
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

bool html_page_write(void (*write_data)(const void *context, FILE *json), const void *context,
                     FILE *out, GError **error)
{
    g_autofree char *packed = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&packed, &size);
    FILE *json = memory ? gzip_stream_open(memory) : NULL;
    if (json)
        write_data(context, json);
    bool whole = json && fclose(json) == 0;
    if (!memory || fclose(memory) != 0 || !whole)
        return fail(error, ENOMEM, "the report does not fit in memory; select less");

    /* In base64, no name can be taken for markup. Only the viewer's own text may run. */
    g_autofree char *data = g_base64_encode((const guchar *)packed, size);
    g_autofree char *style_hash = hash_of(report_style), *script_hash = hash_of(report_script);
    fprintf(
        out,
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
        "base-uri 'none'; form-action 'none'; style-src 'sha256-%s'; script-src 'sha256-%s'\">\n"
        "<meta name=\"viewport\" content=\"width=device-width\">\n"
        "<title>profd</title>\n<style>%s</style>\n%s"
        "<script id=\"data\" type=\"text/plain\">%s</script>\n<script>%s</script>\n</html>\n",
        style_hash, script_hash, report_style, report_body, data, report_script);
    return true;
}
