/* The thread that publishes ended windows and incidents, and enforces retention. */
#pragma once

#include "store/incidents.h"

struct publisher;

/* Borrows the directory, the catalog and the incidents. */
struct publisher *publisher_start(const struct directory *directory, struct catalog *catalog,
                                  struct incidents *incidents,
                                  const struct store_settings *settings);
/* Waits for one last round. False if that hangs: then it still uses what it borrowed. */
bool publisher_stop(struct publisher *publisher);

void publisher_configure(struct publisher *publisher, const struct store_settings *settings);
void publisher_wake(struct publisher *publisher);

/* Fills in retain_bytes and, if there is none yet and the last round failed, problem. */
void publisher_status(struct publisher *publisher, struct store_status *status);
