// Kraken's side of AFL++'s handshake, with stdin as the other side.
#include "afl/afl.h"
#include "engine/tokens.h"

#include <fcntl.h>

static struct afl afl;
static struct tokens tokens;

int main(void) {
  afl.control = open("/dev/null", O_WRONLY);
  afl_handshake(&afl);
  tokens_add_records(&tokens, &tokens, afl.dictionary, afl.dictionary_size);
  return 0;
}
