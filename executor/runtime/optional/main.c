// This is a harness's main(). A program that has its own, such as a compiler check, keeps that.
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerRunDriver(int *count, char ***words, int (*callback)(const uint8_t *, size_t));

// This hands the harness to the driver.
int main(int argc, char **argv) {
  return LLVMFuzzerRunDriver(&argc, &argv, LLVMFuzzerTestOneInput);
}
