// Records why a run died: the signal, the stack, and what a sanitizer said.
#pragma once

#include "forkserver/server.h"

#include <stdbool.h>

// Installs the signal handlers, which children inherit.
void evidence_install(struct server *server);

void evidence_add_text(struct server *server, const char *text);

// For a run that is about to raise SIGABRT. If that need only be counted, records it.
bool evidence_is_familiar_abort(struct server *server);

// Whether dying of this signal means that the program went wrong.
bool evidence_is_crash_signal(int number);
