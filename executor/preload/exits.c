// This file notices when the program exits: from its handler for a crash, or from inside a harness.
#include "forkserver/crash_handler.h"
#include "forkserver/kernel.h"
#include "preload/preload.h"

static void note_exit(void) {
  if (active_server) {
    crash_handler_note_exit();
    crash_handler_note_harness_exit(active_server);
  }
}

// This notes where the program exits, and then exits as usual.
EXPORT void exit(int status) {
  note_exit();
  libc()->exit(status);
  __builtin_unreachable();
}

// This does the same for quick_exit().
EXPORT void quick_exit(int status) {
  note_exit();
  libc()->quick_exit(status);
  __builtin_unreachable();
}

// This notes the exit, and makes the system call through libc, so that the rewind runner sees it.
EXPORT void _exit(int status) {
  note_exit();
  for (;;)
    syscall(SYS_exit_group, status);
}

// This is the C standard's name for _exit().
EXPORT void _Exit(int status) { _exit(status); }

// A program that returns from main() passes through here, after its own destructors.
__attribute__((destructor)) static void note_return(void) {
  struct server *server = active_server;
  if (!server)
    return;
  crash_handler_note_exit();
  images_flush(&server->images);
  if (server->channel->setup.leaks && server->channel->setup.sanitizers & KRAKEN_SANITIZER_LEAK &&
      server_is_run_process(server))
    server->channel->watch.setting_up = true; // the search for leaks comes next
}
