/* Engine-free main() for coverage builds: runs the harness once per file. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
int LLVMFuzzerTestOneInput(const uint8_t *, size_t);
int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    FILE *f = fopen(argv[i], "rb");
    if (!f || fseek(f, 0, SEEK_END)) {
      perror(argv[i]);
      return 2;
    }
    size_t n = (size_t)ftell(f);
    rewind(f);
    uint8_t *b = malloc(n ? n : 1);
    if (!b || fread(b, 1, n, f) != n) {
      perror(argv[i]);
      return 2;
    }
    fclose(f);
    LLVMFuzzerTestOneInput(b, n);
    free(b);
  }
  return 0;
}
