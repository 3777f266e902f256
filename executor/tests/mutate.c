// Each mutator reaches what it is for, and stays within its buffer.
#include "engine/mutate.h"
#include "check.h"

#include <sys/mman.h>

#define ROW(name, techniques) mutate_##name,
static mutator *const mutators[] = {MUTATORS(ROW)};

// Each example is an input, and an output that the mutator must reach from it.
static const struct {
  mutator *mutate;
  const char *from, *to;
} examples[] = {
    {mutate_flip_bit, "abc", "aBc"},
    {mutate_set_byte, "abc",
     "a\xfe"
     "c"},
    {mutate_set_boundary, "abc", "a\x7f\xff"},
    {mutate_add_to_integer, "a\xff", "b\x01"},
    {mutate_insert_byte, "abc", "abc!"},
    {mutate_insert_run, "abc", "abbbbbc"},
    {mutate_erase_block, "abcd", "ad"},
    {mutate_clone_block, "abcd", "ababcdcd"},
    {mutate_copy_block, "abcd", "cdcd"},
    {mutate_repeat_block, "a[bc", "a[b[b[b[b[bc"},
    {mutate_insert_token, "ab", "aTOKb"},
    {mutate_overwrite_token, "abcd", "aTOK"},
    {mutate_splice_insert, "ab", "aonob"},
    {mutate_splice_overwrite, "abcd", "anod"},
    {mutate_splice_tail, "abcd", "ab;z;"},
    {mutate_resize_field, "\4\3abc", "\3\2ac"},
    {mutate_replace_operand, "n=0012;", "n=4660;"},
    {mutate_replace_operand, "a KEY b", "a secret b"},
    {mutate_insert_operand, "ab",
     "a\x12\x34"
     "b"},
    {mutate_word_to_token, "a long b", "a TOK b"},
    {mutate_add_token_word, "a b", "a TOK b"},
    {mutate_splice_word, "x=old;", "x=donor;"},
    {mutate_reuse_word, "one=two", "one=one"},
    {mutate_quote_long_token, "x y", "x quoted y"},
    {mutate_set_symbol, "a+b", "a<<b"},
    {mutate_set_number, "x[12]", "x[255]"},
    {mutate_erase_lexemes, "one, two, three", "one, three"},
    {mutate_splice_lexemes, "x", "x donor(y"},
    {mutate_splice_between, "f(x,w)", "f(y,w)"},
    {mutate_splice_line, "a;b;", "a;z;b;"},
    {mutate_splice_group, "f(x)g", "f(y,(1))g"},
};

static struct rng rng = {1};
static struct tokens tokens, long_tokens;
static struct cmp_log compared = {
    .count = 2,
    .items = {{.kind = COMPARED_CONSTANT, .width = 4, .integers = {12, 0x1234}},
              {.kind = COMPARED_STRINGS,
               .buffers = {{(const uint8_t *)"key", 3}, {(const uint8_t *)"secret", 6}}}},
};

static struct kraken_shared_corpus *shared_corpus_of(const char *source) {
  struct kraken_shared_corpus *shared_corpus =
      mmap(NULL, sizeof *shared_corpus + 64, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  CHECK(shared_corpus != MAP_FAILED);
  shared_corpus->entries[0] =
      (struct kraken_entry){.offset = sizeof *shared_corpus, .size = strlen(source)};
  memcpy(shared_corpus + 1, source, strlen(source) + 1);
  return shared_corpus;
}

static bool reaches(struct mutation m, mutator *mutate, const char *from, const char *to) {
  uint8_t data[64];
  m.data = data, m.capacity = sizeof data;
  for (int tries = 0; tries < 200000; tries++) {
    m.size = strlen(from);
    memcpy(data, from, m.size);
    if (mutate(&m) && m.size == strlen(to) && memcmp(data, to, m.size) == 0)
      return true;
  }
  fprintf(stderr, "%s never became %s\n", from, to);
  return false;
}

// The buffer is exactly its capacity, so ASan sees any step outside.
static void check_bounds(struct mutation m, mutator *mutate) {
  static const char alphabet[] = "\0\1\4ab_19 \n()[],\"";
  for (int round = 0; round < 20000; round++) {
    m.capacity = 1 + rng_below(&rng, 80);
    m.data = malloc(m.capacity);
    m.size = (uint32_t[]){0, m.capacity, rng_below(&rng, m.capacity)}[round % 3];
    for (uint32_t i = 0; i < m.capacity; i++)
      m.data[i] = alphabet[rng_below(&rng, sizeof alphabet - 1)];
    uint64_t before = bytes_hash(m.data, m.size);
    CHECK(mutate(&m) || bytes_hash(m.data, m.size) == before);
    CHECK(m.size <= m.capacity);
    free(m.data);
  }
}

int main(void) {
  tokens_add_records(&tokens, &long_tokens, (const uint8_t *)"\3TOK\0\3TOK\7cut", 13);
  CHECK(tokens.count == 1);
  static const char long_token[] = "\50a long message with one word quoted here";
  tokens_add_records(&tokens, &long_tokens, (const uint8_t *)long_token, sizeof long_token);
  CHECK(tokens.count == 1 && long_tokens.count == 1);
  struct mutation m = {.long_tokens = &long_tokens,
                       .log = &compared,
                       .rng = &rng,
                       .tokens = &tokens,
                       .shared_corpus = shared_corpus_of("donor(y,(1));z;"),
                       .entry_count = 1};
  for (uint32_t i = 0; i < COUNT_OF(mutators); i++) {
    bool has_example = false;
    for (uint32_t j = 0; j < COUNT_OF(examples); j++)
      if (examples[j].mutate == mutators[i]) {
        has_example = true;
        CHECK(reaches(m, mutators[i], examples[j].from, examples[j].to));
      }
    CHECK(has_example);
    check_bounds(m, mutators[i]);
  }
}
