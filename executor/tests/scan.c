// The AVX2 scan and the portable one give the same results.
#include "engine/scan.h"
#include "check.h"
#include "engine/random.h"

enum { LINES = 8, EDGES = LINES * SCAN_LINE };

// This holds what one scan found.
struct result {
  uint32_t count;
  uint64_t hits;
  uint32_t features[EDGES];
};

static _Alignas(SCAN_LINE) uint8_t pattern[EDGES], known[EDGES];

static struct result run(scanner *scan_with) {
  _Alignas(SCAN_LINE) uint8_t counters[EDGES];
  uint32_t lines[LINES];
  for (uint32_t i = 0; i < LINES; i++)
    lines[i] = i * SCAN_LINE;
  memcpy(counters, pattern, EDGES);
  struct result result = {0};
  struct scan scan = {.counters = counters,
                      .known = known,
                      .lines = lines,
                      .line_count = LINES,
                      .features = result.features};
  result.count = scan_with(&scan);
  result.hits = scan.hits;
  for (uint32_t i = 0; i < EDGES; i++)
    CHECK(counters[i] == 0);
  return result;
}

static void check_buckets(scanner *scan_with) {
  static const unsigned firsts[] = {1, 2, 3, 4, 8, 16, 32, 128, 256};
  for (unsigned count = 0; count < 256; count++)
    pattern[count] = (uint8_t)count;
  struct result result = run(scan_with);
  CHECK(result.count == 255 && result.hits == 255 * 256 / 2);
  for (unsigned bucket = 0; bucket < 8; bucket++)
    for (unsigned count = firsts[bucket]; count < firsts[bucket + 1]; count++)
      CHECK(result.features[count - 1] == (count << 3 | bucket));
}

int main(void) {
  check_buckets(scan_portable);
  check_buckets(scan_fastest());
  struct rng rng = {1};
  for (uint32_t round = 0; round < 5000; round++) {
    for (uint32_t i = 0; i < EDGES; i++) {
      pattern[i] = rng_one_in(&rng, 1U << round % 10) ? (uint8_t)rng_next(&rng) : 0;
      known[i] = round % 3 ? (uint8_t)rng_next(&rng) : UINT8_MAX;
    }
    struct result slow = run(scan_portable), fast = run(scan_fastest());
    CHECK(slow.count == fast.count && slow.hits == fast.hits);
    CHECK(memcmp(slow.features, fast.features, slow.count * sizeof(uint32_t)) == 0);
  }
}
