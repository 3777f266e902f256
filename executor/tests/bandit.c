// Tickets follow yield per time, and no arm is ever left without one.
#include "engine/bandit.h"
#include "check.h"

static uint32_t tickets_of(const struct bandit *bandit, uint32_t arm) {
  uint32_t count = 0;
  for (size_t i = 0; i < sizeof bandit->tickets; i++)
    count += bandit->tickets[i] == arm;
  return count;
}

int main(void) {
  struct bandit bandit = {.count = 4};
  bandit_refresh(&bandit);
  for (uint32_t arm = 0; arm < 4; arm++)
    CHECK(tickets_of(&bandit, arm) == sizeof bandit.tickets / 4);

  bandit_update(&bandit, 0, (struct arm){40 * BANDIT_FIND, 1000000, 10000});
  bandit_update(&bandit, 1, (struct arm){10 * BANDIT_FIND, 1000000, 10000});
  bandit_update(&bandit, 2,
                (struct arm){40 * BANDIT_FIND, 9000000, 10000}); // as many finds, slowly
  bandit_update(&bandit, 3, (struct arm){0, 9000000, 10000});
  bandit_refresh(&bandit);
  CHECK(tickets_of(&bandit, 0) > 4 * tickets_of(&bandit, 1));
  CHECK(tickets_of(&bandit, 1) > 4 * tickets_of(&bandit, 2));
  CHECK(tickets_of(&bandit, 3) >= 1);

  // When another arm starts to pay, the old results fade.
  for (int round = 0; round < 50; round++) {
    for (uint32_t arm = 0; arm < 4; arm++)
      bandit_update(&bandit, arm, (struct arm){arm == 3 ? 10 * BANDIT_FIND : 0, 1000000, 10000});
    bandit_refresh(&bandit);
  }
  CHECK(tickets_of(&bandit, 3) > sizeof bandit.tickets * 9 / 10);
}
