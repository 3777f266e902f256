// A comparison counts as a checksum once patching its stored operand has made a changed input
// pass. This file makes those patches, and keeps each site's score.
#include "engine/checksums.h"

#include "engine/cmp_encode.h"

enum {
  // A site's checksum score rises when patching its operand makes it pass, and falls when that
  // fails.
  UNPROVEN = 1,
  SCORE_PER_SUCCESS = 16,
  MOST_CANDIDATES = 16,
  PROBES = 12,
  // Fixing an inner checksum breaks those around it, so n levels take 2^n - 1 patches.
  MOST_PATCHES = 32,
  MOST_MISSES = 3,
};

static const uint64_t probe_value = UINT64_MAX - 1; // stands for a value, in the count of tries

// A patch records where a checksum was written into the input, and what it replaced.
struct patch {
  uint32_t site;
  uint64_t stored; // the operand that was replaced
  struct checksum_place place;
};

// Either operand may be the stored one, and a common value may be in many places, so this guesses.
static bool make_patch(struct mutation *m, const struct comparison *c, struct checksum_place guess,
                       struct patch *patch) {
  for (uint32_t way = 0; way < 2 * ENCODINGS; way++) {
    struct substitution substitution;
    uint32_t side = way / ENCODINGS ^ guess.side;
    if (!substitution_encode(&substitution, c, side, way % ENCODINGS, 0) ||
        substitution.from_size < 2)
      continue;
    uint32_t at = substitution_find_around(&substitution, mutation_input(m), guess.at);
    *patch = (struct patch){c->site, operand_hash(c, side), {at, side}};
    if (at != NOWHERE)
      return substitution_apply(&substitution, m, at);
  }
  return false;
}

static bool missed(const struct cmp_trace *cmp_trace, const struct patch *patch) {
  const struct comparison *c = cmp_trace->failures.items;
  return cmp_trace->failures.count && c->site == patch->site &&
         operand_hash(c, patch->place.side) == patch->stored;
}

static void update_score(struct checksums *checksums, struct cmp_trace *cmp_trace,
                         const struct patch *patch, bool success) {
  uint8_t *score = &cmp_trace->checksum_score[site_index(patch->site)];
  if (success) {
    *score = (uint8_t)min_u32(UINT8_MAX, *score + SCORE_PER_SUCCESS);
    checksums->places[site_index(patch->site)] = patch->place;
    checksums->any_proven = true;
  } else if (*score > UNPROVEN && --*score == UNPROVEN) {
    *score = 0;
  }
}

// Getting back to the `original` proves nothing: a magic number can be fixed that way too.
static void fix_checksums(struct checksums *checksums, struct evaluator *evaluator,
                          struct mutation *m, struct bytes original) {
  struct cmp_trace *cmp_trace = evaluator->cmp_trace;
  struct patch patches[MOST_PATCHES];
  uint32_t count = 0, misses = 0;
  if (!evaluate_traced(evaluator, mutation_input(m), TRACE_CHECKSUMS) || !cmp_trace->failures.count)
    return;
  uint32_t passes = cmp_trace->passes;
  while (cmp_trace->failures.count && count < MOST_PATCHES && misses <= MOST_MISSES &&
         !must_stop(evaluator->dispatcher)) {
    const struct comparison *failure = cmp_trace->failures.items;
    struct checksum_place guess = checksums->places[site_index(failure->site)];
    if (misses)
      guess = (struct checksum_place){rng_below(m->rng, m->size), rng_below(m->rng, 2)};
    struct bytes backup = {checksums->backup, m->size};
    bytes_move(checksums->backup, m->data, m->size);
    if (!make_patch(m, failure, guess, &patches[count]))
      break;
    if (!evaluate_traced(evaluator, mutation_input(m), TRACE_CHECKSUMS))
      return;
    if (missed(cmp_trace, &patches[count])) {
      update_score(checksums, cmp_trace, &patches[count], false);
      mutation_reset(m, backup);
      misses++;
      if (must_stop(evaluator->dispatcher) || !evaluate_traced(evaluator, backup, TRACE_CHECKSUMS))
        return;
    } else {
      count++;
    }
  }
  bool success = !cmp_trace->failures.count && cmp_trace->passes > passes &&
                 !(m->size == original.size && bytes_equal(m->data, original.data, m->size));
  while (count)
    update_score(checksums, cmp_trace, &patches[--count], success);
}

void checksums_fix_and_evaluate(struct checksums *checksums, struct evaluator *evaluator,
                                struct mutation *m) {
  fix_checksums(checksums, evaluator, m, (struct bytes){0});
}

// A checksum's site sees nothing but equal operands in a good input, and they are in that input.
static bool is_candidate(const struct cmp_trace *cmp_trace, const struct comparison *c,
                         struct bytes input) {
  struct substitution substitution;
  if (cmp_trace->sites[site_index(c->site)].unequal)
    return false;
  for (uint32_t encoding = 0; encoding < ENCODINGS; encoding++)
    if (substitution_encode(&substitution, c, 0, encoding, 0) && substitution.from_size >= 2 &&
        substitution_find(&substitution, input, 0) != NOWHERE)
      return true;
  return false;
}

bool checksums_detect(struct checksums *checksums, struct evaluator *evaluator, struct mutation *m,
                      struct bytes input) {
  struct cmp_trace *cmp_trace = evaluator->cmp_trace;
  uint32_t candidates[MOST_CANDIDATES], count = 0;
  bool has_checksum = false;
  for (uint32_t i = 0; i < cmp_trace->log.count && count < MOST_CANDIDATES; i++) {
    const struct comparison *c = &cmp_trace->log.items[i];
    if (!is_two_sided(c) || !came_out_equal(c))
      continue;
    uint8_t *score = &cmp_trace->checksum_score[site_index(c->site)];
    uint8_t *tries = &cmp_trace->tries[cmp_target_index(c->site, probe_value)];
    has_checksum |= *score > UNPROVEN;
    if (!*score && is_due(*tries, m->rng) && is_candidate(cmp_trace, c, input)) {
      *score = UNPROVEN;
      count_try(tries, 1);
      candidates[count++] = site_index(c->site);
    }
  }
  for (int probe = 0; count && input.size && probe < PROBES && !must_stop(evaluator->dispatcher);
       probe++) {
    mutation_reset(m, input);
    m->data[rng_below(m->rng, m->size)] ^= 1U << rng_below(m->rng, 8);
    fix_checksums(checksums, evaluator, m, input);
  }
  while (count) {
    uint8_t *score = &cmp_trace->checksum_score[candidates[--count]];
    has_checksum |= *score > UNPROVEN;
    *score = *score > UNPROVEN ? *score : 0;
  }
  return has_checksum;
}
