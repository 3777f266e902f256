// The answer is the name of a built-in function. It is looked up by a hash that comparisons give no
// hint of, and it is one among thousands of the program's strings.
#include "puzzle.h"

#define TEN(p) p "0", p "1", p "2", p "3", p "4", p "5", p "6", p "7", p "8", p "9"
#define HUNDRED(p)                                                                                 \
  TEN(p "a"), TEN(p "b"), TEN(p "c"), TEN(p "d"), TEN(p "e"), TEN(p "f"), TEN(p "g"), TEN(p "h"),  \
      TEN(p "i"), TEN(p "j")
#define THOUSAND(p)                                                                                \
  HUNDRED(p "k"), HUNDRED(p "l"), HUNDRED(p "m"), HUNDRED(p "n"), HUNDRED(p "o"), HUNDRED(p "p"),  \
      HUNDRED(p "q"), HUNDRED(p "r"), HUNDRED(p "s"), HUNDRED(p "t")
#define MANY(p) THOUSAND(p "u"), THOUSAND(p "v"), THOUSAND(p "w"), THOUSAND(p "x"), THOUSAND(p "y")

const char *const messages[] = {MANY("error "), MANY("warning "), MANY("note "), MANY("hint ")};

static unsigned called;
static void first(void) { called |= 1; }
static void second(void) { called |= 2; }
static void third(void) { called |= 4; }

static const struct {
  const char *name;
  void (*call)(void);
} builtins[] = {{"transpose", first}, {"eigenvalue", second}, {"determinant", third}};

BLIND unsigned find(const uint8_t *data, size_t size, const char *name) {
  for (size_t start = 0; start < size; start++) {
    size_t i = 0;
    while (name[i] && start + i < size && data[start + i] == (uint8_t)name[i])
      i++;
    if (!name[i])
      return 1;
  }
  return 0;
}

static volatile unsigned count = 3;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  called = 0;
  for (unsigned i = 0; i < count; i++)
    if (find(data, size, builtins[i].name))
      builtins[i].call();
  if (called == 7)
    abort();
  return 0;
}
