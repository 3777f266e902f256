/* Decode a PNG from memory to 8-bit RGB(A). CRC and Adler-32 errors are ignored. */
#include <png.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
struct src {
  const uint8_t *p;
  size_t n;
};
static void take(png_structp png, png_bytep out, size_t n) {
  struct src *s = png_get_io_ptr(png);
  if (n > s->n)
    png_error(png, "eof");
  memcpy(out, s->p, n);
  s->p += n, s->n -= n;
}
static void fail(png_structp png, png_const_charp m) {
  (void)m;
  png_longjmp(png, 1);
}
static void quiet(png_structp png, png_const_charp m) { (void)png, (void)m; }
/* png_set_chunk_malloc_max alone still let runs reach 1.8 GB, so cap every allocation. */
static png_voidp capped(png_structp png, png_alloc_size_t n) {
  (void)png;
  return n > 1 << 20 ? NULL : malloc(n);
}
static void release(png_structp png, png_voidp p) {
  (void)png;
  free(p);
}
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct src s = {data, size};
  png_bytep volatile row = NULL;
  png_structp png =
      png_create_read_struct_2(PNG_LIBPNG_VER_STRING, NULL, fail, quiet, NULL, capped, release);
  png_infop info = png ? png_create_info_struct(png) : NULL;
  if (info && !setjmp(png_jmpbuf(png))) {
    png_set_read_fn(png, &s, take);
    png_set_crc_action(png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    png_set_option(png, PNG_IGNORE_ADLER32, PNG_OPTION_ON);
    png_set_user_limits(png, 1024, 1024);
    png_set_chunk_malloc_max(png, 1 << 20);
    png_read_info(png, info);
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    row = calloc(1, png_get_rowbytes(png, info));
    if (!row)
      png_error(png, "oom");
    while (passes--)
      for (png_uint_32 y = png_get_image_height(png, info); y; y--)
        png_read_row(png, row, NULL);
    png_read_end(png, info);
  }
  free(row);
  png_destroy_read_struct(&png, &info, NULL);
  return 0;
}
