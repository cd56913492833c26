#include "push/pyroscope.h"

#include <curl/curl.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "push/credentials.h"
#include "version.h"

enum {
    CONNECT_LIMIT_S = 10,
    REQUEST_LIMIT_S = 60,
    BODY_KEPT_BYTES = 65536,
    BODY_SHOWN_BYTES = 400,
};

struct pyroscope {
    const struct push_settings *settings;
    char *endpoint;
    struct credentials credentials;
    CURL *curl;
    struct curl_slist *headers;
    GString *body, *said;
    char failure[CURL_ERROR_SIZE];
};

static bool is_loopback(const char *host)
{
    return g_str_equal(host, "localhost") || g_str_equal(host, "::1") ||
           (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host));
}

/* A wrong address is not shown, as it may have a password in it. */
static bool set_endpoint(struct pyroscope *server, GError **error)
{
    char *const *text = server->settings->text;
    g_autoptr(GUri) url = g_uri_parse(text[PUSH_URL], G_URI_FLAGS_ENCODED, NULL);
    bool secure = url && g_str_equal(g_uri_get_scheme(url), "https");
    if (!url || !(secure || g_str_equal(g_uri_get_scheme(url), "http")) || !g_uri_get_host(url) ||
        !*g_uri_get_host(url) || g_uri_get_query(url) || g_uri_get_fragment(url))
        return fail(error, EINVAL, "url must be like https://HOST[:PORT][/PATH], or with http");
    if (g_uri_get_userinfo(url))
        return fail(error, EINVAL, "url must not hold credentials; put them in a credentials-file");
    bool local = is_loopback(g_uri_get_host(url));
    if (text[PUSH_CREDENTIALS_FILE] && !secure && !local)
        return fail(error, EINVAL, "http would show the credentials to the network; use https");
    if (local)
        curl_easy_setopt(server->curl, CURLOPT_PROXY, "");

    g_autoptr(GString) base = g_string_new(text[PUSH_URL]);
    while (g_str_has_suffix(base->str, "/"))
        g_string_truncate(base, base->len - 1);
    bool complete = g_str_has_suffix(g_uri_get_path(url), "/ingest");
    server->endpoint = g_strconcat(base->str, complete ? "" : "/ingest", NULL);
    return true;
}

static size_t keep_body(char *bytes, G_GNUC_UNUSED size_t one, size_t size, void *context)
{
    GString *body = context;
    if (body->len < BODY_KEPT_BYTES)
        g_string_append_len(body, bytes, (ssize_t)size);
    return size;
}

/* libcurl verifies certificates and follows no redirect unless it is told otherwise. */
static void set_options(struct pyroscope *server)
{
    char *const *text = server->settings->text;
    g_autofree char *tenant =
        text[PUSH_TENANT] ? g_strconcat("X-Scope-OrgID: ", text[PUSH_TENANT], NULL) : NULL;
    const char *lines[] = {"Content-Type: application/octet-stream", "Expect:", tenant,
                           server->credentials.header};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        if (lines[i])
            server->headers = curl_slist_append(server->headers, lines[i]);
    CURL *curl = server->curl;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, server->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "profctl/" PROFD_VERSION);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)REQUEST_LIMIT_S);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, server->failure);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, server->body);
    if (text[PUSH_CA_FILE]) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, text[PUSH_CA_FILE]);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

struct pyroscope *pyroscope_new(const struct push_settings *settings, GError **error)
{
    g_autoptr(pyroscope_t) server = g_new(struct pyroscope, 1);
    *server = (struct pyroscope){settings, .curl = curl_easy_init(), .body = g_string_new(NULL),
                                 .said = g_string_new(NULL)};
    const char *credentials = settings->text[PUSH_CREDENTIALS_FILE];
    if (!server->curl) {
        fail(error, ENOMEM, "libcurl does not start");
        return NULL;
    }
    if (!set_endpoint(server, error) ||
        (credentials && !credentials_read(&server->credentials, credentials, error)))
        return NULL;
    set_options(server);
    return g_steal_pointer(&server);
}

void pyroscope_free(struct pyroscope *server)
{
    curl_easy_cleanup(server->curl);
    curl_slist_free_all(server->headers);
    credentials_clear(&server->credentials);
    g_string_free(server->body, true);
    g_string_free(server->said, true);
    g_free(server->endpoint);
    g_free(server);
}

/* /ingest can answer 422 to any failure behind it, its rate limit too. Only the text tells. */
static enum verdict judge(long status, const char *body)
{
    if (status / 100 == 2)
        return VERDICT_TAKEN;
    if (status == 413)
        return VERDICT_TOO_LARGE;
    if (status == 408 || status == 429 || status / 100 == 5)
        return VERDICT_TRY_AGAIN;
    if (status != 400 && status != 422)
        return VERDICT_STOP;
    if (strstr(body, "outside of ingestion window"))
        return VERDICT_OUT_OF_TIME;
    if (strstr(body, "exceeds the size limit") || strstr(body, "exceeds the samples count limit"))
        return VERDICT_TOO_LARGE;
    if (strstr(body, "invalid_argument"))
        return VERDICT_INVALID;
    return status == 422 ? VERDICT_TRY_AGAIN : VERDICT_STOP;
}

static const char *remedy_for(long status)
{
    if (status == 401 || status == 403)
        return "; check credentials-file and tenant";
    if (status / 100 == 3)
        return "; redirects are not followed, so set url to the final address";
    return status == 404 || status == 405 ? "; check url" : "";
}

/* Then the server will take the profile later, and skipping it would hide a wrong clock. */
static bool clock_is_ahead(const struct pyroscope *server, int64_t stamp_ns)
{
    struct curl_header *date;
    if (curl_easy_header(server->curl, "Date", 0, CURLH_HEADER, -1, &date) != CURLHE_OK)
        return false;
    time_t theirs = curl_getdate(date->value, NULL);
    return theirs > 0 && theirs < stamp_ns / NS_PER_S && stamp_ns < clock_ns(CLOCK_REALTIME);
}

static struct answer read_answer(struct pyroscope *server, int64_t stamp_ns)
{
    long status = 0;
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(server->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(server->curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    enum verdict verdict = judge(status, server->body->str);
    credentials_hide(&server->credentials, server->body);
    const char *body = g_strstrip(server->body->str);
    g_string_printf(server->said, "%s answered %ld%s%.*s%s", server->endpoint, status,
                    *body ? ": " : "", BODY_SHOWN_BYTES, body, remedy_for(status));
    if (verdict == VERDICT_OUT_OF_TIME && clock_is_ahead(server, stamp_ns)) {
        g_string_append(server->said, "; this host's clock is ahead of the server's");
        verdict = VERDICT_STOP;
    }
    return (struct answer){verdict, MAX(retry_after_s, 0), server->said->str};
}

static struct answer explain_failure(struct pyroscope *server, CURLcode code)
{
    bool untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    g_string_printf(server->said, "cannot send to %s: %s%s", server->endpoint,
                    *server->failure ? server->failure : curl_easy_strerror(code),
                    untrusted ? "; check url and ca-file" : "");
    bool lasting = untrusted || code == CURLE_URL_MALFORMAT;
    return (struct answer){lasting ? VERDICT_STOP : VERDICT_TRY_AGAIN, 0, server->said->str};
}

struct answer pyroscope_send(struct pyroscope *server, const char *host, struct range covered,
                             const void *pprof, size_t size)
{
    g_autofree char *label = g_strcanon(g_strdup(host), PUSH_NAME_CHARACTERS, '_');
    g_autofree char *url = g_strdup_printf(
        "%s?format=pprof&spyName=profd&name=%s%%7Bhost%%3D%s%%7D&from=%" PRId64 "&until=%" PRId64,
        server->endpoint, server->settings->text[PUSH_SERVICE], label, covered.since_ns / NS_PER_S,
        (covered.until_ns + NS_PER_S - 1) / NS_PER_S);
    curl_easy_setopt(server->curl, CURLOPT_URL, url);
    curl_easy_setopt(server->curl, CURLOPT_POSTFIELDS, pprof);
    curl_easy_setopt(server->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)size);
    g_string_truncate(server->body, 0);
    CURLcode code = curl_easy_perform(server->curl);
    return code == CURLE_OK ? read_answer(server, covered.since_ns) : explain_failure(server, code);
}
