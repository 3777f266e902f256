#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "libexif/exif-data.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  ExifData *exif = exif_data_new_from_data(data, size);
  if (exif)
    exif_data_unref(exif);
  return 0;
}
