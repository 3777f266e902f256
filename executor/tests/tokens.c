// A new dictionary replaces the user's tokens, and keeps the target's and their weights.
#include "engine/tokens.h"
#include "check.h"

#define RECORDS(text) (const uint8_t *)(text), sizeof(text) - 1

static struct tokens sets[2];

static struct bytes text(const char *string) {
  return (struct bytes){(const uint8_t *)string, strlen(string)};
}

static bool is_at(const struct tokens *tokens, uint32_t index, const char *string) {
  struct bytes token = tokens_get(tokens, index);
  return token.size == strlen(string) && memcmp(token.data, string, token.size) == 0;
}

int main(void) {
  struct tokens *first = &sets[0], *second = &sets[1];
  tokens_replace_dictionary(first, second, RECORDS("\4user\6shared"));
  tokens_add_records(first, first, RECORDS("\6target\6shared"));
  tokens_reward(first, text("user"));
  tokens_reward(first, text("learned"));
  CHECK(first->count == 4 && first->dictionary_count == 2 && first->useful_count == 2);

  tokens_replace_dictionary(second, first, RECORDS("\3new"));
  CHECK(second->count == 4 && second->dictionary_count == 1);
  CHECK(is_at(second, 0, "new") && is_at(second, 1, "shared"));
  CHECK(is_at(second, 2, "target") && is_at(second, 3, "learned"));
  CHECK(second->useful_count == 1 && is_at(second, second->useful[0], "learned"));

  // A set that is used again keeps nothing of its earlier contents.
  tokens_replace_dictionary(first, second, RECORDS("\4user"));
  CHECK(first->count == 4 && is_at(first, 0, "user") && is_at(first, 3, "learned"));
}
