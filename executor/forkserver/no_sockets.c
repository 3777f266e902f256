// This file stands in for the emulation of sockets, in the engine for targets that are not servers.
#include "forkserver/server.h"

__attribute__((weak)) const struct socket_hooks *socket_hooks(void) { return NULL; }
