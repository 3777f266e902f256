// This file scans the counters, with AVX2 where the processor has it.
#include "engine/scan.h"

#include <immintrin.h>

typedef uint64_t word __attribute__((may_alias));

static uint32_t scan_word(struct scan *scan, uint32_t first, uint32_t found) {
  for (uint32_t edge = first; edge < first + sizeof(word); edge++) {
    uint8_t count = scan->counters[edge];
    if (!count)
      continue;
    uint32_t feature = edge << 3 | bucket_of(count);
    if (!(scan->known[edge] & feature_bit(feature)))
      scan->features[found++] = feature;
    scan->hits += count;
    scan->counters[edge] = 0;
  }
  return found;
}

uint32_t scan_portable(struct scan *scan) {
  uint32_t found = 0;
  scan->hits = 0;
  for (uint32_t i = 0; i < scan->line_count; i++)
    for (uint32_t edge = scan->lines[i]; edge < scan->lines[i] + SCAN_LINE; edge += sizeof(word))
      if (*(const word *)(scan->counters + edge))
        found = scan_word(scan, edge, found);
  return found;
}

// This looks up each count's bucket bit by its two nibbles. The high nibble's bit is always the
// larger.
__attribute__((target("avx2"))) static inline __m256i bucket_bits(__m256i counts) {
  const __m256i by_low = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 2, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16, 16, 16, 16));
  const __m256i by_high = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 32, 64, 64, 64, 64, 64, 64, -128, -128, -128, -128, -128, -128, -128, -128));
  __m256i high = _mm256_and_si256(_mm256_srli_epi16(counts, 4), _mm256_set1_epi8(15));
  return _mm256_max_epu8(_mm256_shuffle_epi8(by_low, counts), _mm256_shuffle_epi8(by_high, high));
}

__attribute__((target("avx2"))) static inline uint32_t
list_features(uint32_t *features, uint32_t found, uint32_t first, __m256i new_bits) {
  uint8_t bits[sizeof new_bits];
  _mm256_storeu_si256((__m256i *)bits, new_bits);
  uint32_t mask =
      ~(uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(new_bits, _mm256_setzero_si256()));
  for (; mask; mask &= mask - 1) {
    uint32_t i = (uint32_t)__builtin_ctz(mask);
    features[found++] = (first + i) << 3 | (uint32_t)__builtin_ctz(bits[i]);
  }
  return found;
}

__attribute__((target("avx2"))) uint32_t scan_avx2(struct scan *scan) {
  const struct scan s = *scan; // stores through `counters` could otherwise alias every field
  const __m256i zero = _mm256_setzero_si256();
  __m256i hits = zero;
  uint32_t found = 0;
  for (uint32_t i = 0; i < s.line_count; i++) {
    uint32_t first = s.lines[i];
    __m256i *line = (__m256i *)(s.counters + first);
    __m256i low = line[0], high = line[1], any = _mm256_or_si256(low, high);
    if (_mm256_testz_si256(any, any))
      continue;
    line[0] = line[1] = zero;
    hits = _mm256_add_epi64(hits, _mm256_sad_epu8(low, zero));
    hits = _mm256_add_epi64(hits, _mm256_sad_epu8(high, zero));
    const __m256i *known = (const __m256i *)(s.known + first);
    low = _mm256_andnot_si256(known[0], bucket_bits(low));
    high = _mm256_andnot_si256(known[1], bucket_bits(high));
    any = _mm256_or_si256(low, high);
    if (__builtin_expect(!_mm256_testz_si256(any, any), 0)) {
      found = list_features(s.features, found, first, low);
      found = list_features(s.features, found, first + sizeof low, high);
    }
  }
  scan->hits = (uint64_t)(hits[0] + hits[1] + hits[2] + hits[3]);
  return found;
}

scanner *scan_fastest(void) {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") ? scan_avx2 : scan_portable;
}
