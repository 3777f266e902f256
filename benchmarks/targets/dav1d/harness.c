/* Decode the first pictures of an AV1 stream of OBUs, on one thread, with film grain applied. */
#include <dav1d/dav1d.h>
#include <stdint.h>
#include <string.h>

enum { MOST_PICTURES = 8, MOST_PIXELS = 256 * 256 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Dav1dSettings settings;
  dav1d_default_settings(&settings);
  settings.n_threads = settings.max_frame_delay = 1;
  settings.frame_size_limit = MOST_PIXELS;
  settings.output_invisible_frames = 1; /* Then they count toward the limit too. */
  Dav1dContext *decoder;
  if (!size || dav1d_open(&decoder, &settings))
    return 0;
  Dav1dData stream = {0};
  uint8_t *bytes = dav1d_data_create(&stream, size);
  if (bytes) {
    memcpy(bytes, data, size);
    /* The decoder keeps what it has not parsed, and goes on whenever a picture is asked for. */
    int error = dav1d_send_data(decoder, &stream);
    for (int pictures = 0; !error && pictures < MOST_PICTURES; pictures++) {
      Dav1dPicture picture = {0};
      error = dav1d_get_picture(decoder, &picture);
      dav1d_picture_unref(&picture);
    }
  }
  dav1d_data_unref(&stream);
  dav1d_close(&decoder);
  return 0;
}
