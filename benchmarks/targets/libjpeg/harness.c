/* Decode a JPEG image from memory, and read its colour profile. */
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

enum { MOST_PIXELS = 1 << 16 };

static void fail(j_common_ptr decoder) { longjmp(*(jmp_buf *)decoder->client_data, 1); }

static void stay_quiet(j_common_ptr decoder) { (void)decoder; }

static void decode(j_decompress_ptr decoder) {
  jpeg_save_markers(decoder, JPEG_APP0 + 2, 0xffff);
  jpeg_read_header(decoder, TRUE);
  JOCTET *profile;
  unsigned length;
  if (jpeg_read_icc_profile(decoder, &profile, &length))
    free(profile);
  if ((uint64_t)decoder->image_width * decoder->image_height > MOST_PIXELS)
    return;
  jpeg_start_decompress(decoder);
  JDIMENSION width = decoder->output_width * (JDIMENSION)decoder->output_components;
  JSAMPARRAY row = decoder->mem->alloc_sarray((j_common_ptr)decoder, JPOOL_IMAGE, width, 1);
  while (decoder->output_scanline < decoder->output_height)
    jpeg_read_scanlines(decoder, row, 1);
  jpeg_finish_decompress(decoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  jmp_buf on_error;
  struct jpeg_error_mgr errors;
  struct jpeg_decompress_struct decoder = {.err = jpeg_std_error(&errors),
                                           .client_data = &on_error};
  errors.error_exit = fail;
  errors.output_message = stay_quiet;
  if (!setjmp(on_error)) {
    jpeg_create_decompress(&decoder);
    jpeg_mem_src(&decoder, data, size);
    decode(&decoder);
  }
  jpeg_destroy_decompress(&decoder);
  return 0;
}
