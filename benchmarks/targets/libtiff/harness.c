/* Decode the first images of a TIFF file in memory to RGBA, or else their raw strips or tiles. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

enum { MOST_IMAGES = 4, MOST_PIXELS = 1 << 16, MOST_PIECES = 64, MOST_BYTES = 1 << 20 };

struct memory_file {
  const uint8_t *data;
  toff_t size, position;
};

static tmsize_t file_read(thandle_t handle, void *out, tmsize_t wanted) {
  struct memory_file *file = handle;
  if (file->position >= file->size)
    return 0;
  toff_t left = file->size - file->position;
  size_t count = (toff_t)wanted < left ? (size_t)wanted : left;
  memcpy(out, file->data + file->position, count);
  file->position += count;
  return (tmsize_t)count;
}

static tmsize_t file_write(thandle_t handle, void *bytes, tmsize_t count) {
  (void)handle, (void)bytes, (void)count;
  return -1;
}

static toff_t file_seek(thandle_t handle, toff_t offset, int whence) {
  struct memory_file *file = handle;
  toff_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->position : file->size;
  return file->position = origin + offset;
}

static int file_close(thandle_t handle) {
  (void)handle;
  return 0;
}

static toff_t file_size(thandle_t handle) { return ((struct memory_file *)handle)->size; }

static void decode_pieces(TIFF *tiff, tmsize_t piece_size) {
  int tiled = TIFFIsTiled(tiff);
  uint32_t count = tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
  void *piece = malloc((size_t)piece_size);
  for (uint32_t i = 0; piece && i < count && i < MOST_PIECES; i++)
    if ((tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, i, piece, piece_size) < 0)
      break;
  free(piece);
}

static void decode_image(TIFF *tiff) {
  uint32_t width = 0, height = 0;
  TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
  TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
  uint64_t pixels = (uint64_t)width * height;
  tmsize_t piece_size = TIFFIsTiled(tiff) ? TIFFTileSize(tiff) : TIFFStripSize(tiff);
  if (!pixels || pixels > MOST_PIXELS || piece_size <= 0 || piece_size > MOST_BYTES)
    return;
  uint32_t *raster = malloc(pixels * sizeof *raster);
  if (raster && !TIFFReadRGBAImage(tiff, width, height, raster, 1))
    decode_pieces(tiff, piece_size);
  free(raster);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct memory_file file = {data, size, 0};
  TIFFSetErrorHandler(NULL);
  TIFFSetWarningHandler(NULL);
  TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
  TIFFOpenOptionsSetMaxSingleMemAlloc(options, 4 * MOST_BYTES);
  TIFF *tiff = TIFFClientOpenExt("input", "r", &file, file_read, file_write, file_seek, file_close,
                                 file_size, NULL, NULL, options);
  TIFFOpenOptionsFree(options);
  if (!tiff)
    return 0;
  int images = 0;
  do
    decode_image(tiff);
  while (++images < MOST_IMAGES && TIFFReadDirectory(tiff));
  TIFFClose(tiff);
  return 0;
}
