#include "forkserver/stack.h"

#include "forkserver/objects.h"

#include <unwind.h>

// Of the stack that was last recorded.
static uintptr_t biases[KRAKEN_MAX_OBJECTS];
static uintptr_t starts[KRAKEN_MAX_FRAMES]; // of each frame's function

struct walk {
  struct server *server;
  uint32_t handlers; // whose frames are still to be passed
};

static struct kraken_frame locate(struct kraken_evidence *evidence, uintptr_t address) {
  struct kraken_frame unknown = {.offset = address, .object = KRAKEN_NONE};
  struct object object;
  if (!object_at(address, &object))
    return unknown;
  uint32_t index = 0;
  while (index < evidence->object_count && biases[index] != object.bias)
    index++;
  if (index == KRAKEN_MAX_OBJECTS)
    return unknown;
  if (index == evidence->object_count) {
    biases[index] = object.bias;
    object_path(&object, evidence->objects[evidence->object_count++]);
  }
  return (struct kraken_frame){.offset = address - object.bias, .object = index};
}

// Stacks repeat a few functions, and the full search is long.
static bool is_instrumented(struct server *server, uintptr_t start) {
  struct faults *faults = &server->engine->faults;
  uint64_t *known = &faults->functions[hash_mix(1, start) % COUNT_OF(faults->functions)];
  if (*known >> 1 != start)
    *known = start << 1 | images_have_function(&server->images, start);
  return *known & 1;
}

// Our own preloaded libraries have names that start with a dot.
static bool may_be_instrumented(const char *path) {
  const char *name = path;
  for (const char *at = path; *at; at++)
    name = *at == '/' ? at + 1 : name;
  return *name != '.' && !bytes_equal(path, "/lib", 4) && !bytes_equal(path, "/usr/lib", 8);
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
  struct walk *walk = argument;
  struct kraken_evidence *evidence = &walk->server->engine->evidence;
  int interrupted = 0;
  uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
  walk->handlers -= walk->handlers && interrupted;
  if (walk->handlers)
    return _URC_NO_REASON;
  if (!address || evidence->frame_count >= KRAKEN_MAX_FRAMES)
    return _URC_END_OF_STACK;
  // A return address is one past its call.
  struct kraken_frame frame = locate(evidence, interrupted ? address : address - 1);
  uintptr_t start = _Unwind_GetRegionStart(context);
  if (frame.object != KRAKEN_NONE)
    frame.instrumented = walk->server->is_stranger
                             ? may_be_instrumented(evidence->objects[frame.object])
                             : is_instrumented(walk->server, start);
  starts[evidence->frame_count] = start;
  evidence->frames[evidence->frame_count++] = frame;
  return _URC_NO_REASON;
}

void stack_record(struct server *server, uint32_t handlers) {
  struct kraken_evidence *evidence = &server->engine->evidence;
  evidence->frame_count = evidence->object_count = evidence->loop_count = 0;
  evidence->is_guessed = server->is_stranger;
  struct walk walk = {server, handlers};
  _Unwind_Backtrace(add_frame, &walk);
}

static struct function function_of(const struct server *server, uint32_t frame) {
  bool instrumented = server->engine->evidence.frames[frame].instrumented;
  return instrumented ? images_function(&server->images, starts[frame]) : (struct function){0};
}

// A taken edge counts as taken once, so the run's path is kept, and a higher count means "again".
void stack_mark(struct server *server) {
  for (uint32_t i = 0; i < min_u32(server->engine->evidence.frame_count, KRAKEN_MAX_FRAMES); i++) {
    struct function function = function_of(server, i);
    for (uint32_t edge = 0; edge < function.edge_count; edge++)
      function.counters[edge] = function.counters[edge] > 0;
  }
}

static bool is_recursive(uint32_t frame) {
  for (uint32_t inner = 0; inner < frame; inner++)
    if (starts[inner] == starts[frame])
      return true;
  return false;
}

void stack_find_loop(struct server *server) {
  struct kraken_evidence *evidence = &server->engine->evidence;
  uint32_t caller = KRAKEN_NONE;
  for (uint32_t i = min_u32(evidence->frame_count, KRAKEN_MAX_FRAMES);
       i-- > 0 && !evidence->loop_count;) {
    struct function function = function_of(server, i);
    // It has been called again, by a loop that has no way out, and so no edge to count.
    if (function.edge_count && function.counters[0] > 1 && caller != KRAKEN_NONE &&
        !is_recursive(i)) {
      evidence->loop_frame = caller;
      evidence->loop[evidence->loop_count++] = evidence->frames[caller].offset;
      return;
    }
    evidence->loop_frame = i;
    for (uint32_t edge = 0; edge < function.edge_count; edge++)
      if (function.counters[edge] > 1 && evidence->loop_count < KRAKEN_MAX_LOOP)
        evidence->loop[evidence->loop_count++] =
            function.pcs[edge].address - biases[evidence->frames[i].object % KRAKEN_MAX_OBJECTS];
    caller = evidence->frames[i].instrumented ? i : caller;
  }
}
