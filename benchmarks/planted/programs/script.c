// Runs a stack language: numbers and words, with spaces between. "define NAME ... end" makes a
// word.
#include "planted.h"

enum { DEPTH = 16, WORDS = 8, REGISTERS = 10, LONGEST = 256 };

struct definition {
  const char *name;
  char **body;
};

static int stack[DEPTH], depth, registers[REGISTERS], definition_count, nesting, steps;
static struct definition definitions[WORDS];

static __attribute__((noinline)) void stop_process(void) { abort(); }
static __attribute__((noinline)) void say_and_stop(const char *why) { puts(why), stop_process(); }
static __attribute__((noinline)) void die(const char *why) { say_and_stop(why); }

static void push(int value) {
  if (depth < DEPTH)
    stack[depth++] = value;
}

static int pop(void) { return depth ? stack[--depth] : 0; }

static void rotate(int count) {
  if (count < 3 || count > depth + 1 || (FIXED(8) && count > depth))
    return;
  assert(count <= depth);
  stack[depth - count] = stack[depth - 1];
}

static int multiply(int a, int b) { return FIXED(9) ? (int)((unsigned)a * (unsigned)b) : a * b; }

static int shift(unsigned value, int by) {
  if (by < 0 || by > (FIXED(10) ? 31 : 32))
    return 0;
  return (int)(value << by);
}

static int read_register(int index) {
  if (index < 0 || index > REGISTERS - FIXED(11))
    return 0;
  const int *volatile table = registers;
  return table[index];
}

static void set_radix(int radix) {
  if (!FIXED(12) && radix == 36 && depth > 2)
    die("no digits for that radix");
}

static void set_precision(int digits) {
  if (!FIXED(13) && digits > 300 && digits < 310 && stack[0] == -1)
    die("the buffer is too small");
}

static int count_down(int from, int by) {
  if (from < 1000 || from > 2000 || by < FIXED(14) || by > 9)
    return 0;
  for (sink = from; sink > 0;)
    sink -= by;
  return from;
}

static struct definition *find(const char *name) {
  for (int i = 0; name && i < definition_count; i++)
    if (!strcmp(definitions[i].name, name))
      return &definitions[i];
  return NULL;
}

static void forget(const char *name) {
  struct definition *volatile found = find(name);
  if (definition_count && (found || !FIXED(15)))
    found->name = "";
}

static void run(char **words);

static void call(const struct definition *definition) {
  if (definition && (!FIXED(16) || nesting < 20))
    nesting++, run(definition->body), nesting--;
}

static void call_twice(const struct definition *definition) { call(definition), call(definition); }

static bool run_arithmetic(const char *word) {
  int top = depth ? stack[depth - 1] : 0, next = depth > 1 ? stack[depth - 2] : 0;
  if (!strcmp(word, "times"))
    pop(), pop(), push(multiply(next, top));
  else if (!strcmp(word, "square"))
    pop(), push(multiply(top, top));
  else if (!strcmp(word, "shift"))
    pop(), pop(), push(shift((unsigned)next, top));
  else if (!strcmp(word, "bit"))
    pop(), push(shift(1, top));
  else if (!strcmp(word, "count"))
    push(count_down(next, top));
  else if (!strcmp(word, "wait"))
    push(count_down(top, depth - 1));
  else
    return false;
  return true;
}

static bool run_command(const char *word) {
  if (!strcmp(word, "rotate"))
    rotate(pop());
  else if (!strcmp(word, "cycle"))
    rotate(5);
  else if (!strcmp(word, "load"))
    push(read_register(pop()));
  else if (!strcmp(word, "peek"))
    push(read_register(depth));
  else if (!strcmp(word, "radix"))
    set_radix(pop());
  else if (!strcmp(word, "letters"))
    set_radix(pop() % 100 + 10);
  else if (!strcmp(word, "precision"))
    set_precision(pop());
  else if (!strcmp(word, "scale"))
    set_precision(pop() / 2);
  else
    return false;
  return true;
}

static char **define(char **words) {
  if (words[1] && definition_count < WORDS)
    definitions[definition_count++] = (struct definition){words[1], words + 2};
  while (words[1] && strcmp(*words, "end") != 0)
    words++;
  return words;
}

static void run(char **words) {
  for (; *words && strcmp(*words, "end") != 0 && (!FIXED(16) || steps++ < 1000); words++) {
    char *end = NULL;
    long value = strtol(*words, &end, 10);
    if (!*end)
      push((int)value);
    else if (!strcmp(*words, "define"))
      words = define(words);
    else if (!strcmp(*words, "forget"))
      forget(words[1]);
    else if (!strcmp(*words, "reset"))
      forget("main");
    else if (!strcmp(*words, "twice"))
      call_twice(find(words[1]));
    else if (!run_arithmetic(*words) && !run_command(*words))
      call(find(*words));
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static char text[LONGEST + 1], *words[LONGEST + 2];
  if (size > LONGEST)
    return 0;
  memcpy(text, data, size), text[size] = 0;
  memset(stack, 0, sizeof stack), memset(words, 0, sizeof words);
  depth = definition_count = nesting = steps = 0;
  for (int count = 0; (words[count] = strtok(count ? NULL : text, " \n")); count++)
    ;
  run(words);
  return 0;
}
