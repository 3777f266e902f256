// This file has the two functions that instrumented Python code calls. They are built-in functions,
// because a call through ctypes would take twenty times as long.
#include "python/python.h"

#include <dlfcn.h>

// These are from Python's stable ABI.
typedef struct python_object python_object;
enum { TAKES_ONE_ARGUMENT = 0x8, TAKES_AN_ARRAY = 0x80 };
struct method {
  const char *name;
  void *function;
  int flags;
  const char *help;
};
static struct {
  long (*as_long)(python_object *number);
  void (*keep)(python_object *object);
  void (*release)(python_object *object);
  python_object *(*call)(python_object *function, ...);
} python;

// Beyond this many in a run, a site's comparisons are sampled, since each is handled in Python.
enum { COMPARISONS_PER_SITE = 8 };

static struct server *server;
static uint8_t *counters; // or null, while nothing is counted
static struct { uint32_t stamp, count; } sites[1 << 16];

void kraken_python_set_counting(bool is_on) {
  counters = is_on ? server->engine->coverage.counters : NULL;
  server->channel->watch.setting_up = !is_on && server->is_in_run;
}

// The argument is one more than the edge's number, so that the result is true. A counter stops at
// its highest value, or else a statement that has run 256 times would count as not run.
static python_object *count(python_object *unused, python_object *edge) {
  unsigned long index = (unsigned long)python.as_long(edge) - 1;
  if (counters && index < KRAKEN_MAX_EDGES)
    counters[index] += counters[index] < UINT8_MAX;
  python.keep(edge);
  return edge;
}

// The two operands of a comparison have the numbers 2n and 2n + 1, and get the same answers.
static bool is_sampled(uint32_t operand) {
  uint32_t stamp = server->engine->cmp_trace.stamp;
  __auto_type site = &sites[operand % COUNT_OF(sites)];
  site->count = site->stamp == stamp ? site->count + 1 : 1;
  site->stamp = stamp;
  uint64_t chance = hash_mix(hash_mix(stamp, operand / 2), site->count) >> 32;
  return chance % site->count < COMPARISONS_PER_SITE;
}

// The arguments are an operand of a comparison and its number. A traced run passes them on.
static python_object *watch(python_object *trace, python_object *const *arguments, long given) {
  if (server->images.is_tracing && counters && is_sampled((uint32_t)python.as_long(arguments[1]))) {
    python_object *result = python.call(trace, arguments[0], arguments[1], NULL);
    if (!result)
      return NULL;
    python.release(result);
  }
  python.keep(arguments[0]);
  return arguments[0];
}

// This returns the probe for edges, or else the one that passes operands to `trace`.
EXPORT python_object *kraken_python_make_probe(python_object *trace) {
  static struct method counting = {"count", count, TAKES_ONE_ARGUMENT, NULL};
  static struct method watching = {"watch", watch, TAKES_AN_ARRAY, NULL};
  server = attached_server();
  python.as_long = dlsym(RTLD_DEFAULT, "PyLong_AsLong");
  python.keep = dlsym(RTLD_DEFAULT, "Py_IncRef");
  python.release = dlsym(RTLD_DEFAULT, "Py_DecRef");
  python.call = dlsym(RTLD_DEFAULT, "PyObject_CallFunctionObjArgs");
  python_object *(*make)(struct method *, python_object *, python_object *) =
      dlsym(RTLD_DEFAULT, "PyCFunction_NewEx");
  return make(trace ? &watching : &counting, trace, NULL);
}
