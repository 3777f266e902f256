#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "gif_lib.h"

static const uint8_t *at, *end;

static int read_bytes(GifFileType *file, GifByteType *bytes, int count) {
  if (count > end - at)
    count = (int)(end - at);
  memcpy(bytes, at, count);
  at += count;
  return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int error;
  at = data;
  end = data + size;
  GifFileType *file = DGifOpen(NULL, read_bytes, &error);
  if (file) {
    DGifSlurp(file);
    DGifCloseFile(file, &error);
  }
  return 0;
}
