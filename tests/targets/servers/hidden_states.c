// A server whose states are rows of a table, so that only its replies show any progress.
#include "shop.h"

enum { STEPS = 9 };

int main(int count, char **words) {
  char secret[STEPS + 1] = {0}, message[16], reply[16];
  FILE *settings = count > 1 ? fopen(words[1], "r") : NULL;
  unsigned long password = 5381, given = 0;
  for (int letter; settings && (letter = fgetc(settings)) > ' ';)
    password = password * 33 + (unsigned long)letter;
  static volatile unsigned char next[STEPS + 1][8];
  for (int state = 0; state < STEPS; state++) {
    int symbol = (state * 5 + 3) % 8;
    secret[state] = (char)symbol;
    next[state][symbol] = (unsigned char)(state + 1);
  }
  static void (*volatile const actions[2])(void) = {(void (*)(void))getpid, refund};

  struct sockaddr_in address = address_of(PORT);
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  need(!bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 1),
       "bind");
  int client = accept(listener, NULL, NULL);
  for (ssize_t size, state = 0; (size = read(client, message, sizeof message)) > 0;) {
    given = 5381;
    for (ssize_t i = 0; settings && i < size && message[i] > ' '; i++)
      given = given * 33 + (unsigned long)message[i];
    state = next[state][message[0] & 7];
    actions[settings ? given == password : state / STEPS]();
    need(write(client, reply, (size_t)sprintf(reply, "2%02d ok\r\n", (int)state)) > 0, "write");
  }
}
