// A sentence of eight keywords from one table, in a program with 10,000 other strings.
#include "puzzle.h"

#define TEN(X, p)                                                                                  \
  X(p "0"), X(p "1"), X(p "2"), X(p "3"), X(p "4"), X(p "5"), X(p "6"), X(p "7"), X(p "8"), X(p "9")
#define S1(p) p "0", p "1", p "2", p "3", p "4", p "5", p "6", p "7", p "8", p "9"
#define S2(p) TEN(S1, p)
#define S3(p) S2(p "a"), S2(p "b"), S2(p "c"), S2(p "d"), S2(p "e")
#define S4(p) S3(p "f"), S3(p "g"), S3(p "h"), S3(p "i"), S3(p "j")

const char *const noise[] = {S4("p"), S4("q"), S4("r"), S4("s")};
const char *const keywords[] = {"Alder", "Birch", "Cedar", "Elder",
                                "Hazel", "Larch", "Maple", "Rowan"};

BLIND bool has(const uint8_t *data, size_t size, size_t keyword) {
  for (size_t at = 0; at + 5 <= size; at++)
    if (memcmp(data + at, keywords[keyword], 5) == 0)
      return true;
  return false;
}

#define NEEDS(keyword) has(data, size, keyword) && step()

HARNESS {
  if (NEEDS(3) && NEEDS(0) && NEEDS(6) && NEEDS(1) && NEEDS(7) && NEEDS(4) && NEEDS(2) && NEEDS(5))
    abort();
  return 0;
}
