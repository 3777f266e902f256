/* Open a sound file in memory, read its metadata, and decode its first samples to each type. */
#include <sndfile.h>
#include <stdint.h>
#include <string.h>

/* A header can promise far more samples than the file holds, so only this many blocks are read. */
enum { MOST_BLOCKS = 16, BLOCK_SAMPLES = 2048 };

struct memory_file {
  const uint8_t *data;
  sf_count_t size, position;
};

static sf_count_t file_length(void *file) { return ((struct memory_file *)file)->size; }

static sf_count_t file_tell(void *file) { return ((struct memory_file *)file)->position; }

static sf_count_t file_seek(sf_count_t offset, int whence, void *opaque) {
  struct memory_file *file = opaque;
  sf_count_t origin = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->position : file->size;
  if (offset < -origin || offset > INT64_MAX - origin)
    return -1;
  return file->position = origin + offset;
}

static sf_count_t file_read(void *out, sf_count_t count, void *opaque) {
  struct memory_file *file = opaque;
  if (count > file->size - file->position)
    count = file->size - file->position;
  if (count <= 0)
    return 0;
  memcpy(out, file->data + file->position, (size_t)count);
  file->position += count;
  return count;
}

static void read_metadata(SNDFILE *sound) {
  SF_INSTRUMENT instrument;
  SF_BROADCAST_INFO broadcast;
  SF_LOOP_INFO loop;
  SF_CUES cues;
  for (int kind = SF_STR_FIRST; kind <= SF_STR_LAST; kind++)
    sf_get_string(sound, kind);
  sf_command(sound, SFC_GET_INSTRUMENT, &instrument, sizeof instrument);
  sf_command(sound, SFC_GET_BROADCAST_INFO, &broadcast, sizeof broadcast);
  sf_command(sound, SFC_GET_LOOP_INFO, &loop, sizeof loop);
  sf_command(sound, SFC_GET_CUE, &cues, sizeof cues);
}

static sf_count_t read_block(SNDFILE *sound, int number, sf_count_t frames) {
  static union {
    short shorts[BLOCK_SAMPLES];
    int ints[BLOCK_SAMPLES];
    float floats[BLOCK_SAMPLES];
    double doubles[BLOCK_SAMPLES];
  } block;
  switch (number % 4) {
  case 0:
    return sf_readf_float(sound, block.floats, frames);
  case 1:
    return sf_readf_short(sound, block.shorts, frames);
  case 2:
    return sf_readf_int(sound, block.ints, frames);
  default:
    return sf_readf_double(sound, block.doubles, frames);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  struct memory_file file = {data, (sf_count_t)size, 0};
  SF_VIRTUAL_IO io = {file_length, file_seek, file_read, NULL, file_tell};
  SF_INFO info = {0};
  SNDFILE *sound = sf_open_virtual(&io, SFM_READ, &info, &file);
  if (!sound)
    return 0;
  read_metadata(sound);
  /* The first blocks are short, so that even a small file is decoded to all four types. */
  for (int number = 0; number < MOST_BLOCKS; number++) {
    sf_count_t frames = number < 4 ? 1 : BLOCK_SAMPLES / info.channels;
    if (read_block(sound, number, frames) <= 0)
      break;
  }
  if (sf_seek(sound, info.frames / 2, SEEK_SET) >= 0)
    read_block(sound, 0, 1);
  sf_close(sound);
  return 0;
}
