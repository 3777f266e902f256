// This file records Python's frames: those of an uncaught exception, and those under a crash or a
// hang. Such a frame has a source file for its object, and a line for its offset.
#include "forkserver/crash_handler.h"
#include "forkserver/kernel.h"
#include "forkserver/objects.h"
#include "forkserver/stack.h"
#include "python/python.h"

#include <dlfcn.h>

static uint64_t printed_names[KRAKEN_MAX_MODULES]; // a hash for each of the channel's modules
static struct {
  int descriptor, signal;
  char interpreter_path[KRAKEN_PATH_BYTES];
} dump;

void python_note_name(const struct kraken_module *module, const char *printed_path) {
  struct bytes name = bytes_of_string(printed_path);
  printed_names[module - attached_server()->channel->modules] = bytes_hash(name.data, name.size);
}

// ---- Uncaught exceptions ----

// This adds a frame to the exception that is being recorded. The innermost comes first.
EXPORT void kraken_python_add_frame(const char *path, uint32_t line, bool is_instrumented) {
  stack_add_source_frame(attached_server(), bytes_of_string(path), line, is_instrumented);
}

// This makes the run a crash. It returns whether the exception's traceback is wanted.
EXPORT bool kraken_python_raise(const char *type) {
  struct engine *engine = attached_server()->engine;
  struct bytes name = bytes_of_string(type);
  engine->crash.exception = bytes_hash(name.data, name.size) | 1;
  engine->crash.info.signal = SIGABRT;
  engine->crash.info.address = engine->crash.info.is_guessed = 0;
  return !faults_is_known_crash(&engine->faults);
}

// This adds to the report of the exception.
EXPORT void kraken_python_report(const char *text) {
  crash_handler_add_text(attached_server(), text);
}

// ---- Crashes and hangs ----

// The interpreter's own frames say nothing, unless instrumented code has called them.
static void drop_interpreter_frames(struct kraken_crash_info *info) {
  struct bytes path = bytes_of_string(dump.interpreter_path);
  uint32_t count = min_u32(info->frame_count, KRAKEN_MAX_FRAMES), kept = 0;
  for (uint32_t i = 0; i < count; i++)
    kept = info->frames[i].instrumented ? i + 1 : kept;
  while (kept < count && info->frames[kept].object < KRAKEN_MAX_OBJECTS &&
         !bytes_equal(info->objects[info->frames[kept].object], path.data, path.size + 1))
    kept++;
  info->frame_count = kept;
}

// A frame is printed as `  File "PATH", line NUMBER in FUNCTION`.
static void add_printed_frame(struct server *server, struct bytes line) {
  struct bytes before = bytes_of_string("  File \""), after = bytes_of_string("\", line ");
  uint32_t end = before.size, number = 0;
  while (end + after.size < line.size && !bytes_equal(line.data + end, after.data, after.size))
    end++;
  if (end + after.size >= line.size || line.data[before.size] != '/')
    return;
  for (uint32_t at = end + after.size; at < line.size && line.data[at] - (uint32_t)'0' < 10; at++)
    number = number * 10 + (line.data[at] - '0');
  struct bytes path = {line.data + before.size, end - before.size};
  uint64_t hash = bytes_hash(path.data, path.size);
  uint32_t row = 0;
  while (row < KRAKEN_MAX_MODULES && printed_names[row] != hash)
    row++;
  if (row < KRAKEN_MAX_MODULES)
    path = bytes_of_string(server->channel->modules[row].path);
  stack_add_source_frame(server, path, number, row < KRAKEN_MAX_MODULES);
}

// This runs in a signal handler, where only faulthandler can safely read Python's stack.
static void add_python_frames(struct server *server) {
  static uint8_t text[1 << 16];
  drop_interpreter_frames(&server->engine->crash.info);
  KERNEL(ftruncate, dump.descriptor, 0);
  KERNEL(lseek, dump.descriptor, 0, SEEK_SET);
  KERNEL(tgkill, KERNEL(getpid, 0), KERNEL(gettid, 0), dump.signal);
  long size = KERNEL(pread64, dump.descriptor, text, sizeof text, 0);
  for (uint32_t start = 0, end = 0; end < size; end++) {
    if (text[end] == '\n') {
      add_printed_frame(server, (struct bytes){text + start, end - start});
      start = end + 1;
    }
  }
}

void kraken_python_watch_stack(int descriptor, int signal) {
  dump.descriptor = descriptor, dump.signal = signal;
  struct object interpreter;
  if (object_at((uintptr_t)dlsym(RTLD_DEFAULT, "PyEval_EvalCode"), &interpreter))
    object_path(&interpreter, dump.interpreter_path);
  attached_server()->add_interpreted_frames = add_python_frames;
}
