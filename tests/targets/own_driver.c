#include "ladder.h"

int LLVMFuzzerRunDriver(int *count, char ***words, int (*callback)(const uint8_t *, size_t));

static int test(const uint8_t *data, size_t size) { return climb(data, size), 0; }

int main(int count, char **words) { return LLVMFuzzerRunDriver(&count, &words, test); }
