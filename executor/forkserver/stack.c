// This file unwinds stacks, and finds the loop that a hang is stuck in.
#include "forkserver/stack.h"

#include "forkserver/objects.h"
#include "forkserver/stack_scan.h"

#include <unwind.h>

// This calls `visit` for each frame of the interrupted code. It is defined in unwind_from.S.
void unwind_from(const greg_t *registers, _Unwind_Trace_Fn visit, void *argument);

// These describe the stack that was last recorded.
static uintptr_t biases[KRAKEN_MAX_OBJECTS];
static uintptr_t starts[KRAKEN_MAX_FRAMES]; // of each frame's function

// This is where __builtin_longjmp goes, while this thread reads a stack.
static _Thread_local __attribute__((tls_model("initial-exec"))) void **escape;

// A walk goes through the frames of one stack, from the innermost outwards.
struct walk {
  bool (*visit)(struct walk *walk, uintptr_t start); // returns whether to go on
  struct server *server;
  uintptr_t wanted;                 // the start of a function to look for
  uintptr_t address, stack_pointer; // of the last frame that was visited
};

static struct kraken_frame locate(struct kraken_crash_info *info, uintptr_t address) {
  struct kraken_frame unknown = {.offset = address, .object = KRAKEN_NONE};
  struct object object;
  if (!object_at(address, &object))
    return unknown;
  uint32_t index = 0;
  while (index < info->object_count && biases[index] != object.bias)
    index++;
  if (index == KRAKEN_MAX_OBJECTS)
    return unknown;
  if (index == info->object_count) {
    biases[index] = object.bias;
    object_path(&object, info->objects[info->object_count++]);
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

static bool add_frame(struct walk *walk, uintptr_t start) {
  struct kraken_crash_info *info = &walk->server->engine->crash.info;
  struct kraken_frame frame = locate(info, walk->address);
  if (frame.object != KRAKEN_NONE)
    frame.instrumented = walk->server->is_foreign_binary
                             ? object_may_be_users(info->objects[frame.object])
                             : is_instrumented(walk->server, start);
  starts[info->frame_count] = start;
  info->frames[info->frame_count++] = frame;
  return info->frame_count < KRAKEN_MAX_FRAMES;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument) {
  struct walk *walk = argument;
  int interrupted = 0;
  uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
  if (!walk->stack_pointer && !interrupted) // this is unwind_from's own frame
    return _URC_NO_REASON;
  if (!address)
    return _URC_END_OF_STACK;
  walk->address = interrupted ? address : address - 1; // a return address is one past its call
  walk->stack_pointer = _Unwind_GetCFA(context);
  return walk->visit(walk, _Unwind_GetRegionStart(context)) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static __attribute__((noinline)) void unwind(const greg_t *registers, struct walk *walk) {
  void *place[5], **outer = escape;
  if (!__builtin_setjmp(place)) {
    escape = place;
    unwind_from(registers, visit_frame, walk);
  }
  escape = outer;
}

void stack_abandon_if_reading(void) {
  if (escape)
    __builtin_longjmp(escape, 1);
}

// This returns 0 if no unwind table covers the address.
static uintptr_t start_by_table(uintptr_t address) {
  return (uintptr_t)_Unwind_FindEnclosingFunction((void *)(address + 1));
}

static uintptr_t guess_start(const struct server *server, uintptr_t address) {
  uintptr_t start = start_by_table(address);
  if (start)
    return start;
  struct object here, there;
  start = images_function_before(&server->images, address);
  return object_at(address, &here) && object_at(start, &there) && here.bias == there.bias ? start
                                                                                          : 0;
}

// The last frame is in code without unwind tables, so the unwinder could not even name it rightly.
static void search_for_callers(struct walk *walk) {
  struct stack_scan scan;
  stack_scan_begin(&scan, walk->stack_pointer);
  walk->server->engine->crash.info.frame_count--;
  for (;;) {
    uintptr_t start = guess_start(walk->server, walk->address);
    // A function without coverage, such as one that only aborts, is taken for the one before it.
    struct code_range entry = {start, walk->address};
    if (!add_frame(walk, start) || !(walk->address = stack_scan_next(&scan, entry)))
      return;
    walk->address--;
  }
}

static struct walk begin_recording(struct server *server) {
  struct kraken_crash_info *info = &server->engine->crash.info;
  info->frame_count = info->object_count = info->loop_count = 0;
  info->is_guessed = server->is_foreign_binary;
  return (struct walk){.visit = add_frame, .server = server};
}

void stack_record(struct server *server, const greg_t *registers) {
  const struct kraken_crash_info *info = &server->engine->crash.info;
  struct walk walk = begin_recording(server);
  unwind(registers, &walk);
  uint32_t count = info->frame_count;
  if (count && info->frames[count - 1].object != KRAKEN_NONE && !start_by_table(walk.address))
    search_for_callers(&walk);
  if (server->add_interpreted_frames)
    server->add_interpreted_frames(server);
}

void stack_add_source_frame(struct server *server, struct bytes path, uint32_t line,
                            bool is_instrumented) {
  struct kraken_crash_info *info = &server->engine->crash.info;
  uint64_t hash = bytes_hash(path.data, path.size); // This stands in for the object's bias.
  uint32_t index = 0;
  while (index < info->object_count && biases[index] != hash)
    index++;
  if (index >= KRAKEN_MAX_OBJECTS || info->frame_count >= KRAKEN_MAX_FRAMES ||
      path.size >= KRAKEN_PATH_BYTES)
    return;
  if (index == info->object_count) {
    biases[info->object_count++] = hash;
    bytes_move(info->objects[index], path.data, path.size);
    info->objects[index][path.size] = 0;
  }
  starts[info->frame_count] = 0;
  info->frames[info->frame_count++] = (struct kraken_frame){line, index, is_instrumented};
}

static _Unwind_Reason_Code save_frame(struct _Unwind_Context *context, void *argument) {
  struct saved_stack *stack = argument;
  uintptr_t address = _Unwind_GetIP(context);
  if (address)
    stack->addresses[stack->count++] = address - 1;
  return stack->count < COUNT_OF(stack->addresses) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void stack_save(struct saved_stack *stack) {
  stack->count = 0;
  _Unwind_Backtrace(save_frame, stack);
}

void stack_record_saved(struct server *server, const struct saved_stack *stack) {
  struct walk walk = begin_recording(server);
  for (uint32_t i = 0; i < min_u32(stack->count, COUNT_OF(stack->addresses)); i++) {
    walk.address = stack->addresses[i];
    add_frame(&walk, start_by_table(walk.address));
  }
}

static bool look_for_function(struct walk *walk, uintptr_t start) {
  walk->wanted = start == walk->wanted ? 0 : walk->wanted;
  return walk->wanted;
}

bool stack_has_function(const greg_t *registers, uintptr_t start) {
  struct walk walk = {.visit = look_for_function, .wanted = start};
  unwind(registers, &walk);
  return !walk.wanted;
}

static struct function function_of(const struct server *server, uint32_t frame) {
  bool instrumented = server->engine->crash.info.frames[frame].instrumented;
  return instrumented ? images_function(&server->images, starts[frame]) : (struct function){0};
}

// A taken edge counts as taken once, so the run's path is kept, and a higher count means "again".
void stack_mark(struct server *server) {
  for (uint32_t i = 0; i < min_u32(server->engine->crash.info.frame_count, KRAKEN_MAX_FRAMES);
       i++) {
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
  struct kraken_crash_info *info = &server->engine->crash.info;
  uint32_t caller = KRAKEN_NONE;
  for (uint32_t i = min_u32(info->frame_count, KRAKEN_MAX_FRAMES); i-- > 0 && !info->loop_count;) {
    struct function function = function_of(server, i);
    // It has been called again, by a loop that has no way out, and so no edge to count.
    if (function.edge_count && function.counters[0] > 1 && caller != KRAKEN_NONE &&
        !is_recursive(i)) {
      info->loop_frame = caller;
      info->loop[info->loop_count++] = info->frames[caller].offset;
      return;
    }
    info->loop_frame = i;
    for (uint32_t edge = 0; edge < function.edge_count; edge++)
      if (function.counters[edge] > 1 && info->loop_count < KRAKEN_MAX_LOOP)
        info->loop[info->loop_count++] =
            function.pcs[edge].address - biases[info->frames[i].object % KRAKEN_MAX_OBJECTS];
    caller = info->frames[i].instrumented ? i : caller;
  }
}
