/* Decode the first frames of an AAC stream, which may be ADTS, ADIF or raw. */
#include <neaacdec.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The decoder looks at a header's bytes before it checks the length, so zeros follow the input. */
enum { MOST_FRAMES = 8, PADDING = 16 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  unsigned char *stream = calloc(1, size + PADDING), channels;
  unsigned long rate;
  if (!stream)
    return 0;
  memcpy(stream, data, size);
  NeAACDecHandle decoder = NeAACDecOpen();
  long header = NeAACDecInit(decoder, stream, size, &rate, &channels);
  size_t position = header < 0 ? size : (size_t)header;
  for (int frames = 0; frames < MOST_FRAMES && position < size; frames++) {
    NeAACDecFrameInfo frame;
    NeAACDecDecode(decoder, &frame, stream + position, size - position);
    if (frame.error || !frame.bytesconsumed)
      break;
    position += frame.bytesconsumed;
  }
  NeAACDecClose(decoder);
  free(stream);
  return 0;
}
