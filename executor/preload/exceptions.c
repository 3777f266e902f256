// This file remembers where a C++ exception was thrown. One that reaches a `noexcept` function, or
// is caught and thrown again, has unwound the stack by the time that the program terminates.
//
// Reading the stack would slow down a target that throws for every bad input. While fuzzing, it is
// therefore done only once an exception has ended a run.
#include "forkserver/objects.h"
#include "forkserver/stack.h"
#include "preload/preload.h"

#include <dlfcn.h>

// This holds the functions of the C++ runtime that the throwing code is linked with.
struct cxx_runtime {
  void (*throw_exception)(void *object, void *type, void (*destroy)(void *object));
  void *(*current_type)(void);
  void (*terminate)(void);
};

static struct cxx_runtime linked_runtime;

static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
  struct cxx_runtime runtime;
  void *type;
  struct saved_stack stack;
} last_throw;

static bool look_up(void *library, struct cxx_runtime *runtime) {
  runtime->throw_exception = dlsym(library, "__cxa_throw");
  runtime->current_type = dlsym(library, "__cxa_current_exception_type");
  runtime->terminate = dlsym(library, "_ZSt9terminatev");
  dlerror();
  return runtime->throw_exception;
}

static bool look_up_if_loaded(const char *name, struct cxx_runtime *runtime) {
  void *library = *name ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  bool is_found = library && look_up(library, runtime);
  if (library)
    dlclose(library);
  return is_found;
}

// A C program gets a C++ runtime only with a plug-in, and it may be visible to that plug-in alone.
static __attribute__((noinline)) void find_runtime(uintptr_t caller, struct cxx_runtime *runtime) {
  struct object object;
  if (!(object_at(caller, &object) && look_up_if_loaded(object.name, runtime)) &&
      !look_up(RTLD_NEXT, runtime) && !look_up_if_loaded("libstdc++.so.6", runtime) &&
      !look_up_if_loaded("libc++abi.so.1", runtime))
    server_fail("cannot find the C++ runtime");
}

void exceptions_install(void) { look_up(RTLD_NEXT, &linked_runtime); }

// Every `throw` calls this. It notes the throw, and passes it on to the C++ runtime.
EXPORT void __cxa_throw(void *object, void *type, void (*destroy)(void *object)) {
  const struct server *server = active_server;
  last_throw.runtime = linked_runtime;
  if (!linked_runtime.throw_exception)
    find_runtime((uintptr_t)__builtin_return_address(0) - 1, &last_throw.runtime);
  last_throw.type = type;
  last_throw.stack.count = 0;
  if (server && (server->engine->faults.saves_throws || server->channel->setup.faults_only))
    stack_save(&last_throw.stack);
  last_throw.runtime.throw_exception(object, type, destroy);
}

bool exceptions_record_throw(struct server *server, const greg_t *registers) {
  const struct cxx_runtime *runtime = &last_throw.runtime;
  // The runtime's own code is called last, since a plug-in may have taken it away again.
  if (!runtime->terminate || !runtime->current_type ||
      !stack_has_function(registers, (uintptr_t)runtime->terminate) ||
      runtime->current_type() != last_throw.type)
    return false;
  server->engine->faults.saves_throws = true;
  if (last_throw.stack.count)
    stack_record_saved(server, &last_throw.stack);
  return last_throw.stack.count;
}
